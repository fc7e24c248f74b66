// Selects the image region whose mean shows waves most clearly.
#pragma once

#include <optional>

#include "base/array.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::validation {

class WaveRegionSelector {
 public:
  // The candidates are `candidate_count` regional means: `region_count` for each channel in turn.
  WaveRegionSelector(int candidate_count, int region_count)
      : region_count_(region_count), amplitude_sums_(candidate_count) {}

  // `series` is (time, feature), and its last columns are the candidates.
  void AddRun(const Array<float>& series);
  // The candidate of largest total wave amplitude, if more than 10% of the runs have waves.
  std::optional<int> SelectCandidate() const;

  int run_count() const { return run_count_; }
  int wave_run_count() const { return wave_run_count_; }

 private:
  int region_count_;
  Vector amplitude_sums_;
  int run_count_ = 0;
  int wave_run_count_ = 0;
};

}  // namespace onset::validation
