#include "workers/numerics/features/scaling.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

namespace onset {
namespace {

TEST(ScalingTest, RankingBreaksTiesByIndex) {
  EXPECT_THAT(RankColumns(Vector{1, 3, 2, 3}, 3), testing::ElementsAre(1, 3, 2));
}

TEST(ScalingTest, OnlyASignedNegativeColumnHasNoFloor) {
  FloorEstimator estimator(2);
  estimator.AddRun(Array<float>({2, 2}, {1, 0, -2, 0}));
  estimator.AddRun(Array<float>({1, 2}, {3, 0}));
  EXPECT_DOUBLE_EQ(estimator.ComputeFloor(0, /*is_signed=*/false), 2e-4);
  EXPECT_EQ(estimator.ComputeFloor(0, /*is_signed=*/true), 0);
  EXPECT_EQ(estimator.ComputeFloor(1, /*is_signed=*/true), 1);
}

TEST(ScalingTest, TheLogarithmClampsNegativeValuesAndSkipsZeroFloors) {
  Array<float> series({2, 2}, {90, 90, -5, -5});
  ApplyLogarithm(Vector{10, 0}, series);
  EXPECT_THAT(series.values, testing::ElementsAre(2, 90, 1, -5));
}

TEST(ScalingTest, TheMeanScaleIgnoresNegativeCoefficients) {
  const std::vector scales = {0, 1, 2};
  EXPECT_EQ(ComputeMeanWaveletScale(scales, Vector{1, -7, 3}), 2.5);
  EXPECT_TRUE(std::isnan(ComputeMeanWaveletScale(scales, Vector(3))));
}

}  // namespace
}  // namespace onset
