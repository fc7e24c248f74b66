// The complete bifurcation diagram of known equations.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/continuation/cycles.h"
#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

struct ExactOptions {
  // A state near an equilibrium, or empty; and the value of the first varied parameter at which it
  // is tried first.
  Vector initial_state;
  double initial_parameter = kAbsent;
  // Also search for equilibria that are not connected to `initial_state`.
  bool find_disconnected = true;
  bool follow_cycles = true;
  CycleOptions cycles;
};

struct ExactSummary {
  Diagram diagram;
  // The equations were detected as rate laws, and equilibria with negative entries were omitted.
  bool has_ignored_negative = false;
};

// With one axis: the branches of equilibria and of periodic orbits. With two: the curves of folds,
// Hopf and Turing points, and the scans along the first axis that seeded them.
//
// Ignores `problem.centre` and `problem.magnitudes`. The bounds may be empty or infinite.
absl::StatusOr<ExactSummary> SearchEquations(const ContinuationProblem& problem,
                                             const ExactOptions& options = {});

struct Equilibria {
  std::vector<Vector> states;
  bool has_ignored_negative = false;
};

// The equilibria that SearchEquations would accept, in ascending order. `problem` has no axes.
absl::StatusOr<Equilibria> SearchEquilibria(const ContinuationProblem& problem,
                                            const ExactOptions& options = {});

}  // namespace onset::continuation
