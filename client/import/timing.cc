#include "client/import/timing.h"

#include <algorithm>
#include <cmath>

namespace onset::files {
namespace {

// Times within this fraction of the interval from an even grid count as even. It covers float32
// rounding.
constexpr double kMaxJitter = 2e-3;

double ComputeMeanStep(std::span<const double> times) {
  return (times.back() - times.front()) / static_cast<double>(times.size() - 1);
}

double ComputeMaxJitter(std::span<const double> times) {
  const double step = ComputeMeanStep(times);
  double jitter = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    jitter = std::max(jitter, std::abs(times[i] - times[0] - static_cast<double>(i) * step));
  }
  return jitter;
}

}  // namespace

std::vector<double> Timing::GetTimes(int64_t frames) const {
  std::vector<double> times = uneven_times;
  times.resize(frames);
  const auto known_count = std::max<int64_t>(std::ssize(uneven_times), 1);
  for (int64_t i = known_count; i < frames; ++i) {
    times[i] = times[known_count - 1] +
               static_cast<double>(i - known_count + 1) * (interval > 0 ? interval : 1);
  }
  return times;
}

absl::StatusOr<Timing> InferTiming(std::span<const double> times, const Range& frames,
                                   std::vector<std::string>& notes) {
  int64_t count = frames.count;
  while (count > 0 && std::isnan(times[frames.start + (count - 1) * frames.step])) --count;
  if (count < 2) return Timing();
  std::vector<double> kept = {times[frames.start]};
  double max_step = 0;
  int64_t repeated_frame = 0;
  for (int64_t i = 1; i < count; ++i) {
    const int64_t frame = frames.start + i * frames.step;
    const double step = times[frame] - kept.back();
    if (!std::isfinite(step) || step < 0) {
      return MakeInvalidArgumentError("the times must rise, but frame {} is at {}, after {}", frame,
                                      times[frame], kept.back());
    }
    if (step == 0 && repeated_frame == 0) repeated_frame = frame;
    max_step = std::max(max_step, step);
    kept.push_back(times[frame]);
  }
  const double interval = ComputeMeanStep(kept);
  const double jitter = ComputeMaxJitter(kept);
  if (repeated_frame > 0) {
    // Rounding to a step of `max_step` repeats times only if frames are closer than that.
    if (jitter >= max_step || max_step < 1.1 * interval) {
      return MakeInvalidArgumentError(
          "the time {} is given twice, at frame {}; delete one, or set `frame_interval`",
          times[repeated_frame], repeated_frame);
    }
    notes.emplace_back(
        "The times are rounded so that some repeat, and are taken as evenly spaced.");
  } else if (jitter > kMaxJitter * interval) {
    return Timing{interval, std::move(kept)};
  }
  if (kept[0] != 0) notes.emplace_back("Time is counted from the first frame of each run.");
  // Twelve digits leave 0.1 rather than 0.09999999999999999.
  return Timing{std::stod(fmt::format("{:.12g}", interval)), {}, kept[0]};
}

}  // namespace onset::files
