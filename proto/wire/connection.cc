#include "proto/wire/connection.h"

#include <arpa/inet.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <random>
#include <utility>

#include "base/status.h"

namespace onset {
namespace {

std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& endpoint) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A channel shared with an earlier one would inherit its wait before reconnecting.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Keeps what is read ahead of a slow consumer to a few chunks.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  // As in the Python client. Clusters set http_proxy for the internet, not for the coordinator.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const bool is_loopback = IsLoopback(endpoint.address);
  const auto credentials = is_loopback && endpoint.certificate.empty()
                               ? grpc::InsecureChannelCredentials()
                               : grpc::SslCredentials({.pem_root_certs = endpoint.certificate});
  return grpc::CreateCustomChannel(endpoint.address, credentials, arguments);
}

// Returns false if the channel has neither connected nor failed by `deadline`.
bool AwaitConnectionAttempt(grpc::Channel& channel,
                            std::chrono::system_clock::time_point deadline) {
  while (true) {
    const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
    if (state != GRPC_CHANNEL_IDLE && state != GRPC_CHANNEL_CONNECTING) return true;
    if (!channel.WaitForStateChange(state, deadline)) return false;
  }
}

}  // namespace

std::string MakeIdempotencyKey() {
  thread_local std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr number = {};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 &&
          ntohl(number.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

absl::Status ConvertFromGrpc(const grpc::Status& status) {
  // A coordinator that stops cancels the calls under way.
  if (status.error_code() == grpc::StatusCode::CANCELLED) {
    return absl::UnavailableError("the coordinator closed the connection");
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ConvertToGrpc(const absl::Status& status) {
  // The message travels in a header, and a peer drops the call if the headers pass 8 kB.
  constexpr size_t kMaxErrorBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxErrorBytes))};
}

absl::Status Connection::CallWithRetry(const Attempt& attempt) {
  const std::string idempotency_key = MakeIdempotencyKey();
  absl::Status status;
  do {
    if (!channel_) {
      ONSET_ASSIGN_OR_RETURN(endpoint_, resolve_(status, failure_count_));
      channel_ = OpenChannel(endpoint_);
    }
    grpc::ClientContext context;
    context.AddMetadata("authorization", "Bearer " + endpoint_.token);
    context.AddMetadata(kIdempotencyHeader, idempotency_key);
    const auto deadline = std::exchange(endpoint_.connect_deadline, std::nullopt);
    status = deadline && !AwaitConnectionAttempt(*channel_, *deadline)
                 ? absl::UnavailableError("the connection attempt timed out")
                 : attempt(std::shared_ptr(channel_), context);
    failure_count_ = absl::IsUnavailable(status) ? failure_count_ + 1 : 0;
    if (failure_count_ > 0) channel_.reset();
  } while (failure_count_ > 0);
  return status;
}

}  // namespace onset
