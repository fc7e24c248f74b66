// The `train` step with method "sindy". It learns from a dataset's fields, in one task, and its
// result is a system of equations.
#pragma once

#include "onset/v1/train.pb.h"
#include "workers/jobs/job.h"

namespace onset {

absl::StatusOr<JobMetadata> ValidateSindySpec(const v1::TrainSpec& spec, const Inputs& inputs);
absl::StatusOr<StagePlan> RunSindy(const v1::TrainSpec& spec, Task& task);

}  // namespace onset
