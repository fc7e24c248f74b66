// The scheduler's side of one worker's stream: registration, instructions and reports.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "server/log.h"
#include "server/scheduling/plan_dispatch.h"
#include "server/scheduling/plan_request.h"
#include "server/scheduling/worker_state.h"
#include "storage/results.h"
#include "storage/tasks.h"

namespace onset {
namespace {

using storage::Database;
using storage::Transition;

// A job's own steps may read only what the job itself reaches.
absl::StatusOr<std::vector<storage::NewJob>> PlanChildren(
    storage::Store& store, int64_t job, const v1::StagePlan& stage_plan,
    const std::function<bool()>& is_cancelled) {
  if (stage_plan.steps().empty()) return std::vector<storage::NewJob>();
  ONSET_ASSIGN_OR_RETURN(const storage::ParentJob parent,
                         store.Read([&](Database& db) { return storage::LoadParentJob(db, job); }));
  const auto resolve_ref = [&](Database& db, const std::string& name) -> absl::StatusOr<int64_t> {
    if (parent.inputs.contains(name)) return parent.inputs.at(name);
    if (int64_t id = 0; absl::SimpleAtoi(name, &id) && storage::CanJobRead(db, job, id)) return id;
    return MakeError(absl::StatusCode::kNotFound, "'{}' is not among this job's inputs", name);
  };
  const WorkContext context = {store, resolve_ref, is_cancelled};
  v1::PlanRequest request;
  v1::ChildSteps& children = *request.mutable_children();
  *children.mutable_specs() = stage_plan.steps();
  children.set_seed(parent.seed);
  children.set_parent(parent.name);
  absl::StatusOr<v1::JobPlan> plan = TryQuickPlan(request, context);
  if (absl::IsCancelled(plan.status())) plan = PlanOnRequestWorker(std::move(request), context);
  ONSET_RETURN_IF_ERROR(plan.status());
  return TakeJobs(*plan);
}

}  // namespace

bool Scheduler::ExcludeFromJob(Worker& worker, int64_t job) {
  worker.unsupported_jobs.insert(job);
  return std::ranges::any_of(
      workers_, [job](const auto& entry) { return !entry.second->unsupported_jobs.contains(job); });
}

std::shared_ptr<Scheduler::Worker> Scheduler::RegisterWorker(const v1::Registration& registration,
                                                             int64_t token) {
  auto worker = std::make_shared<Worker>();
  worker->token = token;
  worker->registration = registration;
  worker->last_report_time = worker->idle_since = Clock::now();
  // Heartbeats carry progress, so they come far more often than the lease needs.
  worker->outbox.emplace_back().set_heartbeat(std::min(0.5, options_.lease_seconds / 4));
  LogInfo("worker joined", {{"worker", worker->name()}});
  const std::lock_guard lock(mutex_);
  worker->id = ++last_worker_;
  worker->is_disconnecting = is_closed_;
  workers_[worker->id] = worker;
  DispatchTasks();
  return worker;
}

std::optional<v1::Instruction> Scheduler::WaitForInstruction(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    worker.has_instruction.wait(lock, [&] {
      return !worker.outbox.empty() || worker.is_disconnecting ||
             (worker.lease && !worker.lease->is_sent);
    });
    if (!worker.outbox.empty()) {
      v1::Instruction instruction = std::move(worker.outbox.front());
      worker.outbox.pop_front();
      return instruction;
    }
    if (worker.is_disconnecting) return std::nullopt;
    const std::shared_ptr<Lease> lease = worker.lease;
    lock.unlock();
    absl::StatusOr<v1::Assignment> assignment =
        store_.Read([&](Database& db) { return storage::LoadAssignment(db, lease->task.claim); });
    lock.lock();
    if (lease->is_revoked) continue;
    if (!assignment.ok()) {
      if (!absl::IsNotFound(assignment.status())) stalled_.push_back(lease->task.claim);
      CancelLease(worker);
      DispatchTasks();
      continue;
    }
    lease->is_sent = true;
    assignment->set_lease(lease->id);
    v1::Instruction instruction;
    *instruction.mutable_assignment() = *std::move(assignment);
    return instruction;
  }
}

void Scheduler::HandleWorkerReport(Worker& worker, v1::Report report) {
  std::unique_lock lock(mutex_);
  worker.last_report_time = Clock::now();
  const bool was_silent = std::exchange(worker.is_silent, false);
  if (report.is_stopping()) {
    worker.is_disconnecting = true;
    worker.has_instruction.notify_one();
    return RevokeLease(worker, fmt::format("worker {} was stopped", worker.name()),
                       /*counts_as_attempt=*/worker.IsTaskTooLong());
  }
  const std::shared_ptr<Lease> lease = worker.lease;
  if (!lease || lease->id != report.lease()) {
    if (was_silent) DispatchTasks();
    return;
  }
  lease->has_saved_checkpoint |= report.has_checkpoint();
  lease->progress = std::clamp(report.progress(), 0.0, 1.0);
  const bool is_for_another_worker =
      report.outcome().code() == static_cast<int>(absl::StatusCode::kUnimplemented) &&
      !lease->is_revoked && ExcludeFromJob(worker, lease->task.job);
  if (report.has_outcome()) {
    if (!lease->is_revoked) ready_.ReleaseCore(lease->task.owner);
    worker.lease.reset();
    worker.idle_since = worker.last_report_time;
    worker.tasks_done += !lease->is_revoked;
    counters_.finished_tasks += !lease->is_revoked;
    DispatchTasks();
  }
  if (is_for_another_worker) {
    return ReleaseClaim(lease->task.claim, fmt::format("worker {} cannot do it", worker.name()),
                        /*counts_as_attempt=*/false);
  }
  const bool is_heartbeat = !report.has_outcome() && !report.has_checkpoint() &&
                            report.chunks().empty() && report.log().empty();
  if (is_heartbeat || lease->is_revoked) return;
  worker.is_throttled = true;
  lock.unlock();
  RecordReport(lease, std::move(report));
  store_.WaitForQueueSpace();
  lock.lock();
  worker.is_throttled = false;
  worker.last_report_time = Clock::now();
}

void Scheduler::RecordReport(const std::shared_ptr<Lease>& lease, v1::Report report) {
  const storage::Claim claim = lease->task.claim;
  if (report.outcome().code() == static_cast<int>(absl::StatusCode::kUnavailable)) {
    return ReleaseClaim(claim, "its worker could not read from the coordinator",
                        /*counts_as_attempt=*/true);
  }
  auto steps = PlanChildren(store_, lease->task.job, report.outcome().plan(),
                            [this] { return is_closed_.load(); });
  // The task runs again after the restart.
  if (absl::IsCancelled(steps.status())) return;
  if (!steps.ok()) {
    report.mutable_outcome()->set_code(static_cast<int>(steps.status().code()));
    report.mutable_outcome()->set_error(std::string(steps.status().message()));
  }
  const auto bytes = static_cast<int64_t>(report.ByteSizeLong() + sizeof report);
  const auto record = [lease, report = std::make_shared<v1::Report>(std::move(report)),
                       steps = std::move(steps).value_or(std::vector<storage::NewJob>())](
                          Database& db, Transition& transition) {
    if (lease->has_failed_write) return absl::OkStatus();
    return storage::ApplyReport(db, lease->task.claim, *report, steps, transition);
  };
  const auto check = [this, lease, claim](const absl::Status& status) {
    if (status.ok() || std::exchange(lease->has_failed_write, true)) return;
    const std::string error(status.message());
    LogWarning("a task's report was not stored", {{"error", error}});
    if (!absl::IsResourceExhausted(status)) {
      return PostChange(
          [claim, error](Database& db, Transition& transition) {
            storage::FailTask(db, claim, error, transition);
            return absl::OkStatus();
          },
          nullptr);
    }
    // The task is not at fault for a full disk. It runs again, after a pause.
    const std::lock_guard lock(mutex_);
    stalled_.push_back(claim);
    stalled_until_ = Clock::now() + std::chrono::seconds(2);
  };
  PostChange(record, check, bytes);
}

void Scheduler::UnregisterWorker(Worker& worker) {
  LogInfo("worker left", {{"worker", worker.name()}});
  const std::lock_guard lock(mutex_);
  RevokeLease(worker, fmt::format("worker {} was lost", worker.name()),
              /*counts_as_attempt=*/!worker.is_disconnecting);
  worker.is_disconnecting = true;
  worker.outbox.clear();
  worker.has_instruction.notify_one();
  workers_.erase(worker.id);
  DispatchTasks();
}

}  // namespace onset
