// Selection of the training method by forecast errors on validation runs.
#pragma once

#include <string>
#include <vector>

#include "workers/numerics/learning/trajectories.h"

namespace onset::learning {

// The order breaks ties, and is the order of the methods in a mixed ensemble.
enum class Method { kCollocation, kShooting, kPolynomial, kLatent };

// One method's errors on the validation runs of all folds.
struct Trial {
  // The geometric mean of error + 0.003 over both error lists. Infinite if the trial failed.
  double ComputeScore() const;
  // True if the score is < 0.015 + 2 * noise, and 80% of `interval_errors` are < 0.05 + 3 * noise.
  bool IsAccurate() const;

  Method method = Method::kPolynomial;
  // The error message of a failed fold, or empty.
  std::string failure;
  // The features' noise, in their standard deviations.
  double noise = 0;
  // For kLatent, the state dimension and the mean of ComputeLatentTrialLoss over the folds.
  int dimension = 0;
  double negative_log_likelihood = 0;
  // One of each for every validation run.
  Vector run_errors, interval_errors;
};

// The negative log likelihood per frame of a latent fit whose final loss is `loss`. An overdamped
// fit, one of dimension > 1 without an oscillatory mode, is penalized: its single equilibrium and a
// free offset for each run could mask a bistable switch.
double ComputeLatentTrialLoss(double loss, bool is_overdamped);

// Sorts `trials` by score, and keeps only the latent trial of least penalized negative log
// likelihood. That trial comes first if its dimension exceeds `independent_count`, the number of
// independent features, since the features then do not determine their own future.
std::vector<Trial> RankTrials(std::vector<Trial> trials, int independent_count);

struct TrainingSetSize {
  size_t training_count = 0;
  size_t held_out_count = 0;
  // The number of independent features.
  int independent_count = 0;
};

// The `candidates` to try after the trials in `ranked`: fast methods first, and a slower one only
// if those are inaccurate. Empty when no more trials are needed.
std::vector<Method> ChooseMethodsToTry(std::vector<Method> candidates,
                                       const std::vector<Trial>& ranked,
                                       const TrainingSetSize& size);

// The methods of the ensemble: those within 5% of the best score, so that the ensemble's variance
// includes the choice among them. Networks precede the polynomial, whose bias noise can hide. A
// latent model has a different state, so it is never mixed with others. It is chosen if it is
// within a factor of 2 of the best, since only it models the instrument.
std::vector<Method> ChooseMethods(const std::vector<Trial>& ranked);

}  // namespace onset::learning
