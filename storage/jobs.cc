#include "storage/jobs.h"

#include <deque>

#include "base/status.h"
#include "base/version.h"
#include "storage/database.h"
#include "storage/quota.h"
#include "storage/results.h"

namespace onset::storage {
namespace {

struct JobRow {
  int64_t id;
  int64_t study;
  int64_t parent;
  std::string name;
  std::string key;
  State state;
  std::string owner;
  std::string study_name;

  bool IsActive() const { return state == State::kQueued || state == State::kRunning; }
  bool IsUnfinished() const { return IsActive() || state == State::kWaiting; }
};

JobRow ReadJob(Database& db, int64_t job) {
  Rows row = db.Query(R"sql(
      SELECT study, parent, j.name, key, j.state, owner, s.name
      FROM jobs j JOIN studies s ON s.id = study WHERE j.id = ?)sql",
                      job);
  row.FetchRow();
  // An unknown state is treated as final.
  const State state = kStateNames.Parse(row.GetText(4)).value_or(State::kFailed);
  return {job,   row.GetInteger(0), row.GetInteger(1), row.GetText(2), row.GetText(3),
          state, row.GetText(5),    row.GetText(6)};
}

void AddStudyEvent(Database& db, int64_t study, State state, const std::string& text) {
  db.Execute("INSERT INTO events VALUES (NULL, ?, '', ?, ?, ?)", study, GetUnixTime(),
             kStateNames.Format(state), text);
}

void InsertJobEvent(Database& db, int64_t job, const char* kind, const std::string& text) {
  db.Execute("INSERT INTO events SELECT NULL, study, name, ?, ?, ? FROM jobs WHERE id = ?",
             GetUnixTime(), kind, text, job);
}

void AddStateEvent(Database& db, int64_t job, State state, const std::string& text) {
  InsertJobEvent(db, job, kStateNames.Format(state), text);
}

bool EndStudy(Database& db, int64_t study, State state, const std::string& error) {
  const bool has_ended = db.Execute(R"sql(
      UPDATE studies SET state = ?, error = ?, finished = ?, deadline = NULL
      WHERE id = ? AND finished IS NULL)sql",
                                    kStateNames.Format(state), error, GetUnixTime(), study) > 0;
  if (has_ended) AddStudyEvent(db, study, state, error);
  return has_ended;
}

void EndStudyIfComplete(Database& db, int64_t study) {
  if (db.QueryValue("SELECT 1 FROM jobs WHERE study = ? AND finished IS NULL", study)) return;
  const std::optional<std::string> error = db.QueryValue<std::string>(R"sql(
      SELECT kind || '.' || name || ': ' || error FROM jobs
      WHERE study = ? AND +parent IS NULL AND +state = 'failed' ORDER BY finished)sql",
                                                                      study);
  EndStudy(db, study, error ? State::kFailed : State::kDone, error.value_or(""));
}

// Revokes the job's unfinished tasks, and deletes their chunks.
void InvalidateClaims(Database& db, int64_t job) {
  db.Execute("UPDATE tasks SET fence = fence + 1 WHERE job = ? AND done = 0", job);
  db.Execute("DELETE FROM chunks WHERE task IN (SELECT id FROM tasks WHERE job = ? AND done = 0)",
             job);
}

// Propagates a state change through the job graph. It uses a queue instead of recursion, since one
// result can release any number of identical jobs.
class Cascade {
 public:
  Cascade(Database& db, Transition& transition) : db_(db), transition_(transition) {}

  void EnqueueJobs(const std::vector<int64_t>& jobs) {
    pending_.insert(pending_.end(), jobs.begin(), jobs.end());
  }

  void Run() {
    for (; !pending_.empty(); pending_.pop_front()) {
      const JobRow job = ReadJob(db_, pending_.front());
      if (job.state == State::kWaiting) StartJob(job);
    }
  }

  void CompleteJob(const JobRow& job, int64_t result, bool is_reused) {
    db_.Execute("UPDATE jobs SET state = 'done', result = ?, reused = ?, finished = ? WHERE id = ?",
                result, is_reused, GetUnixTime(), job.id);
    db_.Execute("DELETE FROM tasks WHERE job = ?", job.id);
    db_.Execute("UPDATE job_specs SET wave_state = NULL WHERE job = ?", job.id);
    db_.Execute("UPDATE results SET state = 'removed' WHERE id = ? AND state = 'open'", job.id);
    AddStateEvent(db_, job.id, State::kDone, is_reused ? "reused" : "");
    StopChildren(job);
    EnqueueJobs(db_.QueryColumn("SELECT job FROM job_inputs WHERE source = ?", job.id));
    if (job.IsActive()) EnqueueDuplicates(job);
    if (job.parent != 0) OfferTasks(db_, job.parent, transition_);
    EndStudyIfComplete(db_, job.study);
  }

  void StopJob(int64_t id, State state, const std::string& error) {
    const JobRow job = ReadJob(db_, id);
    if (!job.IsUnfinished()) return;
    db_.Execute("UPDATE jobs SET state = ?, error = ?, finished = ? WHERE id = ?",
                kStateNames.Format(state), error, GetUnixTime(), id);
    AddStateEvent(db_, id, state, error);
    InvalidateClaims(db_, id);
    transition_.stopped_jobs.push_back(id);
    StopChildren(job);
    if (job.IsActive()) EnqueueDuplicates(job);
    if (state != State::kCancelled) {
      for (const int64_t next :
           db_.QueryColumn("SELECT job FROM job_inputs WHERE source = ?", id)) {
        StopJob(next, State::kSkipped, fmt::format("its input {} was not made", job.name));
      }
    }
    if (state == State::kFailed && job.parent != 0)
      StopJob(job.parent, state, job.name + ": " + error);
    if (state == State::kFailed) EndStudyIfComplete(db_, job.study);
  }

 private:
  void StartJob(const JobRow& job) {
    if (db_.QueryValue(R"sql(SELECT 1 FROM job_inputs JOIN jobs s ON s.id = source
                        WHERE job = ? AND +s.state != 'done')sql",
                       job.id)) {
      return;
    }
    if (const std::optional<int64_t> result = FindResultByKey(db_, job.key)) {
      return CompleteJob(job, *result, /*is_reused=*/*result != job.id);
    }
    // An identical job is active, and enqueues this one when it ends.
    if (db_.QueryValue("SELECT 1 FROM jobs WHERE key = ? AND state IN ('queued', 'running')",
                       job.key)) {
      return;
    }
    db_.Execute("UPDATE jobs SET state = 'queued' WHERE id = ?", job.id);
    OpenResult(db_, job.id, job.owner);
    // Children that a stop left unfinished.
    db_.Execute(R"sql(UPDATE jobs SET state = 'waiting', error = '', finished = NULL
                      WHERE parent = ? AND +state != 'done')sql",
                job.id);
    EnqueueJobs(db_.QueryColumn("SELECT id FROM jobs WHERE parent = ?", job.id));
    OfferTasks(db_, job.id, transition_);
  }

  void StopChildren(const JobRow& job) {
    for (const int64_t child : db_.QueryColumn("SELECT id FROM jobs WHERE parent = ?", job.id)) {
      StopJob(child, State::kCancelled, "");
    }
  }

  void EnqueueDuplicates(const JobRow& job) {
    EnqueueJobs(
        db_.QueryColumn("SELECT id FROM jobs WHERE key = ? AND state = 'waiting'", job.key));
  }

  Database& db_;
  Transition& transition_;
  std::deque<int64_t> pending_;
};

int64_t SealJobResult(Database& db, const JobRow& job, v1::Result& result) {
  result.set_id(job.id);
  v1::Provenance& provenance = *result.mutable_provenance();
  {
    Rows row = db.Query(R"sql(
        SELECT kind, spec, seed FROM jobs j JOIN job_specs ON job = j.id
        JOIN studies s ON s.id = study WHERE j.id = ?)sql",
                        job.id);
    row.FetchRow();
    provenance.set_kind(row.GetText(0));
    provenance.mutable_spec()->ParseFromString(row.GetText(1));
    provenance.set_seed(row.GetInteger(2));
  }
  provenance.clear_inputs();
  for (const auto& [name, id] : LoadInputs(db, job.id, /*includes_children=*/true)) {
    if (id != 0) (*provenance.mutable_inputs())[name] = id;
  }
  provenance.set_step(job.name);
  provenance.set_numerics_version(kNumericsVersion);
  provenance.set_key(job.key);
  provenance.set_owner(job.owner);
  provenance.set_created(GetUnixTime());
  return SealResult(db, result, job.study_name + "/" + job.name);
}

void OfferClaims(Database& db, int64_t job, std::vector<Claim> claims, Transition& transition) {
  Rows row = db.Query(
      "SELECT owner, priority, memory FROM jobs j JOIN studies s ON s.id = study WHERE j.id = ?",
      job);
  row.FetchRow();
  transition.ready.push_back({job, row.GetText(0), static_cast<int>(row.GetInteger(1)),
                              row.GetInteger(2), std::move(claims)});
}

void SetDeadline(Database& db, int64_t study) {
  db.Execute("UPDATE studies SET deadline = ? + time_limit WHERE id = ? AND time_limit > 0",
             GetUnixTime(), study);
}

}  // namespace

absl::StatusOr<std::optional<int64_t>> FindSubmission(Database& db, const NewStudy& study) {
  Rows earlier = db.Query("SELECT id, digest FROM studies WHERE owner = ? AND idempotency_key = ?",
                          study.owner, study.idempotency_key);
  if (!earlier.FetchRow()) return std::nullopt;
  if (earlier.GetText(1) == study.digest) return earlier.GetInteger(0);
  return MakeError(absl::StatusCode::kAlreadyExists,
                   "the idempotency key was used for another study, {}", earlier.GetInteger(0));
}

absl::StatusOr<int64_t> SubmitStudy(Database& db, const NewStudy& study, Transition& transition) {
  ONSET_ASSIGN_OR_RETURN(const std::optional<int64_t> earlier, FindSubmission(db, study));
  if (earlier) return *earlier;
  const int64_t id = AllocateId(db);
  db.Execute(R"sql(
      INSERT INTO studies (id, name, owner, state, priority, seed, time_limit, idempotency_key,
                           digest, created)
      VALUES (?, ?, ?, 'queued', ?, ?, ?, nullif(?, ''), ?, ?))sql",
             id, study.name, study.owner, study.priority, study.seed, study.time_limit,
             study.idempotency_key, study.digest, GetUnixTime());
  AddStudyEvent(db, id, State::kQueued, "");
  ONSET_RETURN_IF_ERROR(ChangeWithinQuota(
      db, study.owner, [&] { return AddJobs(db, id, 0, study.jobs, transition); }));
  return id;
}

absl::Status AddJobs(Database& db, int64_t study, int64_t parent, const std::vector<NewJob>& jobs,
                     Transition& transition) {
  std::vector<int64_t> ids;
  for (const NewJob& job : jobs) {
    const int64_t id = ids.emplace_back(AllocateId(db));
    if (db.Execute(R"sql(
            INSERT OR IGNORE INTO jobs (id, study, parent, name, kind, key, state, stream, memory,
                                        storage)
            VALUES (?, ?, nullif(?, 0), ?, ?, ?, 'waiting', ?, ?, ?))sql",
                   id, study, parent, job.name, job.kind, job.key, job.stream, job.memory,
                   job.storage) == 0) {
      return MakeInvalidArgumentError("two steps are called {}", job.name);
    }
    db.Execute("INSERT INTO job_specs VALUES (?, ?, NULL)", id, Blob{job.spec.SerializeAsString()});
    for (const auto& [name, index] : job.job_inputs) {
      db.Execute("INSERT INTO job_inputs VALUES (?, ?, ?, NULL)", id, name, ids[index]);
    }
    for (const auto& [name, result] : job.stored_inputs) {
      if (db.Execute(R"sql(INSERT INTO job_inputs SELECT ?, ?, NULL, id FROM results
                           WHERE id = ? AND state = 'whole')sql",
                     id, name, result) == 0) {
        return MakeError(absl::StatusCode::kNotFound, "result {} has just been deleted", result);
      }
    }
    if (job.result && !FindResultByKey(db, job.key)) {
      const JobRow row = ReadJob(db, id);
      OpenResult(db, id, row.owner);
      v1::Result result = *job.result;
      SealJobResult(db, row, result);
    }
    // An upload is known by the first of its owner's steps that stands for it.
    db.Execute(R"sql(
        UPDATE results SET origin = (SELECT name FROM studies WHERE id = ?1) || '/' || ?2
        WHERE key = ?3 AND origin = '' AND owner = (SELECT owner FROM studies WHERE id = ?1))sql",
               study, job.name, job.key);
  }
  Cascade cascade(db, transition);
  cascade.EnqueueJobs(ids);
  cascade.Run();
  return absl::OkStatus();
}

void StopStudy(Database& db, int64_t study, State state, const std::string& reason,
               Transition& transition) {
  Cascade cascade(db, transition);
  for (const int64_t job : db.QueryColumn("SELECT id FROM jobs WHERE study = ?", study)) {
    cascade.StopJob(job, State::kCancelled, "");
  }
  EndStudy(db, study, state, reason);
  cascade.Run();
}

absl::Status RetryStudy(Database& db, int64_t study, Transition& transition) {
  const std::string name =
      db.QueryValue<std::string>("SELECT state FROM studies WHERE id = ?", study)
          .value_or("deleted");
  if (const auto state = kStateNames.Parse(name);
      state != State::kFailed && state != State::kCancelled) {
    return MakeFailedPreconditionError(
        "study {} is {}; only a failed or cancelled one can be retried", study, name);
  }
  if (db.QueryValue(R"sql(
          SELECT 1 FROM jobs j LEFT JOIN job_inputs i ON job = j.id
          WHERE study = ? AND (+j.state = 'deleted' OR (i.result IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM results r WHERE r.id = i.result AND r.state = 'whole'))))sql",
                    study)) {
    return MakeFailedPreconditionError(
        "a result that study {} needs was deleted; submit the study again", study);
  }
  db.Execute("UPDATE studies SET state = 'queued', error = '', finished = NULL WHERE id = ?",
             study);
  db.Execute("UPDATE tasks SET losses = 0 WHERE job IN (SELECT id FROM jobs WHERE study = ?)",
             study);
  db.Execute(R"sql(UPDATE jobs SET state = 'waiting', error = '', finished = NULL
                   WHERE study = ? AND +parent IS NULL AND +state != 'done')sql",
             study);
  AddStudyEvent(db, study, State::kQueued, "retry");
  Cascade cascade(db, transition);
  cascade.EnqueueJobs(db.QueryColumn("SELECT id FROM jobs WHERE study = ? ORDER BY id", study));
  cascade.Run();
  EndStudyIfComplete(db, study);
  return absl::OkStatus();
}

std::vector<int64_t> ListOverdueStudies(Database& db) {
  return db.QueryColumn("SELECT id FROM studies WHERE deadline < ?", GetUnixTime());
}

bool IsDraining(Database& db) { return *db.QueryValue("SELECT draining FROM settings") != 0; }

void SetDraining(Database& db, bool is_draining) {
  db.Execute("UPDATE settings SET draining = ?", is_draining);
}

void RecoverJobs(Database& db, Transition& transition) {
  for (const int64_t job :
       db.QueryColumn("SELECT id FROM jobs WHERE state IN ('queued', 'running') ORDER BY id")) {
    InvalidateClaims(db, job);
    OfferTasks(db, job, transition);
  }
  // Incomplete uploads.
  db.Execute(R"sql(UPDATE results SET state = 'removed'
                   WHERE state = 'open' AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = results.id))sql");
}

std::map<std::string, int64_t> LoadInputs(Database& db, int64_t job, bool includes_children) {
  std::map<std::string, int64_t> inputs;
  for (Rows rows = db.Query(R"sql(
           SELECT i.name, coalesce(i.result, s.result) FROM job_inputs i
           LEFT JOIN jobs s ON s.id = source WHERE job = ?1
           UNION ALL
           SELECT substr(c.name, length(p.name) + 2), c.result FROM jobs c JOIN jobs p ON p.id = ?1
           WHERE ?2 AND c.parent = ?1)sql",
                            job, includes_children);
       rows.FetchRow();) {
    inputs[rows.GetText(0)] = rows.GetInteger(1);
  }
  return inputs;
}

void OfferTasks(Database& db, int64_t job, Transition& transition) {
  if (db.QueryValue("SELECT 1 FROM jobs WHERE parent = ? AND +state != 'done'", job)) return;
  std::vector<Claim> claims;
  for (Rows rows = db.Query("SELECT id, fence FROM tasks WHERE job = ? AND done = 0", job);
       rows.FetchRow();) {
    claims.push_back({rows.GetInteger(0), rows.GetInteger(1)});
  }
  if (claims.empty()) {
    db.Execute("INSERT INTO tasks (job, lead) VALUES (?, 1)", job);
    claims.push_back({db.last_row_id(), 0});
  }
  OfferClaims(db, job, std::move(claims), transition);
}

void OfferTask(Database& db, int64_t job, Claim claim, Transition& transition) {
  OfferClaims(db, job, {claim}, transition);
}

void MarkStarted(Database& db, int64_t job) {
  if (db.Execute(R"sql(UPDATE jobs SET state = 'running', started = coalesce(started, ?)
                       WHERE id = ? AND state = 'queued')sql",
                 GetUnixTime(), job) == 0) {
    return;
  }
  AddStateEvent(db, job, State::kRunning, "");
  const int64_t study = ReadJob(db, job).study;
  if (db.Execute("UPDATE studies SET state = 'running' WHERE id = ? AND state = 'queued'", study)) {
    SetDeadline(db, study);
  }
}

void FinishJob(Database& db, int64_t job, v1::Result& result, Transition& transition) {
  const JobRow row = ReadJob(db, job);
  Cascade cascade(db, transition);
  cascade.CompleteJob(row, SealJobResult(db, row, result), /*is_reused=*/false);
  cascade.Run();
}

void FailJob(Database& db, int64_t job, const std::string& error, Transition& transition) {
  Cascade cascade(db, transition);
  cascade.StopJob(job, State::kFailed, error);
  cascade.Run();
}

void AddJobEvent(Database& db, int64_t job, EventKind kind, const std::string& text) {
  InsertJobEvent(db, job, kEventKindNames.Format(kind), text);
}

}  // namespace onset::storage
