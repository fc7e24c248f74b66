// Branches of periodic orbits in one parameter, with their folds, period doublings and tori.
#pragma once

#include <vector>

#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

struct CycleOptions {
  // The number of successive period doublings to follow.
  int max_doublings = 2;
  // The interpolation error of an orbit, relative to its size. The errors of the period and of
  // bifurcation points scale as accuracy^(8/5).
  double accuracy = 2e-5;
  // A branch ends with kStepLimit when the total interval count of its orbits reaches this.
  double interval_budget = std::numeric_limits<double>::infinity();
};

// Adds to `diagram` the branches of orbits that emerge from `hopf_points`, which index it.
void FollowCycles(const ContinuationProblem& problem, const std::vector<SolutionIndex>& hopf_points,
                  const CycleOptions& options, Diagram& diagram);

}  // namespace onset::continuation
