// Deletion. A user deletes a reference: a study, a step or an upload. A result is removed when it
// has no reference and no dependent result. It is only marked here; garbage_collection.h frees it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace onset::storage {

struct RemovalCounts {
  int64_t studies = 0;
  int64_t steps = 0;
  int64_t results = 0;
  int64_t bytes = 0;
  // Results that lost a reference, but have another or a dependent result.
  int64_t kept_results = 0;
};

// The owner of a study or a result.
absl::StatusOr<std::string> FindOwner(Database& db, int64_t id);

// Deletes `ref`, resolved for `user`. `check_owner` authorizes a change to what `owner` owns.
absl::StatusOr<RemovalCounts> RemoveRef(
    Database& db, const std::string& ref, const std::string& user,
    const std::function<absl::Status(const std::string& owner)>& check_owner);

// Call it after `result` has lost a reference. If only other users refer to it, its ownership and
// quota charge pass to one of them. Returns whether it was removed.
bool RemoveIfUnused(Database& db, int64_t result, RemovalCounts& removed);

// Marks an incomplete upload as removed.
void AbandonResult(Database& db, int64_t result);

}  // namespace onset::storage
