// Resolves the text of a v1::Ref to an id.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace onset::storage {

// Determines the owner for a study name that has none.
struct NameScope {
  // For calls that change or compute something: only the user's own.
  static NameScope ForWriting(const std::string& user) { return {user, false}; }
  // The user's own study or, if there is none, that of the only user who has the name.
  static NameScope ForReading(const std::string& user) { return {user, true}; }

  std::string user;
  bool includes_sole_owner = false;
};

// `ref` is an id or "[OWNER/]NAME".
absl::StatusOr<int64_t> FindStudy(Database& db, const std::string& ref, const NameScope& scope);

// The job that "[OWNER/]STUDY/STEP" names.
absl::StatusOr<int64_t> FindStep(Database& db, const std::string& ref, const NameScope& scope);

// `ref` is "key:KEY", the id of a result or job, "[OWNER/]STUDY/STEP", or a study of one step.
absl::StatusOr<int64_t> FindResult(Database& db, const std::string& ref, const NameScope& scope);

}  // namespace onset::storage
