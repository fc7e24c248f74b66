#include "workers/numerics/validation/refinement/sweep.h"

#include <algorithm>
#include <tuple>

namespace onset::refinement {
namespace {

// Restarts alternate between this many runs, so that a bracket does not depend on one pattern.
constexpr int kSourceCount = 2;
// Samples closer than this, in standard deviations, are in the same state.
constexpr double kMaxStateDistance = 0.2;
// A pass that detects nothing is extended by this multiple of its length.
constexpr double kWideningFactor = 3;

// The next pass restarts from `sample` and the samples just before it.
void SchedulePass(double first, double last, const SweepPass& pass, int sample,
                  VerificationSweep& sweep) {
  sweep.is_active = true;
  sweep.first = first;
  sweep.last = last;
  sweep.sources.clear();
  for (int i = sample; i >= 0 && i > sample - kSourceCount; --i) {
    sweep.sources.push_back(pass.runs[i]);
  }
}

// The bracket extends one sample beyond the jump, so that two runs confirm each side.
void NarrowSweep(const ScanRanges& ranges, const Vector& scale, const SweepPass& pass,
                 const Jump& jump, VerificationSweep& sweep) {
  const double near = pass.positions[jump.before - 1];
  // Growth in a fresh run may be a transient, so only its tail counts.
  const size_t after = sweep.is_fresh() ? jump.tail_after : jump.after;
  const double far = pass.positions[std::min(after + 1, pass.positions.size() - 1)];
  SweepBracket& bracket = sweep.bracket;
  const double direction = far > near ? 1 : -1;
  const double advance =
      direction * (near + far - bracket.interval.low - bracket.interval.high) / 2;
  bracket.interval = {std::min(near, far), std::max(near, far)};
  bracket.is_unstable = jump.is_unstable;
  // The first pass is the widest, and so has the largest contrast in amplitude.
  if (bracket.detection_count++ == 0) bracket.oscillation = jump.oscillation;
  sweep.has_detection = true;
  const Vector& before = pass.samples[jump.before].tail.mean;
  const Vector& beyond = pass.samples[std::min(after, pass.samples.size() - 1)].tail.mean;
  bracket.state.resize(before.size());
  for (size_t i = 0; i < before.size(); ++i) {
    bracket.state[i] = scale[i] * std::lerp(before[i], beyond[i], sweep.is_fresh() ? 0.5 : 0.0);
  }
  // The parameter step from its source perturbs a restart, which may then leave a weakly stable
  // state. Each pass has a smaller step, so passes continue while the bracket advances.
  const double resolution = ranges.GetResolution();
  const double span = std::abs(sweep.last - sweep.first);
  const bool is_coarse =
      span / (kSweepSampleCount - 1) > resolution && bracket.interval.width() < span / 2;
  const bool is_advancing = !sweep.is_fresh() && advance > resolution;
  if (bracket.detection_count > 1 && !is_coarse && !is_advancing) return;
  const double step =
      direction * std::max(std::abs(far - near) / (kSweepSampleCount - 3), resolution / 2);
  const Interval limits = ranges.GetLimits();
  const auto get_position = [&](int sample) {
    return std::clamp(near + (sample - 2) * step, limits.low, limits.high);
  };
  SchedulePass(get_position(0), get_position(kSweepSampleCount - 1), pass, jump.before, sweep);
}

// A state may persist beyond the window, as in a wide hysteresis loop, or beyond the bracket of a
// coarser pass. A change that is too gradual for this pass keeps its bracket. One in the last two
// samples needs only a short extension.
void WidenSweep(const ScanRanges& ranges, const SweepPass& pass, VerificationSweep& sweep) {
  if (sweep.is_fresh() || pass.samples.size() < kSweepSampleCount) return;
  const auto has_changed_at = [&](int sample) {
    return sweep.has_bracket() &&
           ComputeDistance(pass.samples.front(), pass.samples[sample]) > kMaxStateDistance;
  };
  if (has_changed_at(kSweepSampleCount - 3)) return;
  const bool is_at_end = has_changed_at(kSweepSampleCount - 1);
  if (!is_at_end) sweep.bracket = {};
  const Interval limits = ranges.GetLimits();
  const double extension = (is_at_end ? 0.5 : kWideningFactor) * (sweep.last - sweep.first);
  const double far = std::clamp(sweep.last + extension, limits.low, limits.high);
  constexpr int kMiddle = kSweepSampleCount / 2;
  if (far != sweep.last) SchedulePass(pass.positions[kMiddle], far, pass, kMiddle, sweep);
}

}  // namespace

// The first pass restarts from the two ends of the window's fresh sweep.
bool AddSweeps(int scan, Interval window, int64_t run_budget,
               std::vector<VerificationSweep>& sweeps) {
  constexpr int kOriginCount = 3;
  if ((std::ssize(sweeps) + kOriginCount) * 2 * kSweepSampleCount > run_budget) return false;
  const int64_t first_fresh_run = std::ssize(sweeps) / kOriginCount * kSweepSampleCount;
  for (const auto origin : {SweepOrigin::kFresh, SweepOrigin::kBelow, SweepOrigin::kAbove}) {
    const bool is_descending = origin == SweepOrigin::kAbove;
    sweeps.push_back({.scan = scan,
                      .origin = origin,
                      .window = window,
                      .is_active = true,
                      .first = is_descending ? window.high : window.low,
                      .last = is_descending ? window.low : window.high,
                      .sources = std::vector<int64_t>(kSourceCount)});
    for (int i = 0; i < kSourceCount; ++i) {
      sweeps.back().sources[i] = first_fresh_run + (is_descending ? kSweepSampleCount - 1 - i : i);
    }
  }
  return true;
}

bool AllocateRunBudget(int64_t run_budget, std::span<VerificationSweep> sweeps) {
  std::vector<VerificationSweep*> queue;
  for (VerificationSweep& sweep : sweeps) {
    if (sweep.is_active) queue.push_back(&sweep);
  }
  std::ranges::sort(queue, {}, [](const VerificationSweep* sweep) {
    return std::tuple(!sweep->has_detection, sweep->bracket.detection_count, sweep);
  });
  const int64_t reserve = std::ranges::count_if(queue, &VerificationSweep::has_detection);
  int64_t pass_budget = run_budget / kSweepSampleCount;
  for (VerificationSweep* sweep : queue) {
    sweep->is_active = --pass_budget >= (sweep->has_detection ? 0 : reserve);
  }
  return std::ranges::all_of(queue, &VerificationSweep::is_active);
}

std::optional<Jump> AdvanceSweep(const ScanRanges& ranges, const Vector& scale, SweepPass& pass,
                                 VerificationSweep& sweep) {
  sweep.is_active = false;
  // Fresh runs have no direction, and FindJump is more sensitive from the smoother side.
  if (sweep.is_fresh() && IsSmootherAtEnd(pass.samples)) {
    std::ranges::reverse(pass.samples);
    std::ranges::reverse(pass.runs);
    std::ranges::reverse(pass.positions);
  }
  std::optional<Jump> jump =
      sweep.is_fresh() ? FindJump(pass.samples) : FindStateLoss(pass.samples);
  if (jump) {
    NarrowSweep(ranges, scale, pass, *jump, sweep);
  } else {
    WidenSweep(ranges, pass, sweep);
  }
  return jump;
}

}  // namespace onset::refinement
