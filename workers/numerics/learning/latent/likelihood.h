// The likelihood of one recording under a latent model, with Student-t innovations.
#pragma once

#include <span>

#include "workers/numerics/learning/latent/filter.h"
#include "workers/numerics/learning/latent/model.h"

namespace onset::learning {

// The model's coefficients for one run: (CoefficientIndex).
Vector ComputeRunCoefficients(const LatentModel& model, const Recording& recording,
                              std::span<const double> effects);

// In normalised units, up to a constant for each frame.
double ComputeNegativeLogLikelihood(const LatentModel& model, const Recording& recording,
                                    const Vector& run_coefficients);

int CountLikelihoodTerms(const Recording& recording);

struct LikelihoodDerivatives {
  // With respect to the run's coefficients. `information` is the Fisher information.
  Vector gradient;
  Matrix information;
};

LikelihoodDerivatives DifferentiateLikelihood(const LatentModel& model, const Recording& recording,
                                              const Vector& run_coefficients);

}  // namespace onset::learning
