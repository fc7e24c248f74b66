// Users, their limits and their tokens.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/records.pb.h"
#include "storage/states.h"
#include "storage/store.h"

namespace onset::storage {

inline bool HasRole(const v1::Token& token, Role role) {
  return kRoleNames.Parse(token.role()) == role;
}

// Inserts `user` if it does not exist. Returns the token's id.
int64_t AddToken(Database& db, const std::string& user, Role role, const std::string& hash);
// The token with this hash, revoked or not.
absl::StatusOr<v1::Token> FindToken(Database& db, const std::string& hash);
absl::StatusOr<v1::Token> RevokeToken(Database& db, int64_t id);
void SetTokenHash(Database& db, int64_t id, const std::string& hash);
std::vector<v1::Token> ListTokens(Database& db);

absl::Status SetLimits(Database& db, const v1::UserLimits& limits);
absl::StatusOr<v1::UserLimits> LoadLimits(Database& db, const std::string& user);
std::vector<v1::UserLimits> ListLimits(Database& db);

}  // namespace onset::storage
