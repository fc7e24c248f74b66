#pragma once

#include <cstdint>
#include <vector>

#include "workers/results/simulation_recipe.h"

namespace onset {

struct ChosenRuns {
  // The parameters that the step sets, in the system's order, and the requested frame counts.
  v1::Runs runs;
  // For restarts, each run's source.
  std::vector<int64_t> sources;
};

// The runs of the recipe's `parameters`, `samples` and `where`, or else those `listed`. A restart
// takes the parameters that it does not set from its run of `source`.
absl::StatusOr<ChosenRuns> ChooseRuns(
    const Simulation& simulation, const google::protobuf::RepeatedPtrField<v1::ListedRun>& listed,
    const v1::Runs& source, Random random);

}  // namespace onset
