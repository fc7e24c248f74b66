// Selects the feature with the best signal-to-noise ratio, and counts the independent features.
#pragma once

#include <vector>

#include "base/array.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

class SignalSelector {
 public:
  explicit SignalSelector(int feature_count);

  // `values` is (time, feature).
  void AddRun(const Array<float>& values);

  // The feature with the highest ratio of variance to white-noise variance. The ratios of the
  // `preferred` features are multiplied by 10.
  int SelectFeature(const std::vector<int>& preferred) const;

  // The number of features whose variance, conditional on the earlier ones, is well above their
  // noise. The pattern features of a fixed structure are all proportional to its brightness, and
  // count as one.
  int CountIndependentFeatures() const;

 private:
  Vector variances_, noise_variances_;
  // Of the first 32 features, summed over the runs like the variances.
  Matrix covariances_;
};

}  // namespace onset
