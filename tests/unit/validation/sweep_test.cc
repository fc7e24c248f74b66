#include "workers/numerics/validation/refinement/sweep.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "workers/numerics/validation/refinement/revision.h"

namespace onset::refinement {
namespace {

using enum Kind;
using enum PointStatus;
using testing::ElementsAre;
using testing::Field;

constexpr ScanRanges kRanges = {.searched = {0, 1}, .sampled = {0, 1}};

// Which of five active sweeps get one of `pass_count` passes.
std::vector<bool> ListFundedSweeps(int64_t pass_count) {
  std::vector<VerificationSweep> sweeps(5, {.is_active = true});
  for (const int i : {1, 2, 4}) sweeps[i].has_detection = true;
  sweeps[1].bracket.detection_count = 2;
  sweeps[2].bracket.detection_count = 1;
  const bool is_funded = AllocateRunBudget(pass_count * kSweepSampleCount, sweeps);
  EXPECT_EQ(is_funded, std::ranges::all_of(sweeps, &VerificationSweep::is_active));
  std::vector<bool> funded(sweeps.size());
  for (size_t i = 0; i < sweeps.size(); ++i) funded[i] = sweeps[i].is_active;
  return funded;
}

// Runs the sweeps of `window` on a system whose level jumps from 0 to 1 at `upper_fold` as the
// parameter rises, back at `lower_fold` as it falls, and midway for fresh runs.
std::vector<VerificationSweep> RunSweeps(Interval window, double lower_fold, double upper_fold) {
  std::vector<VerificationSweep> sweeps;
  EXPECT_TRUE(AddSweeps(0, window, 1000, sweeps));
  for (VerificationSweep& sweep : sweeps) {
    const double threshold = sweep.is_fresh()                      ? (lower_fold + upper_fold) / 2
                             : sweep.origin == SweepOrigin::kBelow ? upper_fold
                                                                   : lower_fold;
    for (int pass_count = 0; pass_count < kMaxPassCount && sweep.is_active; ++pass_count) {
      SweepPass pass;
      for (int i = 0; i < kSweepSampleCount; ++i) {
        pass.samples.push_back({.tail = {{sweep.GetPosition(i) > threshold ? 1.0 : 0.0}, {0.0}}});
        pass.runs.push_back(i);
        pass.positions.push_back(sweep.GetPosition(i));
      }
      AdvanceSweep(kRanges, {1.0}, pass, sweep);
    }
    EXPECT_FALSE(sweep.is_active);
  }
  return sweeps;
}

TEST(AllocateRunBudget, PrefersSweepsWithTheFewestDetectionsAmongThoseWithAny) {
  EXPECT_THAT(ListFundedSweeps(0), ElementsAre(false, false, false, false, false));
  EXPECT_THAT(ListFundedSweeps(1), ElementsAre(false, false, false, false, true));
  EXPECT_THAT(ListFundedSweeps(2), ElementsAre(false, false, true, false, true));
}

TEST(AllocateRunBudget, ReservesAnotherPassForEachSweepWithADetection) {
  EXPECT_THAT(ListFundedSweeps(6), ElementsAre(false, true, true, false, true));
  EXPECT_THAT(ListFundedSweeps(7), ElementsAre(true, true, true, false, true));
  EXPECT_THAT(ListFundedSweeps(8), ElementsAre(true, true, true, true, true));
}

TEST(AddSweeps, RequiresABudgetOfTwoPasses) {
  std::vector<VerificationSweep> sweeps;
  EXPECT_FALSE(AddSweeps(0, {0, 1}, 95, sweeps));
  EXPECT_TRUE(sweeps.empty());
  EXPECT_TRUE(AddSweeps(0, {0, 1}, 96, sweeps));
  EXPECT_EQ(sweeps.size(), 3);
}

TEST(AdvanceSweep, BracketsAFoldOutsideTheWindowToTheResolution) {
  const VerificationSweep ascending = RunSweeps({0.4, 0.6}, 0.451, 0.777)[1];
  EXPECT_TRUE(ascending.bracket.interval.ContainsValue(0.777));
  EXPECT_LE(ascending.bracket.interval.width(), 3 * kRanges.GetResolution());
}

TEST(RevisePoints, VerifiesAMatchingFoldAddsTheMissingOneAndReportsHysteresis) {
  const auto sweeps = RunSweeps({0.4, 0.6}, 0.451, 0.553);
  const Revision revision =
      RevisePoints({{kFold, kPredicted, 0.57, {0.54, 0.6}}}, 0, sweeps, kRanges);
  ASSERT_THAT(revision.points,
              ElementsAre(Field(&ScanPoint::kind, kFold), Field(&ScanPoint::kind, kFold),
                          Field(&ScanPoint::kind, kTransition)));
  EXPECT_THAT(revision.points, testing::Each(Field(&ScanPoint::status, kVerified)));
  EXPECT_THAT(revision.sweeps, ElementsAre(&sweeps[1], &sweeps[2], &sweeps[0]));
  EXPECT_TRUE(revision.points[0].interval.ContainsValue(0.553));
  ASSERT_EQ(revision.hysteresis_loops.size(), 1);
  EXPECT_NEAR(revision.hysteresis_loops[0].low, 0.451, kRanges.GetResolution());
  EXPECT_NEAR(revision.hysteresis_loops[0].high, 0.553, kRanges.GetResolution());
}

TEST(RevisePoints, RejectsAnUndetectedFoldButNotAnUndetectedHopfPoint) {
  const auto sweeps = RunSweeps({0.4, 0.6}, 2, 2);
  const Revision revision =
      RevisePoints({{kFold, kPredicted, 0.5, {0.49, 0.51}}, {kHopf, kPredicted, 0.5, {0.49, 0.51}}},
                   0, sweeps, kRanges);
  EXPECT_THAT(revision.points, ElementsAre(Field(&ScanPoint::status, kRejected),
                                           Field(&ScanPoint::status, kPredicted)));
}

TEST(ChooseWindows, CoversSupportedPointsAndWideInnerGapsOnly) {
  const std::vector<ScanPoint> points = {{kFold, kPredicted, 0.3, {0.29, 0.31}},
                                         {kFold, kRejected, 0.45, {0.44, 0.46}}};
  const std::vector<Interval> gaps = {{0, 0.15}, {0.5, 0.52}, {0.6, 0.8}};
  const std::vector<Window> windows = ChooseWindows(points, gaps, kRanges, 0.04);
  ASSERT_EQ(windows.size(), 2);
  EXPECT_DOUBLE_EQ(windows[0].extent.low, 0.26);
  EXPECT_DOUBLE_EQ(windows[1].extent.high, 0.84);
}

}  // namespace
}  // namespace onset::refinement
