// Principal component analysis.
#pragma once

#include <span>

#include "workers/numerics/linalg/matrix.h"

namespace onset {

struct PrincipalComponents {
  // The coordinates of `sample` along the axes.
  Vector ProjectSample(std::span<const double> sample) const;

  // (variable)
  Vector centre;
  // (component, variable): unit rows by descending variance, each with its largest entry positive.
  // Rows beyond the rank of the samples are zero.
  Matrix axes;
  // (component): fractions of the total variance.
  Vector explained;
};

// `samples` is (sample, variable), with at least one sample and `count` variables.
PrincipalComponents FitPrincipalComponents(Matrix samples, int count);

}  // namespace onset
