// A command's connection to its coordinator.
#pragma once

#include <memory>

#include "base/status.h"
#include "client/connection_target.h"
#include "onset/v1/records.pb.h"
#include "proto/wire/connection.h"
#include "proto/wire/remote_results.h"
#include "server/coordinator.h"

namespace onset {

// For a store, connects to the coordinator that holds its lock, or runs one in this process until
// the command ends. The same applies if the coordinator stops during the command.
class Client {
 public:
  // `worker_count` applies to a coordinator started in this process; -1 means one per core. The
  // workers start immediately if `is_eager`, and otherwise when a client first waits for a study.
  explicit Client(ConnectionTarget target, int worker_count = -1, bool is_eager = false);

  Connection& connection() { return connection_; }
  RemoteResults& results() { return results_; }
  bool is_coordinator() const { return coordinator_ != nullptr; }
  // Makes later calls retry for about five minutes, so that they survive a server restart.
  void EnableReconnect() { is_reconnect_enabled_ = true; }

 private:
  absl::StatusOr<Endpoint> ResolveEndpoint(const absl::Status& last_error, int failure_count);
  absl::StatusOr<Endpoint> FindOrStartCoordinator();

  const ConnectionTarget target_;
  CoordinatorOptions options_;
  bool is_reconnect_enabled_ = false;
  std::unique_ptr<Coordinator> coordinator_;
  Connection connection_;
  RemoteResults results_{connection_};
};

// Sleeps for min(4 * 2^failure_count, 1000) ms, or not at all if `failure_count` is 0.
void SleepWithBackoff(int failure_count);

inline v1::Ref MakeRef(const std::string& text) {
  v1::Ref ref;
  ref.set_ref(text);
  return ref;
}

}  // namespace onset
