// The coverage of parameter space by the training runs.
//
// Distances are Mahalanobis distances under the covariance of the runs' parameters, so they are
// independent of units and adapt to correlated designs.
#pragma once

#include <optional>
#include <vector>

#include "workers/numerics/validation/ensemble.h"

namespace onset::validation {

struct Interval {
  double width() const { return high - low; }
  bool ContainsValue(double value) const { return low <= value && value <= high; }
  bool ContainsInterval(Interval other) const {
    return ContainsValue(other.low) && ContainsValue(other.high);
  }
  bool Overlaps(Interval other) const { return low <= other.high && other.low <= high; }
  Interval Widen(double margin) const { return {low - margin, high + margin}; }
  Interval ComputeHull(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }

  double low = 0;
  double high = 0;
};

// A run projected onto a scan line.
struct Neighbour {
  const ObservedRun* run = nullptr;
  // The varied parameter at the nearest point of the line, and the distance from there.
  double position = 0;
  double offset = 0;
};

// The runs along a line on which one parameter varies.
struct LineCoverage {
  // The interval between the `near_runs` around `position`; infinite on a side that has none.
  Interval FindBracket(double position) const;
  // The element of `gaps` that contains `position`, if any.
  std::optional<Interval> FindGap(double position) const;
  // In units of the varied parameter.
  double ComputeDistanceToRuns(double position) const;
  // Whether `position` is in a gap wider than `max_width` * extent.width().
  bool HasWideGapAt(double position, double max_width) const;
  // The indices of up to `count` of `near_runs` below `position` (`side` -1) or above it (1),
  // nearest first.
  std::vector<size_t> ListNearest(double position, int side, int count) const;
  // The geometric mean if `is_log_spaced` and `interval` is positive; otherwise the arithmetic
  // mean.
  double ComputeMidpoint(Interval interval) const;

  // The threshold exceeds 1, the offset of a line midway between two levels of a parameter.
  bool IsRemote() const { return offset > 1.25; }

  // All runs, by ascending position.
  std::vector<Neighbour> runs;
  // The runs near the line, or the nearest if none is; and the interval that they span.
  std::vector<Neighbour> near_runs;
  Interval extent;
  // Unusually wide intervals without runs, in ascending order. The first and last are unbounded.
  std::vector<Interval> gaps;
  // The distance per unit of the varied parameter.
  double unit = 1;
  // The least offset of any run.
  double offset = 0;
  // No run is within the typical run spacing of the line.
  bool is_unsampled = false;
  // The positive positions are evenly spaced on a logarithmic scale.
  bool is_log_spaced = false;
};

class Coverage {
 public:
  // `runs` must outlive this object and what it returns.
  explicit Coverage(const std::vector<ObservedRun>& runs);

  // Whether a run lies within 1.5 typical run spacings of `parameters`.
  bool IsSampled(const Vector& parameters) const;
  LineCoverage ProjectOntoLine(int parameter, Vector parameters) const;

 private:
  const std::vector<ObservedRun>& runs_;
  Matrix whitening_;
  std::vector<Vector> whitened_;
  double radius_ = 0;
};

}  // namespace onset::validation
