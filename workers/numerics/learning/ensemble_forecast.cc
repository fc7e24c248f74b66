#include "workers/numerics/learning/ensemble_forecast.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {

Array<double> ComputeForecastBands(std::span<const Array<double>> forecasts) {
  const auto count = static_cast<double>(forecasts.size());
  Array<double> bands({0, forecasts.front().row_size(), 3});
  for (size_t i = 0; i < forecasts.front().values.size(); ++i) {
    double mean = 0;
    double squares = 0;
    for (const Array<double>& forecast : forecasts) mean += forecast.values[i] / count;
    for (const Array<double>& forecast : forecasts)
      squares += std::pow(forecast.values[i] - mean, 2);
    if (std::isnan(mean)) break;
    const double margin = 2 * std::sqrt(squares / std::max(1.0, count - 1));
    bands.values.insert(bands.values.end(), {mean, mean - margin, mean + margin});
  }
  bands.shape[0] = std::ssize(bands.values) / bands.row_size();
  return bands;
}

std::optional<Vector> ComputeMedianFinalState(std::span<const Array<double>> forecasts) {
  std::vector<Vector> by_feature(forecasts.front().row_size());
  for (const Array<double>& forecast : forecasts) {
    const std::span<const double> state = forecast.GetRow(forecast.row_count() - 1);
    if (!std::isfinite(ComputeNorm(state))) continue;
    for (size_t i = 0; i < state.size(); ++i) by_feature[i].push_back(state[i]);
  }
  if (by_feature[0].empty()) return std::nullopt;
  Vector medians(by_feature.size());
  for (size_t i = 0; i < medians.size(); ++i)
    medians[i] = statistics::ComputeMedian(by_feature[i], statistics::Interpolation::kHigher);
  return medians;
}

}  // namespace onset::learning
