// The frame times of a run.
#pragma once

#include <string>
#include <vector>

#include "workers/formats/stack.h"

namespace onset::files {

struct Timing {
  // The mean time between frames; 0 if it is unknown.
  double interval = 0;
  // One per frame; empty if the frames are evenly spaced from 0.
  std::vector<double> uneven_times;
  // The file's time that maps to time 0.
  double origin = 0;

  std::vector<double> GetTimes(int64_t frames) const;
};

// `times` has an entry per frame of the file, and must increase over `frames`, except for repeats
// due to rounding. Trailing NaNs are padding: those frames follow at the mean interval.
absl::StatusOr<Timing> InferTiming(std::span<const double> times, const Range& frames,
                                   std::vector<std::string>& notes);

}  // namespace onset::files
