// Tokens, roles and the rate limit. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "onset/v1/records.pb.h"
#include "storage/accounts.h"
#include "storage/responses.h"
#include "storage/store.h"

namespace onset {

// The permission that a call requires of its token.
enum class Permission {
  kRead,        // viewer, member, admin
  kReadResult,  // those, and workers, whose leases are checked apart
  kWrite,       // member, admin
  kAdminister,  // admin
  kWork,        // worker
};

class Authenticator {
 public:
  // Each token may make `requests_per_second` calls per second, in bursts of up to 5 times that.
  Authenticator(storage::Store& store, double requests_per_second)
      : store_(store), rate_(requests_per_second) {}

  // A retry of the request `identity` returns the same token with a new secret, since only the
  // secret's hash is stored.
  absl::StatusOr<v1::Token> CreateToken(const std::string& user, storage::Role role,
                                        const storage::RequestIdentity& identity = {});
  // Returns the secret in `file`. If it is missing or invalid, creates a token and writes it there.
  absl::StatusOr<std::string> EnsureToken(const std::filesystem::path& file,
                                          const std::string& user, storage::Role role);

  // Returns the token of an "authorization" header. kReadResult is exempt from the rate limit.
  absl::StatusOr<v1::Token> AuthorizeCaller(std::string_view authorization, Permission permission);

 private:
  struct TokenBucket {
    double available_calls = 0;
    std::chrono::steady_clock::time_point refill_time;
  };

  absl::StatusOr<v1::Token> FindToken(std::string_view secret);
  absl::Status CountCall(int64_t token);

  storage::Store& store_;
  const double rate_;
  std::mutex mutex_;
  std::map<int64_t, TokenBucket> buckets_;
};

// Returns PermissionDeniedError unless `caller` is `owner` or an admin.
absl::Status CheckOwner(const v1::Token& caller, const std::string& owner);

}  // namespace onset
