#include "workers/numerics/validation/wave_region.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"

namespace onset::validation {
namespace {

// One other column, then two regions. The second has 1.5 times the amplitude, and lags by `phase`.
Array<float> MakeSeries(double phase) {
  Array<float> series({400, 3});
  Random random(1);
  for (int frame = 0; frame < series.row_count(); ++frame) {
    series.GetRow(frame)[1] = std::sin(0.3 * frame) + 0.01 * random.DrawUniform();
    series.GetRow(frame)[2] = 1.5 * std::sin(0.3 * frame - phase) + 0.01 * random.DrawUniform();
  }
  return series;
}

TEST(WaveRegionTest, OverATenthOfTheRunsMustOscillateOutOfPhase) {
  WaveRegionSelector selector(2, 2);
  selector.AddRun(MakeSeries(2));
  for (int run = 1; run < 9; ++run) selector.AddRun(MakeSeries(0));
  EXPECT_EQ(selector.wave_run_count(), 1);
  EXPECT_EQ(selector.SelectCandidate(), 1);
  selector.AddRun(MakeSeries(0));
  EXPECT_EQ(selector.SelectCandidate(), std::nullopt);
}

}  // namespace
}  // namespace onset::validation
