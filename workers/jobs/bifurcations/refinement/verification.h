// Translates between verification sweeps and their stored state, steps and results.
#pragma once

#include <vector>

#include "onset/v1/refine_task.pb.h"
#include "workers/jobs/bifurcations/refinement/scan_lines.h"
#include "workers/jobs/bifurcations/refinement/steps.h"
#include "workers/numerics/validation/refinement/sweep.h"

namespace onset {

using Sweeps = std::vector<refinement::VerificationSweep>;

Sweeps LoadSweeps(const v1::RefineState& state);
void SaveSweeps(const Sweeps& sweeps, v1::RefineState& state);

// Adds the steps of the next pass to `next_stage`, and its counts to `state`. Adds none if
// verification is complete. `run_budget` is for all passes together.
void StartPass(const ScanLines& lines, const ModelOrigin& origin, int64_t run_budget,
               Sweeps& sweeps, v1::RefineState& state, StagePlan& next_stage);

// Advances each active sweep by the features of pass `pass_number`, which counts from 1.
absl::Status ReadPass(const ScanLines& lines, int pass_number, Task& task, Sweeps& sweeps);

}  // namespace onset
