#include "workers/numerics/features/reconstruction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/status.h"
#include "workers/numerics/features/scattering_gradient.h"
#include "workers/numerics/solvers/lbfgs.h"

namespace onset {
namespace {

absl::StatusOr<Reconstruction> MatchWavelets(const ReconstructionOptions& options,
                                             std::vector<ScatteringTarget> targets, Random random,
                                             const Progress& progress) {
  const size_t pixel_count =
      static_cast<size_t>(options.scattering.height) * options.scattering.width;
  Reconstruction result{.image = std::vector<float>(pixel_count)};
  double largest = 0;
  for (const ScatteringTarget& target : targets) largest = std::max(largest, target.value);
  if (largest == 0) return result;
  std::vector<ScatteringPath> paths;
  double target_squares = 0;
  for (ScatteringTarget& target : targets) {
    target.value = std::max(target.value, 0.0) / largest;
    target_squares += target.value * target.value;
    paths.insert(paths.end(), target.paths.begin(), target.paths.end());
  }
  ONSET_ASSIGN_OR_RETURN(Scattering scattering, Scattering::Create(options.scattering, paths));
  ScatteringGradient scattering_gradient(options.scattering, paths);

  // Half the sum of the squared residuals of the targets.
  const auto objective = [&](const Vector& point, Vector& gradient) {
    const std::vector<float> image(point.begin(), point.end());
    std::vector<float> coefficients(paths.size()), derivatives;
    scattering.TransformImage(image, coefficients);
    double cost = 0;
    for (const ScatteringTarget& target : targets) {
      const auto first = coefficients.begin() + std::ssize(derivatives);
      const int64_t count = std::ssize(target.paths);
      const double residual = std::accumulate(first, first + count, 0.0) / count - target.value;
      cost += 0.5 * residual * residual;
      derivatives.insert(derivatives.end(), count, static_cast<float>(residual / count));
    }
    std::ranges::copy(scattering_gradient.Evaluate(image, derivatives), gradient.begin());
    return cost;
  };

  // The initial noise is weak, since it remains at the frequencies that no wavelet covers.
  Vector point(pixel_count);
  for (double& pixel : point) pixel = 0.1 * random.DrawNormal();
  const solvers::LbfgsSummary summary =
      solvers::MinimizeByLbfgs({.max_iterations = options.max_iterations,
                                .history_size = 10,
                                .initial_step_length = 0,
                                .restart_on_failure = false,
                                .progress = progress},
                               objective, point);
  if (summary.reason == solvers::TerminationReason::kCancelled)
    return absl::CancelledError("cancelled");
  for (size_t i = 0; i < pixel_count; ++i) result.image[i] = static_cast<float>(largest * point[i]);
  result.error = std::sqrt(2 * summary.cost / target_squares);
  result.iteration_count = summary.iteration_count;
  return result;
}

}  // namespace

absl::StatusOr<Reconstruction> ReconstructImage(const ReconstructionOptions& options,
                                                const std::vector<ScatteringTarget>& targets,
                                                Random random, const Progress& progress) {
  const std::vector<ScatteringPath> order_zero = {{}};
  ONSET_ASSIGN_OR_RETURN(Scattering pooling, Scattering::Create(options.scattering, order_zero));
  double target_mean = 0;
  std::vector<ScatteringTarget> wavelets;
  for (const ScatteringTarget& target : targets) {
    if (target.paths.at(0).empty()) {
      target_mean = target.value;
    } else {
      wavelets.push_back(target);
    }
  }
  ONSET_ASSIGN_OR_RETURN(Reconstruction result,
                         MatchWavelets(options, std::move(wavelets), random, progress));

  // Wavelets do not see a constant, so order 0 is matched by adding one.
  float mean = 0;
  float gain = 0;
  pooling.TransformImage(result.image, {&mean, 1});
  pooling.TransformImage(std::vector<float>(result.image.size(), 1), {&gain, 1});
  for (float& pixel : result.image) pixel += static_cast<float>((target_mean - mean) / gain);
  return result;
}

}  // namespace onset
