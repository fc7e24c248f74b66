// Statistics of one run that are insensitive to its gain, its offset and slow trends.
#pragma once

#include <span>

#include "workers/numerics/learning/trajectories.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::validation {

// Shorter runs get only `levels`, `early_levels` and `frame_count`.
inline constexpr int kMinAnalysedFrameCount = 16;

// The "tail" is the second half of a run, or the whole of a window that was cut from a longer run.
// The "early" and "late" parts are the tail's two halves.
struct RunStatistics {
  // (feature): means over the late and the early part.
  Vector levels, early_levels;

  // The remaining fields describe one feature, the signal.
  double frame_count = 0;
  // sqrt(2) times the standard deviation about the trend: of the late part, and of the whole run.
  double amplitude = 0;
  double overall_amplitude = 0;
  // The late amplitude over the early one, corrected for any fall in the level (bleaching).
  double persistence = 1;
  // The tail's highest autocorrelation after a negative one, and the period; 0 if there is none.
  double periodicity = 0;
  double period = 0;
  // The first lag with a negative autocorrelation, as a fraction of the tail.
  double correlation_time = 1;
  // The standard deviation of the cycles' log amplitudes about their trend.
  double irregularity = 0;
  // The period of the whole run, which may be a damped transient; 0 if there is none.
  double ringing_period = 0;
  // Amplitudes relative to the fundamental: at half its frequency, and typically around there.
  // Both are NaN if the run has too few cycles.
  double subharmonic = NAN;
  double subharmonic_background = NAN;
  // Minus the tail's autocorrelation from one frame to the next: 1 for a map of period two.
  double alternation = 0;
};

RunStatistics MeasureRun(const learning::Trajectory& run, int signal, bool is_window);

// The frame count of the windows into which a run with drifting conditions is split: several
// periods of any oscillation in the feature `signal`.
int ChooseWindowLength(const learning::Trajectory& run, int signal);

}  // namespace onset::validation
