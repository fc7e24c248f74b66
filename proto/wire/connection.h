// Calls to a coordinator, from the CLI or a worker.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/sync_stream.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace onset {

// The gRPC message size limit. Arrays are chunked, so it bounds only results and plans.
inline constexpr int kMaxMessageBytes = 64 << 20;

struct Endpoint {
  // HOST:PORT.
  std::string address;
  std::string token;
  // The PEM certificate of the server or its authority. The connection uses TLS if this is set or
  // the host is not loopback.
  std::string certificate;
  // A connection attempt that is incomplete at this time fails.
  std::optional<std::chrono::system_clock::time_point> connect_deadline;
};

// The coordinator applies mutations with the same value of this header once.
inline constexpr const char* kIdempotencyHeader = "idempotency-key";

// 128 random bits, in hexadecimal.
std::string MakeIdempotencyKey();

bool IsLoopback(const std::string& address);

absl::Status ConvertFromGrpc(const grpc::Status& status);
grpc::Status ConvertToGrpc(const absl::Status& status);

// Not thread-safe.
class Connection {
 public:
  // Returns the coordinator's endpoint. Called again after each connection failure, with the error
  // and the number of consecutive failures; an error from it ends the call.
  using Resolver =
      std::function<absl::StatusOr<Endpoint>(const absl::Status& last_error, int failure_count)>;

  explicit Connection(Resolver resolve) : resolve_(std::move(resolve)) {}

  using Attempt =
      std::function<absl::Status(const std::shared_ptr<grpc::Channel>&, grpc::ClientContext&)>;
  // Repeats `attempt` while it returns UNAVAILABLE. All attempts carry the same idempotency key.
  absl::Status CallWithRetry(const Attempt& attempt);

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> CallUnary(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                  const Request&, Response*),
                                     const Request& request) {
    Response response;
    absl::Status status = CallWithRetry([&](const auto& channel, grpc::ClientContext& context) {
      Stub stub(channel);
      return ConvertFromGrpc((stub.*method)(&context, request, &response));
    });
    if (!status.ok()) return status;
    return response;
  }

  // Calls `visit` with each response. After a connection failure, resends the current `request`.
  template <typename Stub, typename Request, typename Response, typename Visit>
  absl::Status ReadStream(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                              grpc::ClientContext*, const Request&),
                          const Request& request, Visit visit) {
    return CallWithRetry([&](const auto& channel, grpc::ClientContext& context) {
      Stub stub(channel);
      const auto reader = (stub.*method)(&context, request);
      for (Response response; reader->Read(&response);) {
        if (absl::Status status = visit(response); !status.ok()) {
          context.TryCancel();
          reader->Finish();
          return status;
        }
      }
      return ConvertFromGrpc(reader->Finish());
    });
  }

  // The endpoint of the last call.
  const Endpoint& endpoint() const { return endpoint_; }
  // Call when a stream makes progress, so that only consecutive failures count.
  void ResetFailureCount() { failure_count_ = 0; }

 private:
  Resolver resolve_;
  Endpoint endpoint_;
  std::shared_ptr<grpc::Channel> channel_;
  int failure_count_ = 0;
};

}  // namespace onset
