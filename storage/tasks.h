// Task updates from workers. A write with a stale claim has no effect, so a late result cannot
// overwrite or duplicate another.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/task.pb.h"
#include "storage/jobs.h"

namespace onset::storage {

// NotFoundError if the claim is stale.
absl::StatusOr<v1::Assignment> LoadAssignment(Database& db, Claim claim);

// The scope in which a job's child steps are planned.
struct ParentJob {
  std::string name;
  std::string owner;
  uint64_t seed = 0;
  std::map<std::string, int64_t> inputs;
};
absl::StatusOr<ParentJob> LoadParentJob(Database& db, int64_t job);

// Stores the log lines, chunks, checkpoint and outcome of `report`. `steps` are the validated steps
// of its stage plan. A result gets its id and provenance in place, since it may be large.
absl::Status ApplyReport(Database& db, Claim claim, v1::Report& report,
                         const std::vector<NewJob>& steps, Transition& transition);

// Invalidates `claim` and queues the task again. If `max_attempts` > 0 this counts as an attempt,
// and the job fails at `max_attempts`.
void ReleaseTask(Database& db, Claim claim, const std::string& reason, int max_attempts,
                 Transition& transition);

void FailTask(Database& db, Claim claim, const std::string& error, Transition& transition);

}  // namespace onset::storage
