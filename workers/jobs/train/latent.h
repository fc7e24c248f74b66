// The tasks of a `train` step that fit a latent model.
#pragma once

#include "absl/status/status.h"
#include "onset/v1/train_task.pb.h"
#include "workers/jobs/job.h"
#include "workers/jobs/train/runs.h"

namespace onset {

// Fits the model that `outcome.payload()` specifies, and records its errors in `outcome`. A member
// also writes its weights.
absl::Status RunLatentTask(const SplitRuns& runs, Task& task, v1::TrainOutcome& outcome);

}  // namespace onset
