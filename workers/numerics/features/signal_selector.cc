#include "workers/numerics/features/signal_selector.h"

#include <algorithm>

#include "workers/numerics/features/bad_frames.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset {

SignalSelector::SignalSelector(int feature_count)
    : variances_(feature_count), noise_variances_(feature_count) {
  constexpr int kMaxComparedCount = 32;
  const int count = std::min(feature_count, kMaxComparedCount);
  covariances_ = Matrix(count, count);
}

void SignalSelector::AddRun(const Array<float>& values) {
  std::vector<Vector> compared;
  for (int feature = 0; feature < std::ssize(variances_) && values.row_count() > 0; ++feature) {
    Vector series = ExtractColumn(values, feature);
    RepairBadFrames(series);
    const double variance = statistics::ComputeCovariance(series, series);
    variances_[feature] += variance;
    noise_variances_[feature] +=
        std::pow(statistics::EstimateWhiteNoise(series), 2) + 1e-8 * variance;
    if (feature >= covariances_.row_count) continue;
    compared.push_back(std::move(series));
    for (int other = 0; other <= feature; ++other) {
      covariances_(feature, other) +=
          statistics::ComputeCovariance(compared[feature], compared[other]);
    }
  }
}

// Gaussian elimination leaves each feature's variance given the independent ones before it.
int SignalSelector::CountIndependentFeatures() const {
  constexpr double kMinResidualFraction = 0.1;
  constexpr double kMinNoiseRatio = 4;
  Matrix residuals = covariances_;
  int count = 0;
  for (int i = 0; i < residuals.row_count; ++i) {
    const double variance = residuals(i, i);
    if (variance <=
        std::max(kMinResidualFraction * variances_[i], kMinNoiseRatio * noise_variances_[i]))
      continue;
    ++count;
    for (int j = i + 1; j < residuals.row_count; ++j) {
      for (int k = i + 1; k <= j; ++k)
        residuals(j, k) -= residuals(j, i) * residuals(k, i) / variance;
    }
  }
  return count;
}

int SignalSelector::SelectFeature(const std::vector<int>& preferred) const {
  constexpr double kPreferenceFactor = 10;
  Vector scores(variances_.size());
  for (size_t i = 0; i < scores.size(); ++i) {
    if (variances_[i] > 0) scores[i] = variances_[i] / noise_variances_[i];
  }
  for (const int feature : preferred) scores[feature] *= kPreferenceFactor;
  return static_cast<int>(std::ranges::max_element(scores) - scores.begin());
}

}  // namespace onset
