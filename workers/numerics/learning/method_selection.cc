#include "workers/numerics/learning/method_selection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace onset::learning {

double Trial::ComputeScore() const {
  constexpr double kErrorFloor = 0.003;
  if (!failure.empty()) return std::numeric_limits<double>::infinity();
  double sum = 0;
  for (size_t i = 0; i < run_errors.size(); ++i) {
    sum += std::log(run_errors[i] + kErrorFloor) + std::log(interval_errors[i] + kErrorFloor);
  }
  return std::exp(sum / (2 * static_cast<double>(run_errors.size())));
}

bool Trial::IsAccurate() const {
  const auto accurate_count = std::ranges::count_if(
      interval_errors, [&](double error) { return error < 0.05 + 3 * noise; });
  // Short intervals are easy to forecast near an equilibrium, so the score counts too.
  return ComputeScore() < 0.015 + 2 * noise &&
         accurate_count >= 0.8 * static_cast<double>(interval_errors.size());
}

double ComputeLatentTrialLoss(double loss, bool is_overdamped) {
  constexpr double kOverdampedPenalty = 1;
  return std::log(loss) + (is_overdamped ? kOverdampedPenalty : 0);
}

std::vector<Trial> RankTrials(std::vector<Trial> trials, int independent_count) {
  // The gain in log likelihood per frame that each additional dimension requires.
  constexpr double kDimensionPenalty = 0.05;
  const auto compute_cost = [](const Trial& trial) {
    return std::tuple(trial.dimension == 0, !trial.failure.empty(),
                      trial.negative_log_likelihood + kDimensionPenalty * trial.dimension);
  };
  const int dimension = trials.empty() ? 0 : std::ranges::min(trials, {}, compute_cost).dimension;
  std::erase_if(trials, [&](const Trial& trial) {
    return trial.dimension != 0 && trial.dimension != dimension;
  });
  std::ranges::sort(trials, {}, [&](const Trial& trial) {
    const bool has_hidden_state = trial.failure.empty() && trial.dimension > independent_count;
    return std::tuple(!has_hidden_state, trial.ComputeScore(), trial.method);
  });
  return trials;
}

std::vector<Method> ChooseMethodsToTry(std::vector<Method> candidates,
                                       const std::vector<Trial>& ranked,
                                       const TrainingSetSize& size) {
  // The shooting network has too many weights for fewer runs.
  constexpr size_t kMinShootingRunCount = 40;
  const bool has_latent = std::ranges::count(candidates, Method::kLatent) > 0;
  // With one candidate, a trial is needed only to report an error on unseen runs.
  if (candidates.size() == 1 && !has_latent && size.held_out_count > 0) return {};
  if (!ranked.empty()) {
    // A network cannot learn from features that do not determine their own future.
    const Trial& best = ranked.front();
    if (best.IsAccurate() || (best.failure.empty() && best.dimension > size.independent_count)) {
      return {};
    }
  }
  if (has_latent && size.training_count < kMinShootingRunCount) {
    std::erase(candidates, Method::kShooting);
  }
  for (const Trial& trial : ranked) std::erase(candidates, trial.method);
  if (has_latent && ranked.empty()) std::erase(candidates, Method::kCollocation);
  if (candidates.size() > 1) std::erase(candidates, Method::kShooting);
  return candidates;
}

std::vector<Method> ChooseMethods(const std::vector<Trial>& ranked) {
  constexpr double kTieRatio = 1.05;
  constexpr double kLatentTieRatio = 2;
  std::vector<Method> methods;
  for (const Trial& trial : ranked) {
    if (trial.method == Method::kLatent &&
        trial.ComputeScore() <= kLatentTieRatio * ranked.front().ComputeScore())
      return {trial.method};
    if (trial.ComputeScore() <= kTieRatio * ranked.front().ComputeScore())
      methods.push_back(trial.method);
  }
  std::ranges::sort(methods);
  return methods;
}

}  // namespace onset::learning
