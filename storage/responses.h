// Makes a mutation idempotent: its response commits with it, and a retry gets that response.
#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "storage/store.h"

namespace onset::storage {

inline constexpr size_t kMaxIdempotencyKeyBytes = 200;

struct RequestIdentity {
  std::string user;
  // Empty if the caller gave none; the mutation then runs each time.
  std::string idempotency_key;
  // The method and its arguments, to distinguish a retry from another request with the same key.
  std::string request;
};

// Calls `mutate`, which fills `response`. If `identity` has committed within the last 7 days, loads
// the saved response instead. It runs inside a Store::Operation.
absl::Status MutateOnce(Database& db, const RequestIdentity& identity,
                        google::protobuf::MessageLite& response,
                        const std::function<absl::Status()>& mutate);

}  // namespace onset::storage
