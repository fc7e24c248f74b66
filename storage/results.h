// A result is opened, filled with chunks, then sealed. A sealed result is immutable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "storage/store.h"

namespace onset::storage {

// Inserts an open result, unless `id` exists. With `id` 0 it allocates an id. Returns the id.
int64_t OpenResult(Database& db, int64_t id, const std::string& owner);

// Seals the open result `result.id()`, and returns its id. If another result has its key, removes
// this one and returns the other's id. `origin` is "STUDY/STEP".
int64_t SealResult(Database& db, const v1::Result& result, const std::string& origin);

std::optional<int64_t> FindResultByKey(Database& db, const std::string& key);

absl::StatusOr<v1::Result> LoadResult(Database& db, int64_t id);

// Whether `result` is that of `job`, of an input or a child, or a transitive input of these.
bool CanJobRead(Database& db, int64_t job, int64_t result);

}  // namespace onset::storage
