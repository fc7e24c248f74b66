#include "server/auth/authenticator.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/atomic_file.h"
#include "base/digest.h"
#include "base/status.h"
#include "server/scheduling/planner.h"
#include "storage/accounts.h"

namespace onset {
namespace {

using storage::Role;

// A token is 256 random bits, so a fast hash is enough to store it safely.
std::string HashSecret(std::string_view secret) { return Digest().Add(secret).Finish(); }

bool HasPermission(const v1::Token& token, Permission permission) {
  const std::optional<Role> role = storage::kRoleNames.Parse(token.role());
  switch (permission) {
    case Permission::kRead:
      return role != Role::kWorker;
    case Permission::kReadResult:
      return true;
    case Permission::kWrite:
      return role == Role::kMember || role == Role::kAdmin;
    case Permission::kAdminister:
      return role == Role::kAdmin;
    case Permission::kWork:
      return role == Role::kWorker;
  }
  return false;
}

}  // namespace

absl::StatusOr<v1::Token> Authenticator::CreateToken(const std::string& user, Role role,
                                                     const storage::RequestIdentity& identity) {
  ONSET_RETURN_IF_ERROR(CheckName("a user's name", user));

  std::array<unsigned char, 32> bits = {};
  randombytes_buf(bits.data(), bits.size());
  const std::string secret = "onset_" + EncodeHex(bits.data(), bits.size());
  ONSET_RETURN_IF_ERROR(store_.Write([&](storage::Database& db) {
    v1::Token created;
    ONSET_RETURN_IF_ERROR(storage::MutateOnce(db, identity, created, [&] {
      created.set_id(storage::AddToken(db, user, role, HashSecret(secret)));
      return absl::OkStatus();
    }));
    storage::SetTokenHash(db, created.id(), HashSecret(secret));
    return absl::OkStatus();
  }));
  ONSET_ASSIGN_OR_RETURN(v1::Token token, FindToken(secret));
  token.set_secret(secret);
  return token;
}

absl::StatusOr<std::string> Authenticator::EnsureToken(const std::filesystem::path& file,
                                                       const std::string& user, Role role) {
  if (auto secret = ReadTextFile(file); secret.ok() && FindToken(*secret).ok()) return secret;
  ONSET_ASSIGN_OR_RETURN(const v1::Token token, CreateToken(user, role));
  ONSET_RETURN_IF_ERROR(WritePrivateFile(file, token.secret()));
  return token.secret();
}

absl::StatusOr<v1::Token> Authenticator::FindToken(std::string_view secret) {
  ONSET_ASSIGN_OR_RETURN(v1::Token token, store_.Read([&](storage::Database& db) {
    return storage::FindToken(db, HashSecret(secret));
  }));
  if (token.revoked()) return absl::UnauthenticatedError("the token has been revoked");
  return token;
}

absl::StatusOr<v1::Token> Authenticator::AuthorizeCaller(std::string_view authorization,
                                                         Permission permission) {
  // RFC 9110 lets a scheme have any letter case.
  constexpr std::string_view kScheme = "bearer ";
  if (authorization.size() <= kScheme.size() ||
      absl::AsciiStrToLower(std::string(authorization.substr(0, kScheme.size()))) != kScheme) {
    return absl::UnauthenticatedError(
        "this server needs a token: use `onset login`, ONSET_TOKEN or the header "
        "'authorization: Bearer TOKEN'");
  }
  ONSET_ASSIGN_OR_RETURN(v1::Token token, FindToken(authorization.substr(kScheme.size())));
  if (!HasPermission(token, permission)) {
    return MakeError(absl::StatusCode::kPermissionDenied, "a token of role {} may not do this",
                     token.role());
  }
  if (permission != Permission::kReadResult) ONSET_RETURN_IF_ERROR(CountCall(token.id()));
  return token;
}

absl::Status Authenticator::CountCall(int64_t token) {
  constexpr double kBurstSeconds = 5;
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  TokenBucket& bucket =
      buckets_.try_emplace(token, TokenBucket{rate_ * kBurstSeconds, now}).first->second;
  const double elapsed = std::chrono::duration<double>(now - bucket.refill_time).count();
  bucket = {std::min(rate_ * kBurstSeconds, bucket.available_calls + rate_ * elapsed), now};
  if (bucket.available_calls < 1) {
    return MakeError(absl::StatusCode::kResourceExhausted,
                     "this token has exceeded the limit of {} requests a second", rate_);
  }
  --bucket.available_calls;
  return absl::OkStatus();
}

absl::Status CheckOwner(const v1::Token& caller, const std::string& owner) {
  if (HasRole(caller, Role::kAdmin) || caller.user() == owner) return absl::OkStatus();
  return MakeError(absl::StatusCode::kPermissionDenied,
                   "it belongs to {}, not {}; only they or an admin may change it", owner,
                   caller.user());
}

}  // namespace onset
