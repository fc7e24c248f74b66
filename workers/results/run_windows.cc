#include "workers/results/run_windows.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/validation/run_statistics.h"

namespace onset {
namespace {

// Linear between the ramp's points, and constant outside them.
double InterpolateRamp(const v1::Run& row, int parameter, double time) {
  const auto after = std::ranges::upper_bound(row.ramp(), time, {}, &v1::RampPoint::time);
  if (after == row.ramp().begin()) return after->values(parameter);
  const v1::RampPoint& before = *(after - 1);
  if (after == row.ramp().end()) return before.values(parameter);
  return std::lerp(before.values(parameter), after->values(parameter),
                   (time - before.time()) / (after->time() - before.time()));
}

}  // namespace

learning::Trajectories SplitIntoWindows(const learning::Trajectory& run, const v1::Run& row,
                                        int signal) {
  const int64_t count =
      std::max(1, run.frame_count() / validation::ChooseWindowLength(run, signal));
  const int64_t width = run.states.row_size();
  learning::Trajectories windows;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = run.frame_count() * i / count;
    const int64_t end = run.frame_count() * (i + 1) / count;
    const auto values = run.states.values.begin();
    learning::Trajectory window{
        .parameters = run.parameters,
        .times = {run.times.begin() + first, run.times.begin() + end},
        .states = {{end - first, width}, {values + first * width, values + end * width}}};
    for (int j = 0; !row.ramp().empty() && j < row.ramp(0).values_size(); ++j) {
      // Summing differences keeps a parameter that does not drift exactly as it is.
      const double initial = InterpolateRamp(row, j, window.times[0]);
      double sum = 0;
      for (const double time : window.times) sum += InterpolateRamp(row, j, time) - initial;
      window.parameters[j] = initial + sum / window.frame_count();
    }
    windows.push_back(std::move(window));
  }
  return windows;
}

}  // namespace onset
