#include "workers/numerics/validation/wave_region.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "workers/numerics/validation/waves.h"

namespace onset::validation {

void WaveRegionSelector::AddRun(const Array<float>& series) {
  learning::Trajectory regions{.times = Vector(series.row_count()),
                               .states = Array<float>({series.row_count(), region_count_})};
  std::iota(regions.times.begin(), regions.times.end(), 0);
  bool has_waves = false;
  for (size_t first = 0; first < amplitude_sums_.size(); first += region_count_) {
    for (int64_t frame = 0; frame < series.row_count(); ++frame) {
      const std::span<const float> candidates = series.GetRow(frame).last(amplitude_sums_.size());
      std::ranges::copy(candidates.subspan(first, region_count_),
                        regions.states.GetRow(frame).begin());
    }
    const Vector amplitudes = MeasureWaveAmplitudes(regions);
    AddScaled(1, amplitudes, std::span(amplitude_sums_).subspan(first));
    has_waves |= ComputeNorm(amplitudes) > 0;
  }
  ++run_count_;
  wave_run_count_ += has_waves ? 1 : 0;
}

std::optional<int> WaveRegionSelector::SelectCandidate() const {
  if (10 * wave_run_count_ <= run_count_) return std::nullopt;
  return static_cast<int>(std::ranges::max_element(amplitude_sums_) - amplitude_sums_.begin());
}

}  // namespace onset::validation
