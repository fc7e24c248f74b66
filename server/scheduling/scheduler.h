// Leases tasks to workers, and records their reports. Thread-safe.
//
// The store is authoritative for tasks. Leases are only in memory, since a restart ends them all. A
// worker gets its next task before its last one commits. Each worker represents one core, which is
// assigned to the busy workers on its host while it is idle.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.h"
#include "onset/v1/records.pb.h"
#include "onset/v1/task.pb.h"
#include "server/scheduling/ready_queue.h"
#include "storage/jobs.h"

namespace onset {

// kSilent: its lease has expired.
enum class WorkerState { kIdle, kBusy, kDraining, kSilent };
inline constexpr EnumNames<WorkerState, 4> kWorkerStateNames = {
    {"idle", "busy", "draining", "silent"}};

class Scheduler {
 public:
  struct Options {
    // A lease is revoked when its worker has sent no report for this long.
    double lease_seconds = 30;
    // A job fails when one of its tasks has lost this many workers.
    int max_attempts = 5;
  };

  struct Load {
    int64_t worker_count = 0;
    int64_t queued_tasks = 0;
    // Queued tasks that the core limits and draining allow to start.
    int64_t startable_tasks = 0;
    int64_t running_tasks = 0;
    int64_t finished_tasks = 0;
    int64_t lost_leases = 0;
    bool is_draining = false;
  };

  struct Worker;
  using Change = std::function<absl::Status(storage::Database&, storage::Transition&)>;

  Scheduler(storage::Store& store, Options options);
  // Waits for its writes.
  ~Scheduler();

  // Queues the store's unfinished tasks.
  absl::Status RecoverTasks();
  // Commits `change`, and applies its transition.
  absl::Status CommitChange(const Change& change);
  // Expires leases and time limits. Call it a few times a second.
  void CheckDeadlines();
  // Disconnects all present and future workers. Their tasks do not count as attempts.
  void Close();

  std::shared_ptr<Worker> RegisterWorker(const v1::Registration& registration, int64_t token);
  // Returns nullopt if `worker` is to be disconnected.
  std::optional<v1::Instruction> WaitForInstruction(Worker& worker);
  // Blocks while the store's write queue is full.
  void HandleWorkerReport(Worker& worker, v1::Report report);
  void UnregisterWorker(Worker& worker);

  // The worker finishes its task, then exits.
  absl::Status DrainWorker(int64_t worker);
  void DisconnectWorkers(int64_t token);
  void SetDraining(bool is_draining);
  void LimitCores(const std::string& user, int cores);

  // The jobs of the tasks that are leased to workers with `token`.
  std::vector<int64_t> ListLeasedJobs(int64_t token);
  double SumRunningProgress(int64_t job);
  std::vector<v1::WorkerStatus> ListWorkers();
  Load GetLoad();

 private:
  struct Lease;
  using Clock = std::chrono::steady_clock;

  // These need mutex_.
  void ApplyTransition(const storage::Transition& transition);
  void DispatchTasks();
  void AssignIdleCores();
  void CancelLease(Worker& worker);
  void RevokeLease(Worker& worker, const std::string& reason, bool counts_as_attempt);
  // Leases no more tasks of `job` to `worker`. Returns whether another worker is not yet excluded.
  bool ExcludeFromJob(Worker& worker, int64_t job);

  void PostChange(Change change, storage::Store::Callback done, int64_t bytes = 0);
  void ReleaseClaim(storage::Claim claim, const std::string& reason, bool counts_as_attempt);
  void RecordReport(const std::shared_ptr<Lease>& lease, v1::Report report);

  storage::Store& store_;
  const Options options_;

  std::mutex mutex_;
  ReadyQueue ready_;
  std::map<int64_t, std::shared_ptr<Worker>> workers_;
  // Claims that could not be released because the store could not be written.
  std::vector<storage::Claim> stalled_;
  Clock::time_point stalled_until_;
  Clock::time_point last_tick_ = Clock::now();
  int64_t last_worker_ = 0;
  int64_t last_lease_ = 0;
  int64_t last_started_job_ = 0;
  Load counters_;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace onset
