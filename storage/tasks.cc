#include "storage/tasks.h"

#include "base/status.h"
#include "storage/arrays.h"
#include "storage/database.h"
#include "storage/quota.h"

namespace onset::storage {
namespace {

struct TaskRow {
  int64_t job;
  bool is_planning;
  int64_t loss_count;
};

std::optional<TaskRow> FindClaimedTask(Database& db, Claim claim) {
  Rows row = db.Query("SELECT job, lead, losses FROM tasks WHERE id = ? AND fence = ? AND done = 0",
                      claim.task, claim.fence);
  if (!row.FetchRow()) return std::nullopt;
  return TaskRow{row.GetInteger(0), row.GetInteger(1) != 0, row.GetInteger(2)};
}

absl::Status StartStage(Database& db, int64_t job, const v1::StagePlan& plan,
                        const std::vector<NewJob>& steps, Transition& transition) {
  db.Execute("DELETE FROM tasks WHERE job = ?", job);
  db.Execute(R"sql(UPDATE jobs SET wave = wave + 1, tasks = ?, tasks_done = 0,
                                   done_before = done_after, done_after = ? WHERE id = ?)sql",
             plan.tasks_size(), plan.done(), job);
  db.Execute("UPDATE job_specs SET wave_state = ? WHERE job = ?", Blob{plan.state()}, job);
  for (const std::string& task_payload : plan.tasks()) {
    db.Execute("INSERT INTO tasks (job, lead, work) VALUES (?, 0, ?)", job, Blob{task_payload});
  }
  if (steps.empty()) {
    OfferTasks(db, job, transition);
    return absl::OkStatus();
  }
  // The last of the steps to finish offers the tasks.
  const int64_t study = *db.QueryValue("SELECT study FROM jobs WHERE id = ?", job);
  const absl::Status status = ChangeWithinQuota(
      db, *db.QueryValue<std::string>("SELECT owner FROM studies WHERE id = ?", study),
      [&] { return AddJobs(db, study, job, steps, transition); });
  // The scheduler treats ResourceExhaustedError as a full disk, and would retry indefinitely.
  return absl::IsResourceExhausted(status) ? absl::FailedPreconditionError(status.message())
                                           : status;
}

absl::Status CompleteTask(Database& db, Claim claim, const TaskRow& task, v1::Outcome& outcome,
                          const std::vector<NewJob>& steps, Transition& transition) {
  db.Execute(
      "UPDATE jobs SET worker_seconds = worker_seconds + ?, tasks_done = tasks_done + ? WHERE id = "
      "?",
      outcome.seconds(), !task.is_planning, task.job);
  if (!task.is_planning) {
    db.Execute("UPDATE tasks SET done = 1, output = ?, work = NULL, checkpoint = NULL WHERE id = ?",
               Blob{outcome.output()}, claim.task);
    if (!db.QueryValue("SELECT 1 FROM tasks WHERE job = ? AND done = 0", task.job)) {
      OfferTasks(db, task.job, transition);
    }
    return absl::OkStatus();
  }
  if (outcome.plan().tasks_size() + outcome.plan().steps_size() > 0) {
    return StartStage(db, task.job, outcome.plan(), steps, transition);
  }
  FinishJob(db, task.job, *outcome.mutable_plan()->mutable_result(), transition);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Assignment> LoadAssignment(Database& db, Claim claim) {
  Rows row = db.Query(R"sql(
      SELECT j.id, kind, spec, stream, checkpoint, lead, work, wave, iif(lead, wave_state, NULL)
      FROM tasks t JOIN jobs j ON j.id = t.job JOIN job_specs s ON s.job = j.id
      WHERE t.id = ? AND fence = ? AND done = 0)sql",
                      claim.task, claim.fence);
  if (!row.FetchRow()) return absl::NotFoundError("the task's lease was revoked");
  v1::Assignment assignment;
  assignment.set_job(row.GetInteger(0));
  assignment.set_kind(row.GetText(1));
  assignment.mutable_spec()->ParseFromString(row.GetText(2));
  assignment.set_stream(row.GetInteger(3));
  assignment.set_checkpoint(row.GetText(4));
  if (row.GetInteger(5) != 0) {
    v1::StageResults& stage = *assignment.mutable_previous_stage();
    stage.set_number(static_cast<int>(row.GetInteger(7)));
    stage.set_state(row.GetText(8));
    for (std::string& output : db.QueryColumn<std::string>(
             "SELECT output FROM tasks WHERE job = ? AND done = 1 ORDER BY id", assignment.job())) {
      stage.add_outputs(std::move(output));
    }
  } else {
    assignment.set_task_payload(row.GetText(6));
  }
  for (const auto& [name, id] : LoadInputs(db, assignment.job(), /*includes_children=*/true)) {
    (*assignment.mutable_inputs())[name] = id;
  }
  return assignment;
}

absl::StatusOr<ParentJob> LoadParentJob(Database& db, int64_t job) {
  Rows row = db.Query(
      "SELECT j.name, owner, seed FROM jobs j JOIN studies s ON s.id = study WHERE j.id = ?", job);
  if (!row.FetchRow()) return absl::NotFoundError("the job was deleted");
  return ParentJob{row.GetText(0), row.GetText(1), static_cast<uint64_t>(row.GetInteger(2)),
                   LoadInputs(db, job, /*includes_children=*/true)};
}

absl::Status ApplyReport(Database& db, Claim claim, v1::Report& report,
                         const std::vector<NewJob>& steps, Transition& transition) {
  const std::optional<TaskRow> task = FindClaimedTask(db, claim);
  if (!task) return absl::OkStatus();
  for (const std::string& line : report.log()) AddJobEvent(db, task->job, EventKind::kLog, line);
  for (const v1::Chunk& chunk : report.chunks()) {
    ONSET_RETURN_IF_ERROR(PutChunk(db, task->job, claim.task, chunk));
  }
  if (report.has_checkpoint()) {
    db.Execute("UPDATE tasks SET checkpoint = ? WHERE id = ?", Blob{report.checkpoint()},
               claim.task);
  }
  if (!report.has_outcome()) return absl::OkStatus();
  if (report.outcome().code() != 0) {
    FailJob(db, task->job, report.outcome().error(), transition);
    return absl::OkStatus();
  }
  return CompleteTask(db, claim, *task, *report.mutable_outcome(), steps, transition);
}

void ReleaseTask(Database& db, Claim claim, const std::string& reason, int max_attempts,
                 Transition& transition) {
  const std::optional<TaskRow> task = FindClaimedTask(db, claim);
  if (!task) return;
  if (max_attempts > 0 && task->loss_count + 1 >= max_attempts) {
    return FailJob(db, task->job,
                   fmt::format("one of its tasks lost its worker {} times (the last: {}). It may "
                               "be crashing them, running out of memory or outlasting Slurm's time "
                               "limit; see `onset logs`",
                               max_attempts, reason),
                   transition);
  }
  AddJobEvent(db, task->job, EventKind::kRetry, reason);
  db.Execute("UPDATE tasks SET fence = fence + 1, losses = losses + ? WHERE id = ?",
             max_attempts > 0, claim.task);
  db.Execute("DELETE FROM chunks WHERE task = ?", claim.task);
  OfferTask(db, task->job, {claim.task, claim.fence + 1}, transition);
}

void FailTask(Database& db, Claim claim, const std::string& error, Transition& transition) {
  if (const std::optional<TaskRow> task = FindClaimedTask(db, claim)) {
    FailJob(db, task->job, error, transition);
  }
}

}  // namespace onset::storage
