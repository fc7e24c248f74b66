#include "workers/numerics/validation/transitions.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

constexpr int kScanCount = 12;
constexpr int kBisectionCount = 10;
// The fraction of the change that defines its position. For a pattern that is near its onset.
constexpr double kLevelFraction = 0.5;
constexpr double kPatternFraction = 0.2;

// Each entry's median over `runs`.
template <typename Projection>
Vector ComputeMedianVector(const std::vector<const ObservedRun*>& runs, Projection project) {
  Vector median(std::invoke(project, runs[0]).size());
  for (size_t i = 0; i < median.size(); ++i) {
    median[i] = statistics::ComputeMedian(
        runs, [&](const ObservedRun* run) { return std::invoke(project, run)[i]; });
  }
  return median;
}

}  // namespace

std::vector<MemberDetection> LocateTransition(const Ensemble& ensemble, const LineCoverage& line,
                                              const Change& change, const Vector& parameters,
                                              int parameter, const ValidationOptions& options) {
  // The initial state is a median over the whole line, so that restarts around one value do not
  // decide it.
  std::vector<const ObservedRun*> spaced;
  for (int i = 0; i <= 4 * kScanCount; ++i) {
    const double position = std::lerp(line.extent.low, line.extent.high, i / (4.0 * kScanCount));
    spaced.push_back(std::ranges::min(line.near_runs, {}, [&](const Neighbour& neighbour) {
                       return std::abs(neighbour.position - position);
                     }).run);
  }
  const Vector initial_state = ComputeMedianVector(spaced, &ObservedRun::initial_state);
  const auto compute_level = [&](int side) {
    const std::vector<size_t> runs = line.ListNearest(change.position, side, 3);
    return statistics::ComputeMedian(
        runs, [&](size_t i) { return line.near_runs[i].run->statistics.levels[change.feature]; });
  };
  const double base = compute_level(-change.direction);
  const double height = compute_level(change.direction) - base;
  const double fraction = change.type == ChangeType::kPattern ? kPatternFraction : kLevelFraction;
  const Interval range = change.bracket.Widen(options.match_tolerance * line.extent.width());

  std::vector<MemberDetection> detections;
  for (int member = 0; member < std::ssize(ensemble.members); ++member) {
    Solution point{.parameters = parameters, .kind = Kind::kTransition};
    // How much of the change the forecast has made, at `step` from the side that lacks it.
    const auto compute_progress = [&](double step) {
      const double along = step / kScanCount;
      point.parameters[parameter] =
          std::lerp(range.low, range.high, change.direction > 0 ? along : 1 - along);
      point.state = ensemble.forecast(member, initial_state, point.parameters).mean;
      const Vector features = ensemble.read_features(member, point.state, point.parameters);
      return (features[change.feature] - base) / height;
    };
    Vector progress;
    for (int step = 0; step <= kScanCount; ++step) progress.push_back(compute_progress(step));
    auto above = std::ranges::find_if(progress, [](double value) { return value >= 0.5; });
    if (above == progress.end()) continue;
    while (above != progress.begin() && *(above - 1) >= fraction) --above;
    if (above == progress.begin()) continue;
    auto high = static_cast<double>(above - progress.begin());
    for (int i = 1; i <= kBisectionCount; ++i) {
      const double middle = high - std::ldexp(1, -i);
      if (compute_progress(middle) >= fraction) high = middle;
    }
    if (std::isfinite(compute_progress(high))) detections.push_back({member, std::move(point)});
  }
  return detections;
}

}  // namespace onset::validation
