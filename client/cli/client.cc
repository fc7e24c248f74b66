#include "client/cli/client.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/atomic_file.h"
#include "base/host_limits.h"
#include "storage/store_directory.h"

namespace onset {
namespace {

// About five minutes of SleepWithBackoff.
constexpr int kMaxReconnectAttempts = 300;

}  // namespace

void SleepWithBackoff(int failure_count) {
  if (failure_count == 0) return;
  std::this_thread::sleep_for(
      std::chrono::milliseconds(std::min(1000, 4 << std::min(failure_count, 8))));
}

Client::Client(ConnectionTarget target, int worker_count, bool is_eager)
    : target_(std::move(target)),
      options_{.store = target_.store,
               .worker_count = worker_count < 0 ? GetCoreLimit() : worker_count,
               .workers_on_demand = !is_eager},
      connection_([this](const absl::Status& last_error, int failure_count) {
        return ResolveEndpoint(last_error, failure_count);
      }) {}

absl::StatusOr<Endpoint> Client::ResolveEndpoint(const absl::Status& last_error,
                                                 int failure_count) {
  const bool can_reconnect = is_reconnect_enabled_ || (target_.server.empty() && !coordinator_);
  if (failure_count > (can_reconnect ? kMaxReconnectAttempts : 2)) {
    return MakeError(absl::StatusCode::kUnavailable, "cannot reach the server at {}: {}",
                     connection_.endpoint().address, std::string(last_error.message()));
  }
  SleepWithBackoff(failure_count);
  return target_.server.empty() ? FindOrStartCoordinator() : GetServerEndpoint(target_);
}

absl::StatusOr<Endpoint> Client::FindOrStartCoordinator() {
  const storage::StoreDirectory directory = {target_.store};
  for (int attempt = 0; attempt < kMaxReconnectAttempts; SleepWithBackoff(++attempt)) {
    if (!coordinator_) {
      auto started = Coordinator::Start(options_);
      if (!started.ok() && !absl::IsAlreadyExists(started.status())) return started.status();
      if (started.ok()) coordinator_ = *std::move(started);
    }
    // There is no address while the owner is starting or stopping.
    if (const auto address = ReadTextFile(directory.address()); address.ok()) {
      ONSET_ASSIGN_OR_RETURN(std::string token, ReadTextFile(directory.token()));
      return Endpoint{*address, std::move(token)};
    }
  }
  return MakeError(absl::StatusCode::kUnavailable, "the process that owns {} does not answer",
                   directory.path.string());
}

}  // namespace onset
