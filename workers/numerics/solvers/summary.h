#pragma once

namespace onset::solvers {

// For every reason, the solver leaves its variables at the last accepted step.
enum class TerminationReason {
  kConverged,
  kMaxIterations,
  kNoDescent,  // no trial step lowered the cost, or lowered it enough to continue
  kNotFinite,  // the cost or its derivatives are NaN or infinite
  kCancelled,  // the progress callback returned false
};

struct Summary {
  TerminationReason reason = TerminationReason::kMaxIterations;
  int iteration_count = 0;
};

}  // namespace onset::solvers
