// Ranking, scaling and summaries of feature columns. `series` has shape (time, feature).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/array.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

// The indices of the `count` largest `sums`, descending. Ties go to the lower index.
std::vector<int> RankColumns(std::span<const double> sums, int count);

// Accumulates runs to choose each column's floor for ApplyLogarithm.
class FloorEstimator {
 public:
  explicit FloorEstimator(int column_count) : sums_(column_count), has_negative_(column_count) {}

  void AddRun(const Array<float>& series);
  // 1e-4 of the column's mean magnitude, or 1 if that is 0. It is 0 if `is_signed` and a value was
  // negative; an unsigned column is negative only through noise.
  double ComputeFloor(int column, bool is_signed) const;

 private:
  Vector sums_;
  std::vector<bool> has_negative_;
  int64_t frame_count_ = 0;
};

// Replaces x in column i by log10(max(x, 0) + floors[i]), where floors[i] > 0.
void ApplyLogarithm(std::span<const double> floors, Array<float>& series);

// The sum of (j + 1) a over the sum of a, where a = max(coefficients[i], 0) is a first-order
// scattering coefficient of scale j = scales[i]. NaN for a flat image.
double ComputeMeanWaveletScale(std::span<const int> scales, std::span<const double> coefficients);

}  // namespace onset
