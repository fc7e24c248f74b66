// The uncertainty of fitted equations.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "base/random.h"
#include "workers/numerics/learning/sindy/regression.h"

namespace onset::sindy {

// Equations are unreliable if a value of ComputeRelativeResiduals exceeds this.
inline constexpr double kMaxRelativeResidual = 0.1;

// Five fits, each to a random half of `domains`. They vary as fits to repeated experiments would.
absl::StatusOr<std::vector<Equations>> FitEnsemble(std::vector<Domain> domains,
                                                   const FitOptions& options, Random random);

}  // namespace onset::sindy
