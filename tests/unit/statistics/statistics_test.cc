#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <string_view>

#include "base/random.h"
#include "workers/numerics/statistics/descriptive.h"
#include "workers/numerics/statistics/permutation.h"
#include "workers/numerics/statistics/segmentation.h"

namespace onset::statistics {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

// The brackets of the changes in `labels`, which is written in 0 and 1 at the positions 0, 1, ...
std::vector<std::pair<double, double>> FindBrackets(std::string_view labels) {
  std::vector<LabelledPosition> samples;
  for (const char label : labels) samples.push_back({1.0 * std::ssize(samples), label == '1'});
  std::vector<std::pair<double, double>> brackets;
  for (const ChangePoint& change : MergeMixedSegments(samples, FindChangePoints(samples, 0.02))) {
    brackets.emplace_back(change.low, change.high);
  }
  return brackets;
}

TEST(ComputeQuantile, InterpolatesBetweenOrderStatistics) {
  EXPECT_DOUBLE_EQ(ComputeQuantile({4, 1, 3, 2}, 0.5), 2.5);
  EXPECT_DOUBLE_EQ(ComputeQuantile({4, 1, 3, 2}, 0.25), 1.75);
  EXPECT_DOUBLE_EQ(ComputeQuantile({4, 1, 3, 2}, 1), 4);
  EXPECT_EQ(ComputeMedian({4, 1, 3, 2}, Interpolation::kHigher), 3);
  EXPECT_EQ(ComputeMedian({4, 1, 3}, Interpolation::kHigher), 3);
}

TEST(RemoveTrend, RemovesAnyQuadratic) {
  Vector values(20);
  for (int i = 0; i < 20; ++i) values[i] = 3 - 2 * i + 0.5 * i * i;
  EXPECT_THAT(RemoveTrend(values, 2), Each(DoubleNear(0, 1e-10)));
}

TEST(EstimateWhiteNoise, IgnoresASmoothSignal) {
  Random random(1);
  Vector values(20'000);
  for (int i = 0; i < std::ssize(values); ++i)
    values[i] = 50 * std::sin(0.1 * i) + 2 * random.DrawNormal();
  EXPECT_NEAR(EstimateWhiteNoise(values), 2, 0.1);
}

TEST(ComputeDependencePValue, KeepsItsLevelOverSeveralMeasurements) {
  constexpr int kTrialCount = 400;
  Random random(2);
  const Vector positions = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5};
  int rejection_count = 0;
  for (int trial = 0; trial < kTrialCount; ++trial) {
    std::vector<Vector> measurements(4, Vector(positions.size()));
    for (Vector& values : measurements)
      std::ranges::generate(values, [&] { return random.DrawNormal(); });
    rejection_count += ComputeDependencePValue(positions, measurements) <= 0.1 ? 1 : 0;
  }
  // Three binomial standard deviations.
  EXPECT_NEAR(rejection_count, 0.1 * kTrialCount, 18);
}

TEST(ComputeDependencePValue, FindsADependenceThatIsNotMonotonic) {
  Vector positions, bump;
  for (int i = 0; i < 16; ++i) {
    positions.push_back(i);
    bump.push_back(std::abs(i - 7.3));
  }
  EXPECT_LT(ComputeDependencePValue(positions, {bump}), 0.01);
}

TEST(FindChangePoints, NeedsMoreThanOneLabel) {
  EXPECT_THAT(FindBrackets("00000001"), IsEmpty());
  EXPECT_THAT(FindBrackets("00010000"), IsEmpty());
  EXPECT_THAT(FindBrackets("01101001011010"), IsEmpty());
  EXPECT_THAT(FindBrackets("00000011"), ElementsAre(Pair(5, 6)));
  EXPECT_THAT(FindBrackets("000011110000"), ElementsAre(Pair(3, 4), Pair(7, 8)));
}

TEST(MergeMixedSegments, BracketsTheWholeOverlap) {
  EXPECT_THAT(FindBrackets("0000000000000001010110011010101111111111111111"),
              ElementsAre(Pair(14, 30)));
}

}  // namespace
}  // namespace onset::statistics
