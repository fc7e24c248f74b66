#include "workers/numerics/validation/refinement/jump.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "base/random.h"
#include "workers/numerics/validation/refinement/windows.h"

namespace onset::refinement {
namespace {

constexpr int kSampleCount = 16;
constexpr int kFrameCount = 101;

// `path` gives the one variable at a sample index and a time from 0 to 1.
std::vector<SweepSample> MakeSweep(const std::function<double(int, double)>& path) {
  std::vector<SweepSample> samples;
  for (int sample = 0; sample < kSampleCount; ++sample) {
    Matrix trajectory(kFrameCount, 1);
    for (int t = 0; t < kFrameCount; ++t) trajectory(t, 0) = path(sample, t / (kFrameCount - 1.0));
    samples.push_back(ComputeSweepSample(trajectory, {1}));
  }
  return samples;
}

TEST(FindJump, LocatesAStepAddedToATrendAndScatter) {
  Random random(1);
  for (int after = 4; after < kSampleCount - 1; ++after) {
    Vector levels;
    for (int i = 0; i < kSampleCount; ++i) {
      levels.push_back(0.05 * i + 0.02 * random.DrawNormal() + (i >= after ? 1 : 0));
    }
    const Jump jump =
        FindJump(MakeSweep([&](int i, double) { return levels[i]; })).value_or(Jump());
    EXPECT_EQ(jump.before, after - 1);
    EXPECT_EQ(jump.after, after);
    EXPECT_FALSE(jump.is_unstable);
  }
}

TEST(FindJump, DoesNotTakeAThirdStateForTheFirst) {
  const auto level = [](int i, double) { return i < 10 ? 0.1 * (i % 2) : i % 4 == 3 ? -0.8 : 2.2; };
  const Jump jump = FindJump(MakeSweep(level)).value_or(Jump());
  EXPECT_EQ(jump.before, 9);
  EXPECT_EQ(jump.after, 10);
}

TEST(FindJump, DetectsNoneInASmoothCurve) {
  EXPECT_FALSE(FindJump(MakeSweep([](int, double) { return 1; })));
  EXPECT_FALSE(FindJump(MakeSweep([](int i, double) { return 0.3 * i; })));
  EXPECT_FALSE(FindJump(MakeSweep([](int i, double) { return std::exp(0.15 * i); })));
}

TEST(FindJump, RarelyDetectsOneInScatter) {
  Random random(2);
  int detection_count = 0;
  for (int trial = 0; trial < 500; ++trial) {
    Vector levels(kSampleCount);
    for (double& level : levels) level = random.DrawNormal();
    detection_count +=
        FindJump(MakeSweep([&](int i, double) { return levels[i]; })).has_value() ? 1 : 0;
  }
  EXPECT_LT(detection_count, 25);
}

TEST(FindJump, SpansTheIntervalInWhichTheOutcomeIsRandom) {
  const Jump jump =
      FindJump(MakeSweep([](int i, double) { return i == 6 || i >= 9 ? 1 : 0; })).value_or(Jump());
  EXPECT_EQ(jump.before, 5);
  EXPECT_EQ(jump.after, 9);
}

// a' = r a - a³ from 0.002: the end state rises only several samples after r = 0.
TEST(FindJump, LocatesAnInstabilityByGrowthAndNotByTheTail) {
  const auto amplitude = [](int i, double t) {
    const double rate = 1.5 * (i - 5.5);
    return 0.3 / std::sqrt(1 / rate + (25000 - 1 / rate) * std::exp(-2 * rate * t));
  };
  const Jump steady = FindJump(MakeSweep(amplitude)).value_or(Jump());
  EXPECT_EQ(steady.after, 6);
  EXPECT_TRUE(steady.is_unstable);
  EXPECT_EQ(steady.oscillation, 0);

  const auto oscillation = [&](int i, double t) { return amplitude(i, t) * std::sin(100 * t); };
  const Jump oscillating = FindJump(MakeSweep(oscillation)).value_or(Jump());
  EXPECT_EQ(oscillating.after, 6);
  EXPECT_EQ(oscillating.oscillation, 1);
}

// From a large initial value the amplitude hardly grows, on either side.
TEST(FindJump, LocatesAHopfPointWhereOscillationStopsDecaying) {
  const auto oscillation = [](int i, double t) {
    const double rate = 0.8 * (i - 7.4);
    const double square = 1 / (1 / rate + (1 - 1 / rate) * std::exp(-2 * rate * t));
    return 0.2 * std::sqrt(square) * std::sin(100 * t);
  };
  EXPECT_NEAR(FindJump(MakeSweep(oscillation)).value_or(Jump()).after, 8, 1);
}

// A state that is lost to two others, one far from it and one near.
TEST(FindStateLoss, IsTheFirstChangeOfAState) {
  const auto level = [](int i, double) { return i < 8 ? 0.01 * i : i == 9 ? 3 : -0.8; };
  const Jump jump = FindStateLoss(MakeSweep(level)).value_or(Jump());
  EXPECT_EQ(jump.before, 7);
  EXPECT_EQ(jump.after, 8);
}

TEST(FindStateLoss, IsTheLastChangeOfANonstationaryPattern) {
  const auto level = [](int i, double t) {
    return i > 10 ? 0 : (i < 6 ? 2 : 1) - 0.03 * i + 0.01 * std::sin(40 * t);
  };
  const Jump jump = FindStateLoss(MakeSweep(level)).value_or(Jump());
  EXPECT_EQ(jump.before, 10);
  EXPECT_EQ(jump.after, 11);
}

TEST(MergeWindows, ContainEveryCandidateStayWithinTheLimitsAndNeverOverlap) {
  Random random(3);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Window> candidates(1 + random.DrawIndex(6));
    for (Window& candidate : candidates) {
      const double position = random.DrawUniform();
      candidate = {
          {position, position},
          {position - random.DrawUniform(0.01, 0.3), position + random.DrawUniform(0.01, 0.3)}};
    }
    const std::vector<Window> windows = MergeWindows(candidates, 0.03, {0, 1});
    double edge = 0;
    for (const Window& window : windows) {
      EXPECT_GE(window.extent.low, edge);
      EXPECT_LT(window.extent.low, window.core.low);
      EXPECT_GT(window.extent.high, window.core.high);
      edge = window.extent.high;
    }
    EXPECT_LE(edge, 1);
    for (const Window& candidate : candidates) {
      EXPECT_TRUE(std::ranges::any_of(windows, [&](const Window& window) {
        return window.core.ContainsValue(candidate.core.low);
      }));
    }
  }
}

}  // namespace
}  // namespace onset::refinement
