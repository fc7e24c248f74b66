// State transitions of studies and jobs. Each function runs inside a Store::Operation.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "storage/states.h"
#include "storage/store.h"

namespace onset::storage {

// Authorizes writes to `task`. `fence` is incremented each time the task's lease is revoked.
struct Claim {
  int64_t task = 0;
  int64_t fence = 0;
};

struct ReadyTasks {
  int64_t job = 0;
  std::string owner;
  int priority = 0;
  int64_t memory = 0;
  std::vector<Claim> claims;
};

// The effects that the scheduler applies after a write has committed.
struct Transition {
  std::vector<int64_t> stopped_jobs;
  std::vector<ReadyTasks> ready;
};

// A validated step.
struct NewJob {
  std::string name;
  std::string kind;
  google::protobuf::Any spec;
  std::string key;
  uint64_t stream = 0;
  int64_t memory = 0;
  int64_t storage = 0;
  // Inputs by name: indices of earlier jobs in the same list, and ids of stored results.
  std::map<std::string, size_t> job_inputs;
  std::map<std::string, int64_t> stored_inputs;
  // Set if the job needs no task.
  std::optional<v1::Result> result;
};

struct NewStudy {
  std::string name;
  std::string owner;
  int priority = 0;
  uint64_t seed = 0;
  double time_limit = 0;
  std::string idempotency_key;
  // Distinguishes a repeated submission from another study with the same idempotency key.
  std::string digest;
  std::vector<NewJob> jobs;
};

// The id of the study with the idempotency key of `study`, if any. `study.jobs` is not read.
absl::StatusOr<std::optional<int64_t>> FindSubmission(Database& db, const NewStudy& study);
// Reserves the jobs' storage in the owner's quota, and returns the study's id.
absl::StatusOr<int64_t> SubmitStudy(Database& db, const NewStudy& study, Transition& transition);
// Ends an unfinished study in `state`, kCancelled or kFailed. Finished tasks are kept for a retry.
void StopStudy(Database& db, int64_t study, State state, const std::string& reason,
               Transition& transition);
absl::Status RetryStudy(Database& db, int64_t study, Transition& transition);
std::vector<int64_t> ListOverdueStudies(Database& db);

// While the store is draining, no task starts.
bool IsDraining(Database& db);
void SetDraining(Database& db, bool is_draining);

// After a restart: invalidates every claim, and queues every unfinished task again.
void RecoverJobs(Database& db, Transition& transition);

absl::Status AddJobs(Database& db, int64_t study, int64_t parent, const std::vector<NewJob>& jobs,
                     Transition& transition);
// Result ids by input name. `includes_children` adds the results of the job's child jobs.
std::map<std::string, int64_t> LoadInputs(Database& db, int64_t job, bool includes_children);
// Queues the job's unfinished tasks, or a planning task if its stage is complete.
void OfferTasks(Database& db, int64_t job, Transition& transition);
void OfferTask(Database& db, int64_t job, Claim claim, Transition& transition);
void MarkStarted(Database& db, int64_t job);
void FinishJob(Database& db, int64_t job, v1::Result& result, Transition& transition);
void FailJob(Database& db, int64_t job, const std::string& error, Transition& transition);
void AddJobEvent(Database& db, int64_t job, EventKind kind, const std::string& text);

}  // namespace onset::storage
