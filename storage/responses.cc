#include "storage/responses.h"

#include "base/status.h"
#include "storage/database.h"

namespace onset::storage {

absl::Status MutateOnce(Database& db, const RequestIdentity& identity,
                        google::protobuf::MessageLite& response,
                        const std::function<absl::Status()>& mutate) {
  constexpr double kRetentionSeconds = 7 * 24 * 3600;
  const auto& [user, key, request] = identity;
  response.Clear();
  if (key.empty()) return mutate();
  if (key.size() > kMaxIdempotencyKeyBytes) {
    return MakeInvalidArgumentError("the idempotency key has {} bytes; the limit is {}", key.size(),
                                    kMaxIdempotencyKeyBytes);
  }
  if (Rows saved =
          db.Query("SELECT request, response FROM responses WHERE user = ? AND idempotency_key = ?",
                   user, key);
      saved.FetchRow()) {
    if (saved.GetText(0) != request) {
      return MakeError(absl::StatusCode::kAlreadyExists,
                       "the idempotency key was used for another request: {}", saved.GetText(0));
    }
    response.ParseFromString(saved.GetText(1));
    return absl::OkStatus();
  }
  ONSET_RETURN_IF_ERROR(mutate());
  db.Execute("DELETE FROM responses WHERE created < ?", GetUnixTime() - kRetentionSeconds);
  db.Execute("INSERT INTO responses VALUES (?, ?, ?, ?, ?)", user, key, request,
             Blob{response.SerializeAsString()}, GetUnixTime());
  return absl::OkStatus();
}

}  // namespace onset::storage
