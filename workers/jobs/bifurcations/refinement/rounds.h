// The `refine` key of a bifurcations step, implemented by submitting further steps.
#pragma once

#include "workers/jobs/bifurcations/plan.h"
#include "workers/jobs/job.h"

namespace onset {

bool IsRefinementEnabled(const v1::BifurcationsSpec& spec);

absl::Status CheckRefinement(const v1::BifurcationsSpec& spec, bool is_learned);

// The final stage returns the result of the last search, with its points revised.
absl::StatusOr<StagePlan> PlanRefinementStage(const v1::BifurcationsSpec& spec,
                                              const ScanPlan& plan, const StageResults& stage,
                                              Task& task);

}  // namespace onset
