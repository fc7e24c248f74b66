// The Levenberg-Marquardt iteration and its damping schedule. The caller solves the damped normal
// equations, so that it can exploit their structure.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>

#include "workers/numerics/solvers/summary.h"

namespace onset::solvers {

struct LevenbergMarquardtOptions {
  int max_iterations = 50;
  // After an accepted step, damping = max(damping * decrease_factor, min_damping).
  double decrease_factor = 0.1;
  double min_damping = 0;
  // After a rejected step, damping = min(damping * increase_factor, max_damping).
  double increase_factor = 10;
  double max_damping = INFINITY;
  // kNoDescent if damping >= termination_damping, or after max_rejections in one iteration.
  double termination_damping = 1e8;
  int max_rejections = INT_MAX;
};

// kConverged is an accepted step that meets the caller's stopping rule.
enum class StepResult { kRejected, kAccepted, kConverged };

// Each iteration calls `linearize()`, then `try_step(linearization, damping)`, which returns a
// StepResult, until a step is accepted. `damping` is updated, so that a later call can resume.
template <typename Linearize, typename TryStep>
Summary MinimizeByLevenbergMarquardt(const LevenbergMarquardtOptions& options, Linearize linearize,
                                     TryStep try_step, double& damping) {
  for (int iteration = 0; iteration < options.max_iterations; ++iteration) {
    const auto linearization = linearize();
    StepResult result = StepResult::kRejected;
    for (int rejection_count = 0; result == StepResult::kRejected; ++rejection_count) {
      if (damping >= options.termination_damping || rejection_count == options.max_rejections) {
        return {TerminationReason::kNoDescent, iteration};
      }
      result = try_step(linearization, damping);
      damping = result == StepResult::kRejected
                    ? std::min(damping * options.increase_factor, options.max_damping)
                    : std::max(damping * options.decrease_factor, options.min_damping);
    }
    if (result == StepResult::kConverged) return {TerminationReason::kConverged, iteration + 1};
  }
  return {TerminationReason::kMaxIterations, options.max_iterations};
}

}  // namespace onset::solvers
