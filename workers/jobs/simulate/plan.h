// The recipe, runs and cost estimates of a `simulate` step.
#pragma once

#include <cstdint>

#include "workers/jobs/job.h"
#include "workers/jobs/simulate/sweep.h"

namespace onset {

struct SimulationPlan {
  Simulation simulation;
  ChosenRuns chosen;
  // The estimated number of evaluations of one species at one pixel.
  double work_per_run = 0;
  // As in JobMetadata.
  int64_t memory_bytes = 0;
  int64_t storage_bytes = 0;
};

absl::StatusOr<SimulationPlan> PlanSimulation(const v1::SimulateSpec& spec, const Inputs& inputs,
                                              Random random);

}  // namespace onset
