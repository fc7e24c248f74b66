// Verification by direct simulation. Three sweeps of runs cross each window: one from fresh initial
// states, and one of restarts from each end. Each pass of a sweep narrows its bracket on a change.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "workers/numerics/validation/refinement/jump.h"
#include "workers/numerics/validation/refinement/windows.h"

namespace onset::refinement {

// The runs in one pass of one sweep.
inline constexpr int kSweepSampleCount = 16;
inline constexpr int kMaxPassCount = 7;
// Multiples of the training runs' duration and initial noise. Runs slow down near a bifurcation,
// and a large perturbation makes them leave a stable state.
inline constexpr double kSweepDurationFactor = 4;
inline constexpr double kSweepNoiseFactor = 0.2;

// kBelow and kAbove restart from the state at lower and at higher values of the parameter.
enum class SweepOrigin { kFresh, kBelow, kAbove };

// The change that a sweep has detected, if `detection_count` > 0.
struct SweepBracket {
  Interval interval;
  // (feature): the midpoint of the jump for fresh runs; the last state before it for restarts.
  Vector state;
  // As in Jump.
  int oscillation = 0;
  bool is_unstable = false;
  // The number of passes that detected the change.
  int detection_count = 0;
};

struct VerificationSweep {
  bool is_fresh() const { return origin == SweepOrigin::kFresh; }
  bool has_bracket() const { return bracket.detection_count > 0; }
  // The varied parameter's value at `sample` of the scheduled pass.
  double GetPosition(int sample) const {
    return std::lerp(first, last, sample / (kSweepSampleCount - 1.0));
  }

  int scan = 0;
  SweepOrigin origin = SweepOrigin::kFresh;
  // The extent of the first pass.
  Interval window;
  // A pass from `first` to `last` is scheduled. Its restarts cycle through `sources`, which are
  // indices of runs of the previous pass. Its own runs are numbered from `first_run`.
  bool is_active = false;
  double first = 0;
  double last = 0;
  std::vector<int64_t> sources;
  int64_t first_run = 0;
  SweepBracket bracket;
  // Some pass detected a change, even if a later one cleared `bracket`.
  bool has_detection = false;
};

// One entry of each vector for every run of a pass that did not fail.
struct SweepPass {
  std::vector<SweepSample> samples;
  std::vector<int64_t> runs;
  Vector positions;
};

// Appends the three sweeps of `window`. Returns false, and appends none, unless `run_budget` covers
// two passes of every sweep.
bool AddSweeps(int scan, Interval window, int64_t run_budget,
               std::vector<VerificationSweep>& sweeps);

// Deactivates the sweeps whose next pass exceeds `run_budget`, and returns false if there are any.
// Sweeps with a detection have priority, by ascending detection count. The others must leave each
// of those one more pass.
bool AllocateRunBudget(int64_t run_budget, std::span<VerificationSweep> sweeps);

// Updates the bracket of `sweep` from `pass`, and schedules another pass or deactivates it. `scale`
// is that of ComputeSweepSample. May reverse `pass`, which the returned jump indexes.
std::optional<Jump> AdvanceSweep(const ScanRanges& ranges, const Vector& scale, SweepPass& pass,
                                 VerificationSweep& sweep);

}  // namespace onset::refinement
