// Maximises the posterior density of a latent model's coefficients and of each run's effects.
#pragma once

#include <vector>

#include "workers/numerics/learning/latent/filter.h"
#include "workers/numerics/learning/latent/model.h"

namespace onset::learning {

// One entry of LatentModel::coefficients that is estimated, with its Gaussian prior.
struct FreeCoefficient {
  int row = 0;
  int column = 0;
  double prior_mean = 0;
  double prior_deviation = 1;
};

// Damped Fisher scoring. The runs' effects are eliminated by a Schur complement, so an iteration
// is linear in the number of runs.
class LatentOptimizer {
 public:
  // Until SetFreeCoefficients, only the effects are fitted. `recordings` are in order of their
  // parameters, and must outlive this object.
  LatentOptimizer(LatentModel model, const std::vector<Recording>& recordings);

  void SetFreeCoefficients(std::vector<FreeCoefficient> free_coefficients) {
    free_coefficients_ = std::move(free_coefficients);
  }

  // Takes one step, and returns the decrease of the objective: 0 if no step lowers it.
  double Iterate();

  // Sets the effects' standard deviations to their marginal-likelihood estimates (MacKay, 1992),
  // within [minima, maxima]. Call it after Iterate.
  void UpdateEffectDeviations(const Vector& minima, const Vector& maxima);

  // The weighted negative log posterior density, up to a constant.
  double ComputeObjective() const { return ComputeObjective(estimate_); }

  // The state from which an optimizer with the same constructor arguments resumes exactly.
  Vector Serialize() const;
  // Returns false, and changes nothing, if `values` has the wrong size.
  bool Restore(const Vector& values);

  const LatentModel& model() const { return estimate_.model; }
  // (run, effect).
  const Matrix& effects() const { return estimate_.effects; }

 private:
  struct Estimate {
    LatentModel model;
    Matrix effects;
    // The weighted negative log likelihood of all the recordings.
    double data_cost = 0;
  };
  struct NormalEquations;

  void UpdateDataCost(Estimate& estimate) const;
  double ComputeObjective(const Estimate& estimate) const;
  double ComputeMeanSquare(int effect) const;
  NormalEquations BuildNormalEquations() const;
  Estimate TakeStep(const NormalEquations& equations, double damping) const;

  const std::vector<Recording>& recordings_;
  std::vector<FreeCoefficient> free_coefficients_;
  Estimate estimate_;
  double damping_ = 1e-2;
  // For each effect, the mean fraction of its prior variance that a run's data remove.
  Vector determined_fractions_;
};

}  // namespace onset::learning
