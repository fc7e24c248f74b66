// Adam (Kingma and Ba, 2015), in single precision.
#pragma once

#include <cmath>
#include <span>

#include "workers/numerics/solvers/summary.h"

namespace onset::solvers {

struct AdamOptions {
  float learning_rate = 1e-3F;
  // A longer gradient is scaled to this norm.
  float max_gradient_norm = INFINITY;
};

// One iteration, since the caller draws each batch; `step` counts from 1. The spans have equal
// sizes. If `gradient` is not finite, it changes nothing and reports kNotFinite.
Summary TakeAdamStep(const AdamOptions& options, int step, std::span<const float> gradient,
                     std::span<float> mean, std::span<float> mean_square, std::span<float> weights);

}  // namespace onset::solvers
