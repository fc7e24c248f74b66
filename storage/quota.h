// Storage quotas. A user's usage is the size of their stored results plus the estimates of their
// unfinished jobs, so a reservation ends with its job, in any final state.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "storage/store.h"

namespace onset::storage {

// Returns ResourceExhaustedError if usage + `extra_bytes` exceeds the quota of `user`.
absl::Status CheckQuota(Database& db, const std::string& user, int64_t extra_bytes);

// Calls `change` inside a Store::Operation. Returns ResourceExhaustedError if that increases the
// usage of `user` to above their quota.
absl::Status ChangeWithinQuota(Database& db, const std::string& user,
                               const std::function<absl::Status()>& change);

}  // namespace onset::storage
