// The statistics of a model's training runs, measured once for all the scans of a search.
#pragma once

#include <vector>

#include "workers/jobs/job.h"
#include "workers/numerics/validation/changes.h"
#include "workers/results/model/model.h"

namespace onset {

// The frames from which an ObservedRun was measured.
struct RunOrigin {
  // An index into Model::runs.
  int64_t run = 0;
  int64_t first_frame = 0;
  int64_t frame_count = 0;
};

struct MeasuredRuns {
  validation::FeatureRoles roles;
  // One entry each per training run, or per window of a run with a ramp.
  std::vector<validation::ObservedRun> runs;
  std::vector<RunOrigin> origins;
};

// With `is_along_time`, every run is split into windows, whose only parameter is their midpoint
// time and whose variables are the features.
absl::StatusOr<MeasuredRuns> MeasureRuns(const Model& model, bool is_along_time, Task& task);

// These use a scratch array of the job.
absl::Status SaveMeasuredRuns(const MeasuredRuns& measured, Task& task);
absl::StatusOr<MeasuredRuns> LoadMeasuredRuns(const Model& model, bool is_along_time, Task& task);

}  // namespace onset
