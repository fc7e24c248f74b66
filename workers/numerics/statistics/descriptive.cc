#include "workers/numerics/statistics/descriptive.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace onset::statistics {

double ComputeCovariance(std::span<const double> x, std::span<const double> y) {
  const double mean_x = ComputeMean(x);
  const double mean_y = ComputeMean(y);
  double sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum += (x[i] - mean_x) * (y[i] - mean_y);
  return sum / static_cast<double>(x.size());
}

double ComputeQuantile(Vector values, double probability, Interpolation interpolation) {
  double rank = probability * static_cast<double>(values.size() - 1);
  if (interpolation == Interpolation::kHigher) rank = std::ceil(rank);
  const auto lower = values.begin() + static_cast<int64_t>(rank);
  std::ranges::nth_element(values, lower);
  const double fraction = rank - std::floor(rank);
  if (fraction == 0) return *lower;
  return std::lerp(*lower, *std::min_element(lower + 1, values.end()), fraction);
}

double ComputeMean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double ComputeStandardDeviation(std::span<const double> values) {
  return std::sqrt(ComputeCovariance(values, values));
}

double ComputeCorrelation(std::span<const double> x, std::span<const double> y) {
  const double normalizer = ComputeStandardDeviation(x) * ComputeStandardDeviation(y);
  return normalizer > 0 ? ComputeCovariance(x, y) / normalizer : 0;
}

Line FitLine(std::span<const double> x, std::span<const double> y) {
  const double variance = ComputeCovariance(x, x);
  const double slope = variance > 0 ? ComputeCovariance(x, y) / variance : 0;
  return {ComputeMean(y) - slope * ComputeMean(x), slope};
}

// On an even grid, the powers of the centred index are uncorrelated up to the second.
Vector RemoveTrend(std::span<const double> values, int degree) {
  Vector residuals(values.begin(), values.end());
  Vector regressor(values.size(), 1);
  const double middle = static_cast<double>(values.size() - 1) / 2;
  for (int power = 1; power <= degree; ++power) {
    for (size_t i = 0; i < values.size(); ++i) regressor[i] *= static_cast<double>(i) - middle;
    const Line line = FitLine(regressor, residuals);
    for (size_t i = 0; i < values.size(); ++i) {
      residuals[i] -= line.intercept + line.slope * regressor[i];
    }
  }
  return residuals;
}

double EstimateWhiteNoise(std::span<const double> values) {
  constexpr double kNormalMedianMagnitude = 0.6745;
  Vector magnitudes;
  for (size_t i = 4; i < values.size(); ++i) {
    magnitudes.push_back(std::abs(values[i] - 4 * values[i - 1] + 6 * values[i - 2] -
                                  4 * values[i - 3] + values[i - 4]));
  }
  if (magnitudes.empty()) return 0;
  return ComputeMedian(std::move(magnitudes)) / (kNormalMedianMagnitude * std::sqrt(70.0));
}

}  // namespace onset::statistics
