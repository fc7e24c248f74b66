// Revises the points of a scan by the brackets of its verification sweeps.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/validation/refinement/sweep.h"

namespace onset::refinement {

struct Revision {
  // The input points in their order, then the changes that only the sweeps detected.
  std::vector<ScanPoint> points;
  // One for each point: the sweep that verified it, or null.
  std::vector<const VerificationSweep*> sweeps;
  // The intervals of the varied parameter in which two states coexist.
  std::vector<Interval> hysteresis_loops;
};

// A point that matches a bracket becomes kVerified, and one that the sweeps should have detected
// but did not becomes kRejected. Only the `sweeps` of `scan` are read; they must outlive the
// result.
Revision RevisePoints(std::vector<ScanPoint> points, int scan,
                      std::span<const VerificationSweep> sweeps, const ScanRanges& ranges);

}  // namespace onset::refinement
