// Limited-memory BFGS (Liu and Nocedal, 1989), with a backtracking line search.
#pragma once

#include <functional>

#include "base/progress.h"
#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/solvers/summary.h"

namespace onset::solvers {

struct LbfgsOptions {
  int max_iterations = 100;
  // The number of secant pairs that approximate the Hessian.
  int history_size = 40;
  // The length of a step with an empty history. If 0, it is cost / |gradient| (Polyak's step).
  double initial_step_length = 0.01;
  // After a failed line search, clear the history and continue instead of terminating.
  bool restart_on_failure = true;
  Progress progress = IgnoreProgress;
};

struct LbfgsSummary : Summary {
  double cost = 0;
};

// Returns the cost at `point`, which may be NaN or infinite, and sets `gradient`.
using Objective = std::function<double(const Vector& point, Vector& gradient)>;

// Updates `point` in place. It reports kConverged only if the gradient is exactly zero.
LbfgsSummary MinimizeByLbfgs(const LbfgsOptions& options, const Objective& objective,
                             Vector& point);

}  // namespace onset::solvers
