// The scans of a `bifurcations` step over a learned model.
#pragma once

#include "absl/status/status.h"
#include "workers/jobs/bifurcations/plan.h"
#include "workers/jobs/job.h"

namespace onset {

// Stores the statistics of the training runs for ScanModel, and adds the notes common to all scans
// to `result`. Fails if a varied parameter is constant in the runs.
absl::Status PrepareModelScans(const v1::BifurcationsSpec& spec, const ScanPlan& plan, Task& task,
                               v1::Result& result);

absl::Status ScanModel(const v1::BifurcationsSpec& spec, const ScanPlan& plan, int scan, Task& task,
                       v1::Result& result);

}  // namespace onset
