// The scheduler's record of a connected worker and its lease, guarded by Scheduler::mutex_.
#pragma once

#include <fmt/core.h>

#include <set>

#include "server/scheduling/scheduler.h"

namespace onset {

struct Scheduler::Lease {
  int64_t id = 0;
  ReadyQueue::Task task;
  double progress = 0;
  Clock::time_point grant_time = Clock::now();
  bool has_saved_checkpoint = false;
  bool is_sent = false;
  // The worker stays busy until it reports an outcome, but its reports are discarded.
  bool is_revoked = false;
  // Later writes must not commit. Only the store's writer thread accesses it.
  bool has_failed_write = false;
};

struct Scheduler::Worker {
  std::string name() const { return fmt::format("{}:{}", registration.host(), registration.pid()); }

  WorkerState GetState() const {
    if (is_silent) return WorkerState::kSilent;
    if (is_draining) return WorkerState::kDraining;
    return lease ? WorkerState::kBusy : WorkerState::kIdle;
  }

  // Whether the task probably fits in no Slurm allocation: it has run for over half of this one
  // without a checkpoint. A task that started late is not at fault.
  bool IsTaskTooLong() const {
    return !registration.allocation().empty() && lease && !lease->has_saved_checkpoint &&
           Clock::now() - lease->grant_time > (Clock::now() - registration_time) / 2;
  }

  int64_t id = 0;
  int64_t token = 0;
  Clock::time_point registration_time = Clock::now();
  v1::Registration registration;
  std::shared_ptr<Lease> lease;
  std::deque<v1::Instruction> outbox;
  std::condition_variable has_instruction;
  Clock::time_point last_report_time;
  Clock::time_point idle_since;
  int64_t tasks_done = 0;
  // The jobs that it reported as unsupported by its processor.
  std::set<int64_t> unsupported_jobs;
  // The last value sent to it.
  int core_count = 1;
  // The coordinator is not reading its reports, so its lease must not expire.
  bool is_throttled = false;
  bool is_silent = false;
  bool is_draining = false;
  bool is_disconnecting = false;
};

}  // namespace onset
