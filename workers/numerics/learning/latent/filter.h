// The extended Kalman filter of a latent model, for many variants of its coefficients at once.
#pragma once

#include <vector>

#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {

// One run's signal, in the normalised units of a LatentModel.
struct Recording {
  // Relative to the run's first frame.
  Vector times;
  // NaN at a bad frame, but not at the first.
  Vector values;
  // The regression of `values` on `times`, without the first quarter.
  statistics::Line trend;
  // The median of the values, less the model's reference level.
  double level_excess = 0;
  // Bounds each entry of x, so that the filter recovers where the polynomial is unstable.
  double max_state = 1;
  // For each frame, loose bounds on the signal's derivative, from the neighbouring frames. They
  // limit the filter's error after a spike.
  Vector min_derivatives, max_derivatives;
  // For each frame: whether the filter is reinitialised from the data, as it always is at frame 0,
  // and whether the frame is part of the likelihood.
  std::vector<bool> restarts, is_scored;
  // The time at which the gain's polynomial has the argument 1.
  double duration = 1;
  Vector parameters;
  double weight = 1;
};

struct FilterOutput {
  // (frame, variant): the observation less its prediction, and the variance of that.
  Matrix innovations, variances;
  // (frame, dimension): the first variant's estimate of x, given the frames up to that one.
  Matrix states;
};

// `variants` is (variant, CoefficientIndex). Each SIMD lane filters one variant.
FilterOutput RunFilters(int dimension, int degree, const Recording& recording,
                        const Matrix& variants);

}  // namespace onset::learning
