// Branches of equilibria in one parameter, with their folds, Hopf, Turing and branch points.
#pragma once

#include <vector>

#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

inline constexpr int kMaxBranches = 100;

// Follows the branch through each of `seeds`, which are equilibria z of `problem`, and every branch
// that crosses one of those. Each branch is followed once.
Diagram FollowEquilibria(const ContinuationProblem& problem, const std::vector<Vector>& seeds);

}  // namespace onset::continuation
