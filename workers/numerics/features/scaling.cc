#include "workers/numerics/features/scaling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace onset {

std::vector<int> RankColumns(std::span<const double> sums, int count) {
  std::vector<int> ranking(sums.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::sort(ranking, {}, [&](int i) { return std::pair(-sums[i], i); });
  ranking.resize(count);
  return ranking;
}

void FloorEstimator::AddRun(const Array<float>& series) {
  for (size_t i = 0; i < series.values.size(); ++i) {
    sums_[i % sums_.size()] += std::abs(series.values[i]);
    if (series.values[i] < 0) has_negative_[i % sums_.size()] = true;
  }
  frame_count_ += series.row_count();
}

double FloorEstimator::ComputeFloor(int column, bool is_signed) const {
  constexpr double kFloorFraction = 1e-4;
  if (is_signed && has_negative_[column]) return 0;
  return sums_[column] > 0 ? kFloorFraction * sums_[column] / static_cast<double>(frame_count_) : 1;
}

void ApplyLogarithm(std::span<const double> floors, Array<float>& series) {
  for (int64_t frame = 0; frame < series.row_count(); ++frame) {
    const std::span<float> row = series.GetRow(frame);
    for (size_t i = 0; i < floors.size(); ++i) {
      if (floors[i] > 0)
        row[i] = static_cast<float>(std::log10(std::max(row[i], 0.0F) + floors[i]));
    }
  }
}

double ComputeMeanWaveletScale(std::span<const int> scales, std::span<const double> coefficients) {
  double moment = 0;
  double total = 0;
  for (size_t i = 0; i < scales.size(); ++i) {
    moment += (scales[i] + 1) * std::max(coefficients[i], 0.0);
    total += std::max(coefficients[i], 0.0);
  }
  return moment / total;
}

}  // namespace onset
