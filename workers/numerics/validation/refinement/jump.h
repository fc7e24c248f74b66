// Detects a change of behaviour in a sweep: runs at evenly spaced values of one parameter.
#pragma once

#include <optional>
#include <span>

#include "workers/numerics/validation/ensemble.h"

namespace onset::refinement {

// The statistics of one run of a sweep.
struct SweepSample {
  // In units of the `scale` given to ComputeSweepSample.
  validation::TailStatistics tail;
  // The standard deviation in one quarter of the run exceeds 1.2 times that in an earlier one.
  bool is_growing = false;
  // `is_growing`, or the standard deviation does not decay.
  bool is_unsettled = false;
};

// `trajectory` is (time, variable), and `scale` is each variable's standard deviation.
SweepSample ComputeSweepSample(Matrix trajectory, const Vector& scale);

struct Jump {
  // The index of the last sample in the first regime, and of the first from which all are outside
  // it.
  int before = 0;
  int after = 0;
  // The change was located where perturbations begin to grow. Near an instability they grow too
  // slowly to affect the tail.
  bool is_unstable = false;
  // `after`, by the tails alone.
  int tail_after = 0;
  // 1 if a sustained oscillation begins at the change, -1 if one ends, and otherwise 0.
  int oscillation = 0;
};

// The first change in `samples` that exceeds their trend and scatter, with at least two samples on
// each side.
std::optional<Jump> FindJump(std::span<const SweepSample> samples);

// FindJump for restarts from one state. A nonstationary pattern changes in several steps before it
// ends, so if the last samples are at rest, this returns the last step.
std::optional<Jump> FindStateLoss(std::span<const SweepSample> samples);

// The root mean square over the variables of the differences in tail mean and standard deviation.
double ComputeDistance(const SweepSample& a, const SweepSample& b);

// Whether the median step is smaller in the last third of `samples` than in the first.
bool IsSmootherAtEnd(std::span<const SweepSample> samples);

}  // namespace onset::refinement
