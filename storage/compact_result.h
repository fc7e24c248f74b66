// Results whose runs stay serialized, since parsed runs take up to ten times the memory.
//
// A compact result is a v1::Result that has `runs` among its unknown fields. It serializes to the
// same message, but its runs() is empty: read them with GetRunParameters and ForEachRun.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "storage/store.h"

namespace onset::storage {

// Whether `body` is a serialized v1::Result.
bool IsValidResultBody(std::string_view body);
// Returns nullopt if `body` is not a serialized v1::Result.
std::optional<v1::Result> ParseCompactResult(std::string body);

// These two take any result, compact or not.
std::vector<std::string> GetRunParameters(const v1::Result& result);
absl::Status ForEachRun(const v1::Result& result,
                        const std::function<absl::Status(int index, const v1::Run&)>& visit);

// Passes the serialized `result` to `sink` in order, without a whole copy. `sink` must not throw.
void SerializeInBlocks(const v1::Result& result, const std::function<void(std::string_view)>& sink);

// As LoadResult.
absl::StatusOr<v1::Result> LoadCompactResult(Database& db, int64_t id);
// The serialized result, unchecked: at most `max_bytes` of it, from `offset` on.
absl::StatusOr<std::string> LoadResultBody(Database& db, int64_t id, int64_t offset = 0,
                                           int64_t max_bytes = std::numeric_limits<int64_t>::max());
// In bytes; 0 if there is no such result. It does not read the body.
int64_t GetResultBodySize(Database& db, int64_t id);

}  // namespace onset::storage
