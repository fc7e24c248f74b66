#include "workers/numerics/validation/waves.h"

#include <algorithm>

#include "workers/numerics/features/bad_frames.h"
#include "workers/numerics/statistics/descriptive.h"
#include "workers/numerics/validation/run_statistics.h"

namespace onset::validation {

Vector MeasureWaveAmplitudes(const learning::Trajectory& run, const ValidationOptions& options) {
  // Regions that correlate less are over a sixth of a cycle apart.
  constexpr double kMaxCorrelation = 0.5;
  const int region_count = static_cast<int>(run.states.row_size());
  Vector amplitudes(region_count);
  std::vector<Vector> tails(region_count);
  for (int region = 0; region < region_count; ++region) {
    Vector series = ExtractColumn(run.states, region);
    RepairBadFrames(series);
    tails[region] = statistics::RemoveTrend(std::span(series).subspan(series.size() / 2), 1);
    const RunStatistics statistics = MeasureRun(
        {.times = run.times, .states = {{run.frame_count(), 1}, {series.begin(), series.end()}}}, 0,
        /*is_window=*/false);
    if (statistics.periodicity > options.min_periodicity &&
        statistics.persistence > options.max_decay) {
      amplitudes[region] = statistics.amplitude;
    }
  }
  const auto strongest = std::ranges::max_element(amplitudes) - amplitudes.begin();
  for (int region = 0; region < region_count; ++region) {
    if (2 * amplitudes[region] > amplitudes[strongest] &&
        statistics::ComputeCorrelation(tails[region], tails[strongest]) < kMaxCorrelation) {
      return amplitudes;
    }
  }
  return Vector(region_count);
}

}  // namespace onset::validation
