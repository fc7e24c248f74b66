#include "workers/numerics/statistics/permutation.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"

namespace onset::statistics {
namespace {

constexpr int kPermutationCount = 1999;

// Mid-ranks, centred and scaled to unit length; all 0 if the values are equal.
Vector ComputeUnitRanks(const Vector& values) {
  Vector sorted = values;
  std::ranges::sort(sorted);
  Vector ranks;
  for (const double value : values) {
    const auto [first, last] = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>((first - sorted.begin()) - (sorted.end() - last)));
  }
  const double length = ComputeNorm(ranks);
  for (double& rank : ranks) rank = length > 0 ? rank / length : 0;
  return ranks;
}

double ComputeStatistic(const Vector& positions, const std::vector<Vector>& measurements,
                        const std::vector<int>& order) {
  double largest = 0;
  for (const Vector& ranks : measurements) {
    double trend = 0;
    double serial = 0;
    for (size_t i = 0; i < order.size(); ++i) {
      trend += positions[i] * ranks[order[i]];
      if (i > 0) serial += ranks[order[i - 1]] * ranks[order[i]];
    }
    largest = std::max({largest, std::abs(trend), serial});
  }
  return largest;
}

}  // namespace

double ComputeDependencePValue(const Vector& positions, const std::vector<Vector>& measurements) {
  const Vector position_ranks = ComputeUnitRanks(positions);
  if (ComputeNorm(position_ranks) == 0) return 1;
  std::vector<Vector> ranks(measurements.size());
  std::ranges::transform(measurements, ranks.begin(), ComputeUnitRanks);
  std::vector<int> order(positions.size());
  std::iota(order.begin(), order.end(), 0);
  const double observed = ComputeStatistic(position_ranks, ranks, order);
  Random random(0);
  int extreme_count = 1;
  for (int i = 0; i < kPermutationCount; ++i) {
    random.ShuffleItems(order);
    if (ComputeStatistic(position_ranks, ranks, order) >= observed - 1e-12) ++extreme_count;
  }
  return extreme_count / (kPermutationCount + 1.0);
}

}  // namespace onset::statistics
