// Standard errors and identifiability of an estimate.
#pragma once

#include <vector>

#include "base/random.h"
#include "workers/numerics/inverse/gauss_newton.h"

namespace onset::inverse {

// Of the data minus the fitted fields, in units of each variable's standard deviation.
struct ResidualSummary {
  // The root mean square.
  double total = 0;
  // The part that is correlated between neighbouring pixels, which white noise does not explain.
  double structured = 0;
  // `structured` combined with the equation residual.
  double unexplained = 0;
  // The noise variance for the standard errors, in the units of the cost. It is multiplied by the
  // residual's correlation area in pixels.
  double variance = 0;
};
ResidualSummary SummarizeResiduals(const Problem& problem, const Estimate& estimate);

struct Uncertainty {
  // Infinite for an unknown that is not identifiable.
  Vector standard_errors;
  Matrix correlations;
  // Directions along which the cost is nearly constant. Entry j is the relative change of unknown
  // j: the exponent of a free factor that multiplies it.
  std::vector<Vector> undetermined;
};

// The response of a fit to noise added to its own field.
struct NoiseResponse {
  // The spurious part of ReducedModel::information that comes from fitted noise, or empty.
  Matrix information;
  // The field fits much more noise than its free edge explains: at these parameters the equations
  // are linearly dependent, and hold for almost any pattern.
  bool is_degenerate = false;
};
NoiseResponse ComputeNoiseResponse(const Problem& problem, const Estimate& estimate, Random random);

// `estimate` must have a finite cost from RefineEstimate.
Uncertainty ComputeUncertainty(const Estimate& estimate, const ResidualSummary& residual,
                               const NoiseResponse& noise = {});

}  // namespace onset::inverse
