#include "workers/numerics/validation/refinement/windows.h"

#include <algorithm>
#include <numeric>

namespace onset::refinement {

std::vector<Window> MergeWindows(std::vector<Window> candidates, double merge_distance,
                                 Interval limits) {
  std::ranges::sort(candidates, {}, [](const Window& candidate) { return candidate.core.low; });
  std::vector<Window> windows;
  for (const Window& candidate : candidates) {
    if (windows.empty() || candidate.core.low - windows.back().core.high > merge_distance) {
      windows.push_back(candidate);
    }
    auto& [core, extent] = windows.back();
    core.high = std::max(core.high, candidate.core.high);
    extent = {std::min(extent.low, candidate.extent.low),
              std::max(extent.high, candidate.extent.high)};
  }
  for (size_t i = 0; i < windows.size(); ++i) {
    auto& [core, extent] = windows[i];
    const double floor = i == 0 ? limits.low : std::midpoint(windows[i - 1].core.high, core.low);
    const double ceiling =
        i + 1 == windows.size() ? limits.high : std::midpoint(core.high, windows[i + 1].core.low);
    extent = {std::max(extent.low, floor), std::min(extent.high, ceiling)};
  }
  return windows;
}

// A transition is a jump in the forecasts, and is simulated even if it is unsupported. Other
// unsupported points mostly lie on branches that no run reaches.
std::vector<Window> ChooseWindows(std::span<const ScanPoint> points, std::span<const Interval> gaps,
                                  const ScanRanges& ranges, double margin) {
  // As a fraction of the searched range. The model interpolates across shorter gaps.
  constexpr double kMinGapFraction = 0.1;
  const double distance = margin * ranges.sampled.width();
  std::vector<Window> candidates;
  for (const ScanPoint& point : points) {
    if (!IsSupported(point.status) && point.kind != Kind::kTransition) continue;
    const Interval core{point.position, point.position};
    candidates.push_back({core, point.interval.ComputeHull(core.Widen(distance))});
  }
  const bool has_points = !candidates.empty();
  for (const Interval& gap : gaps) {
    const bool is_inner = gap.low > ranges.searched.low && gap.high < ranges.searched.high;
    if ((is_inner || !has_points) && gap.width() >= kMinGapFraction * ranges.searched.width()) {
      candidates.push_back({gap, gap.Widen(distance)});
    }
  }
  return MergeWindows(std::move(candidates), 0.75 * distance, ranges.GetLimits());
}

}  // namespace onset::refinement
