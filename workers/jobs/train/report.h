// The result of a train step.
#pragma once

#include "absl/status/statusor.h"
#include "onset/v1/train_task.pb.h"
#include "workers/jobs/job.h"
#include "workers/jobs/train/runs.h"

namespace onset {

// `state` has the outcomes of all the job's tasks. Writes the arrays "ends" and "hidden".
absl::StatusOr<v1::Result> MakeModelResult(const TrainRuns& runs, const v1::TrainState& state,
                                           Task& task);

}  // namespace onset
