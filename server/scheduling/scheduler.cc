#include "server/scheduling/scheduler.h"

#include <algorithm>
#include <future>

#include "base/status.h"
#include "server/log.h"
#include "server/scheduling/worker_state.h"
#include "storage/accounts.h"
#include "storage/tasks.h"

namespace onset {

using storage::Database;
using storage::Transition;

Scheduler::Scheduler(storage::Store& store, Options options) : store_(store), options_(options) {}

Scheduler::~Scheduler() {
  // Twice, since the callback of a failed write posts one more.
  for (int i = 0; i < 2; ++i)
    store_.Write([](Database&) { return absl::OkStatus(); }).IgnoreError();
}

absl::Status Scheduler::RecoverTasks() {
  return CommitChange([this](Database& db, Transition& transition) {
    storage::RecoverJobs(db, transition);
    SetDraining(storage::IsDraining(db));
    for (const v1::UserLimits& limits : storage::ListLimits(db)) {
      LimitCores(limits.user(), limits.cores());
    }
    return absl::OkStatus();
  });
}

void Scheduler::PostChange(Change change, storage::Store::Callback done, int64_t bytes) {
  const auto transition = std::make_shared<Transition>();
  store_.PostWrite(
      [change = std::move(change), transition](Database& db) {
        *transition = {};
        return change(db, *transition);
      },
      [this, transition, done = std::move(done)](const absl::Status& status) {
        if (status.ok() && !(transition->ready.empty() && transition->stopped_jobs.empty())) {
          const std::lock_guard lock(mutex_);
          ApplyTransition(*transition);
        }
        if (done) done(status);
      },
      bytes);
}

absl::Status Scheduler::CommitChange(const Change& change) {
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> committed = outcome->get_future();
  PostChange(std::cref(change),
             [outcome](const absl::Status& status) { outcome->set_value(status); });
  return committed.get();
}

void Scheduler::ApplyTransition(const Transition& transition) {
  for (const int64_t job : transition.stopped_jobs) {
    ready_.DropJob(job);
    last_started_job_ = 0;
    for (const auto& [id, worker] : workers_) {
      worker->unsupported_jobs.erase(job);
      if (worker->lease && worker->lease->task.job == job) CancelLease(*worker);
    }
  }
  for (const storage::ReadyTasks& tasks : transition.ready) ready_.AddTasks(tasks);
  DispatchTasks();
}

void Scheduler::DispatchTasks() {
  for (const auto& [id, worker] : workers_) {
    if (worker->lease || worker->is_silent || worker->is_disconnecting) continue;
    if (worker->is_draining) {
      worker->outbox.emplace_back().set_dismiss(true);
      worker->is_disconnecting = true;
      worker->has_instruction.notify_one();
      continue;
    }
    if (counters_.is_draining || ready_.size() == 0) continue;
    std::optional<ReadyQueue::Task> task =
        ready_.PopTask(worker->registration.memory(), worker->unsupported_jobs);
    if (!task) continue;
    if (const int64_t job = task->job; std::exchange(last_started_job_, job) != job) {
      PostChange(
          [job](Database& db, Transition&) {
            storage::MarkStarted(db, job);
            return absl::OkStatus();
          },
          nullptr);
    }
    worker->lease = std::make_shared<Lease>(Lease{++last_lease_, *std::move(task)});
    worker->has_instruction.notify_one();
  }
  AssignIdleCores();
}

void Scheduler::AssignIdleCores() {
  struct Machine {
    int idle_count = 0;
    int busy_count = 0;
  };
  std::map<std::pair<std::string_view, std::string_view>, Machine> machines;
  const auto get_machine = [&](const Worker& worker) -> Machine& {
    return machines[{worker.registration.host(), worker.registration.allocation()}];
  };
  for (const auto& [id, worker] : workers_) {
    if (worker->is_silent || worker->is_disconnecting) continue;
    ++(worker->lease ? get_machine(*worker).busy_count : get_machine(*worker).idle_count);
  }
  std::map<std::string_view, int> assigned_cores;
  for (const auto& [id, worker] : workers_) {
    if (worker->is_silent || worker->is_disconnecting || !worker->lease) continue;
    Machine& machine = get_machine(*worker);
    const std::string& owner = worker->lease->task.owner;
    const int extra_cores = std::min(machine.idle_count / machine.busy_count--,
                                     ready_.CountSpareCores(owner) - assigned_cores[owner]);
    machine.idle_count -= extra_cores;
    assigned_cores[owner] += extra_cores;
    if (std::exchange(worker->core_count, 1 + extra_cores) == 1 + extra_cores) continue;
    worker->outbox.emplace_back().set_cores(worker->core_count);
    worker->has_instruction.notify_one();
  }
}

void Scheduler::CancelLease(Worker& worker) {
  if (std::exchange(worker.lease->is_revoked, true)) return;
  ready_.ReleaseCore(worker.lease->task.owner);
  if (!worker.lease->is_sent) return worker.lease.reset();
  worker.outbox.emplace_back().set_revoke(worker.lease->id);
  worker.has_instruction.notify_one();
}

void Scheduler::RevokeLease(Worker& worker, const std::string& reason, bool counts_as_attempt) {
  if (!worker.lease || worker.lease->is_revoked) return;
  ++counters_.lost_leases;
  if (!is_closed_)
    ReleaseClaim(worker.lease->task.claim, reason, counts_as_attempt && worker.lease->is_sent);
  CancelLease(worker);
}

void Scheduler::ReleaseClaim(storage::Claim claim, const std::string& reason,
                             bool counts_as_attempt) {
  PostChange(
      [claim, reason, max_attempts = counts_as_attempt ? options_.max_attempts : 0](
          Database& db, Transition& transition) {
        storage::ReleaseTask(db, claim, reason, max_attempts, transition);
        return absl::OkStatus();
      },
      [this, claim](const absl::Status& status) {
        const std::lock_guard lock(mutex_);
        if (!status.ok()) stalled_.push_back(claim);
      });
}

void Scheduler::CheckDeadlines() {
  constexpr std::chrono::seconds kMaxTickInterval(2);
  const std::chrono::duration<double> lease(options_.lease_seconds);
  {
    const std::lock_guard lock(mutex_);
    // If this process was itself paused, its workers' reports are still unread.
    const bool was_paused =
        Clock::now() - std::exchange(last_tick_, Clock::now()) > kMaxTickInterval;
    for (const auto& [id, worker] : workers_) {
      if (was_paused) worker->last_report_time = last_tick_;
      if (worker->is_throttled || worker->is_silent ||
          Clock::now() - worker->last_report_time < lease)
        continue;
      worker->is_silent = true;
      LogWarning("worker is silent", {{"worker", worker->name()}});
      RevokeLease(*worker, fmt::format("worker {} fell silent", worker->name()),
                  /*counts_as_attempt=*/true);
    }
    if (Clock::now() > stalled_until_) {
      for (const storage::Claim claim : std::exchange(stalled_, {})) {
        ReleaseClaim(claim, "the store could not be written", /*counts_as_attempt=*/false);
      }
    }
  }
  const auto overdue = store_.Read([](Database& db) {
    return absl::StatusOr<std::vector<int64_t>>(storage::ListOverdueStudies(db));
  });
  if (!overdue.ok() || overdue->empty()) return;
  PostChange(
      [](Database& db, Transition& transition) {
        for (const int64_t study : storage::ListOverdueStudies(db)) {
          storage::StopStudy(db, study, storage::State::kFailed, "it passed its time limit",
                             transition);
        }
        return absl::OkStatus();
      },
      nullptr);
}

void Scheduler::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (const auto& [id, worker] : workers_) {
    worker->is_disconnecting = true;
    worker->has_instruction.notify_one();
  }
}

absl::Status Scheduler::DrainWorker(int64_t worker) {
  const std::lock_guard lock(mutex_);
  const auto found = workers_.find(worker);
  if (found == workers_.end())
    return MakeError(absl::StatusCode::kNotFound, "there is no worker {}", worker);
  found->second->is_draining = true;
  DispatchTasks();
  return absl::OkStatus();
}

void Scheduler::DisconnectWorkers(int64_t token) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, worker] : workers_) {
    if (worker->token != token) continue;
    worker->is_disconnecting = true;
    worker->has_instruction.notify_one();
    RevokeLease(*worker, "its worker's token was revoked", /*counts_as_attempt=*/false);
  }
}

void Scheduler::SetDraining(bool is_draining) {
  const std::lock_guard lock(mutex_);
  counters_.is_draining = is_draining;
  DispatchTasks();
}

void Scheduler::LimitCores(const std::string& user, int cores) {
  const std::lock_guard lock(mutex_);
  ready_.LimitCores(user, cores);
  DispatchTasks();
}

std::vector<int64_t> Scheduler::ListLeasedJobs(int64_t token) {
  std::vector<int64_t> jobs;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, worker] : workers_) {
    if (worker->token == token && worker->lease && !worker->lease->is_revoked) {
      jobs.push_back(worker->lease->task.job);
    }
  }
  return jobs;
}

double Scheduler::SumRunningProgress(int64_t job) {
  double sum = 0;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, worker] : workers_) {
    const Lease* lease = worker->lease.get();
    if (lease != nullptr && !lease->is_revoked && lease->task.job == job) sum += lease->progress;
  }
  return sum;
}

std::vector<v1::WorkerStatus> Scheduler::ListWorkers() {
  std::vector<v1::WorkerStatus> statuses;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, worker] : workers_) {
    v1::WorkerStatus& status = statuses.emplace_back();
    status.set_id(id);
    status.set_host(worker->registration.host());
    status.set_pid(worker->registration.pid());
    status.set_memory(worker->registration.memory());
    status.set_allocation(worker->registration.allocation());
    status.set_cores(worker->lease ? worker->core_count : 0);
    status.set_tasks_done(worker->tasks_done);
    status.set_state(kWorkerStateNames.Format(worker->GetState()));
    if (worker->lease) {
      status.set_job(worker->lease->task.job);
    } else {
      status.set_idle_seconds(
          std::chrono::duration<double>(Clock::now() - worker->idle_since).count());
    }
  }
  return statuses;
}

Scheduler::Load Scheduler::GetLoad() {
  const std::lock_guard lock(mutex_);
  Load load = counters_;
  load.worker_count = std::ssize(workers_);
  load.queued_tasks = ready_.size();
  load.startable_tasks = load.is_draining ? 0 : ready_.CountStartableTasks();
  load.running_tasks = std::ranges::count_if(workers_, [](const auto& entry) {
    return entry.second->lease && !entry.second->lease->is_revoked;
  });
  return load;
}

}  // namespace onset
