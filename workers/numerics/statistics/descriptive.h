// Quantiles, moments and trends of a sample. No sample may be empty.
#pragma once

#include <functional>
#include <span>

#include "workers/numerics/linalg/matrix.h"

namespace onset::statistics {

// Between two order statistics: linear interpolation, or the higher, which is a sample value.
enum class Interpolation { kLinear, kHigher };

// `probability` is in [0, 1].
double ComputeQuantile(Vector values, double probability,
                       Interpolation interpolation = Interpolation::kLinear);

inline double ComputeMedian(Vector values, Interpolation interpolation = Interpolation::kLinear) {
  return ComputeQuantile(std::move(values), 0.5, interpolation);
}

// `project(item)` for each of `items`.
template <typename Items, typename Projection>
Vector CollectValues(const Items& items, Projection project) {
  Vector values;
  for (const auto& item : items) values.push_back(std::invoke(project, item));
  return values;
}

template <typename Items, typename Projection>
double ComputeMedian(const Items& items, Projection project) {
  return ComputeMedian(CollectValues(items, project));
}

double ComputeMean(std::span<const double> values);

// These divide by the sample size.
double ComputeCovariance(std::span<const double> x, std::span<const double> y);
double ComputeStandardDeviation(std::span<const double> values);

// Pearson's coefficient; 0 if either sample is constant.
double ComputeCorrelation(std::span<const double> x, std::span<const double> y);

struct Line {
  double intercept = 0;
  double slope = 0;
};

// By least squares. The slope is 0 if `x` is constant.
Line FitLine(std::span<const double> x, std::span<const double> y);

// The residuals of the least-squares polynomial in the index, of `degree` 1 or 2.
Vector RemoveTrend(std::span<const double> values, int degree);

// The standard deviation of white noise on a smooth series, from the median fourth difference.
// It is 0 for fewer than 5 values.
double EstimateWhiteNoise(std::span<const double> values);

}  // namespace onset::statistics
