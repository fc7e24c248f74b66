#include "storage/accounts.h"

#include "base/status.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

v1::Token ReadToken(const Rows& row) {
  v1::Token token;
  token.set_id(row.GetInteger(0));
  token.set_user(row.GetText(1));
  token.set_role(row.GetText(2));
  token.set_created(row.GetReal(4));
  token.set_revoked(row.GetInteger(5) != 0);
  return token;
}

v1::UserLimits ReadLimits(const Rows& row) {
  v1::UserLimits limits;
  limits.set_user(row.GetText(0));
  limits.set_cores(static_cast<int>(row.GetInteger(1)));
  limits.set_storage_bytes(row.GetInteger(2));
  limits.set_used_bytes(row.GetInteger(3));
  return limits;
}

absl::Status MakeUnknownUserError(const std::string& user) {
  return MakeError(absl::StatusCode::kNotFound, "there is no user '{}'", user);
}

}  // namespace

int64_t AddToken(Database& db, const std::string& user, Role role, const std::string& hash) {
  db.Execute("INSERT OR IGNORE INTO users (name) VALUES (?)", user);
  db.Execute("INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?, 0)", user, kRoleNames.Format(role),
             Blob{hash}, GetUnixTime());
  return db.last_row_id();
}

absl::StatusOr<v1::Token> FindToken(Database& db, const std::string& hash) {
  Rows row = db.Query("SELECT * FROM tokens WHERE hash = ?", Blob{hash});
  if (!row.FetchRow()) return absl::UnauthenticatedError("this server does not know the token");
  return ReadToken(row);
}

absl::StatusOr<v1::Token> RevokeToken(Database& db, int64_t id) {
  db.Execute("UPDATE tokens SET revoked = 1 WHERE id = ?", id);
  Rows row = db.Query("SELECT * FROM tokens WHERE id = ?", id);
  if (!row.FetchRow()) return MakeError(absl::StatusCode::kNotFound, "there is no token {}", id);
  return ReadToken(row);
}

void SetTokenHash(Database& db, int64_t id, const std::string& hash) {
  db.Execute("UPDATE tokens SET hash = ? WHERE id = ?", Blob{hash}, id);
}

std::vector<v1::Token> ListTokens(Database& db) {
  std::vector<v1::Token> tokens;
  for (Rows rows = db.Query("SELECT * FROM tokens"); rows.FetchRow();)
    tokens.push_back(ReadToken(rows));
  return tokens;
}

absl::Status SetLimits(Database& db, const v1::UserLimits& limits) {
  const int changed = db.Execute("UPDATE users SET cores = ?, storage_bytes = ? WHERE name = ?",
                                 limits.cores(), limits.storage_bytes(), limits.user());
  return changed > 0 ? absl::OkStatus() : MakeUnknownUserError(limits.user());
}

absl::StatusOr<v1::UserLimits> LoadLimits(Database& db, const std::string& user) {
  Rows row = db.Query("SELECT * FROM users WHERE name = ?", user);
  if (!row.FetchRow()) return MakeUnknownUserError(user);
  return ReadLimits(row);
}

std::vector<v1::UserLimits> ListLimits(Database& db) {
  std::vector<v1::UserLimits> users;
  for (Rows rows = db.Query("SELECT * FROM users ORDER BY name"); rows.FetchRow();) {
    users.push_back(ReadLimits(rows));
  }
  return users;
}

}  // namespace onset::storage
