// Chooses the intervals of a scan in which refinement simulates.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/continuation/diagram.h"
#include "workers/numerics/validation/coverage.h"
#include "workers/numerics/validation/point_status.h"

namespace onset::refinement {

using continuation::Kind;
using validation::Interval;
using validation::PointStatus;

// Ranges of the varied parameter.
struct ScanRanges {
  // No run is simulated outside this interval.
  Interval GetLimits() const { return sampled.ComputeHull(searched); }
  // The sample spacing at which a verification sweep has converged.
  double GetResolution() const { return 0.002 * sampled.width(); }

  Interval searched;
  // Spanned by the training runs.
  Interval sampled;
};

// A bifurcation point of one scan. `position` and `interval` are values of the varied parameter.
struct ScanPoint {
  Kind kind = Kind::kTransition;
  PointStatus status = PointStatus::kPredicted;
  double position = 0;
  Interval interval;
};

struct Window {
  // The estimated positions of the changes.
  Interval core;
  // `core` with its uncertainty and margin.
  Interval extent;
};

// Returns disjoint windows within `limits`, in ascending order. Candidates whose cores are within
// `merge_distance` are merged, so that the two folds of a hysteresis loop get one window.
std::vector<Window> MergeWindows(std::vector<Window> candidates, double merge_distance,
                                 Interval limits);

// Returns the windows around `points` and around the wide `gaps` in the training runs. Each extends
// at least `margin` * ranges.sampled.width() beyond its core, unless a neighbour or limit is
// nearer.
std::vector<Window> ChooseWindows(std::span<const ScanPoint> points, std::span<const Interval> gaps,
                                  const ScanRanges& ranges, double margin);

}  // namespace onset::refinement
