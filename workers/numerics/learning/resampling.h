// Resampling of runs: validation folds and bootstrap weights.
#pragma once

#include <vector>

#include "base/random.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset::learning {

// Run indices.
using RunList = std::vector<int>;

struct Split {
  RunList training, scored;
};

// The maximum number of runs that one fit is scored on.
inline constexpr int kMaxScoredRuns = 64;

// Splits `runs` into training and validation runs, in one fold, or in up to three if there are few
// runs. `parameters[i]` belongs to `runs[i]`. With at least 8 distinct parameter vectors,
// replicates stay together, so that validation tests interpolation. A single run is in both lists.
std::vector<Split> MakeValidationFolds(const RunList& runs, const std::vector<Vector>& parameters,
                                       Random random);

// Rubin's Bayesian bootstrap: each weight is exponentially distributed, plus 0.001. Fits then vary
// as between repeated experiments, and none omits a run.
void AssignBootstrapWeights(Trajectories& runs, Random random);

}  // namespace onset::learning
