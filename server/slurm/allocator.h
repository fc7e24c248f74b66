// Submits Slurm allocations of workers while tasks are queued, and releases idle ones.
//
// Slurm's queue is the only record of the allocations: each has its token's id as its comment. So a
// restarted coordinator adopts them, and revokes the tokens of those that have ended.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/records.pb.h"
#include "server/options.h"

namespace onset {

struct CoordinatorContext;

class SlurmAllocator {
 public:
  // Workers connect to `address` and verify it with `certificate`, which is PEM or empty.
  SlurmAllocator(CoordinatorContext& coordinator, std::string address, std::string certificate);

 private:
  using Clock = std::chrono::steady_clock;
  enum class State { kPending, kRunning, kCompleting, kOther };
  struct Allocation {
    int64_t token = 0;
    State state = State::kOther;
    // Empty for the local cluster.
    std::string cluster;
  };
  // By Slurm's job id.
  using Allocations = std::map<std::string, Allocation>;
  using WorkerLists = std::map<std::string, std::vector<v1::WorkerStatus>>;

  void RunPollLoop(const std::stop_token& stop);
  absl::Status AdjustAllocations();
  absl::StatusOr<Allocations> ListAllocations() const;
  absl::Status CancelAllocation(const std::string& id, const Allocation& allocation);
  // Revokes the tokens that have no allocation, and cancels the allocations that have no token.
  absl::Status ReconcileTokens(const Allocations& live);
  absl::Status CancelUnconnected(const Allocations& live, const WorkerLists& workers);
  absl::Status SubmitAllocation();
  void IncreaseBackoff();

  CoordinatorContext& coordinator_;
  const SlurmOptions& options_;
  const std::string address_;
  const std::string certificate_;
  const std::string clusters_;
  const std::string job_name_;
  bool may_have_allocations_ = true;
  // Submitted, but none of their workers has been seen yet.
  std::set<std::string> awaited_;
  // Running, but without a connected worker.
  std::map<std::string, Clock::time_point> unconnected_since_;
  int failure_count_ = 0;
  Clock::time_point backoff_until_;
  std::jthread thread_;
};

}  // namespace onset
