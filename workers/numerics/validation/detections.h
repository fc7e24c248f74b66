// Clusters the bifurcation points that the members of an ensemble detect.
#pragma once

#include <vector>

#include "workers/numerics/continuation/diagram.h"
#include "workers/numerics/continuation/problem.h"
#include "workers/numerics/validation/coverage.h"

namespace onset::validation {

using continuation::Axis;
using continuation::Diagram;
using continuation::Kind;
using continuation::Solution;
using continuation::SolutionIndex;

// One member's point.
struct MemberDetection {
  int member = 0;
  Solution solution;
  // The side, -1 or 1, on which a fold's branches exist or a Hopf point's is less stable.
  int side = 0;
  // The point's index in the member's diagram. Unused for a transition.
  SolutionIndex index;
};

// The detections for a diagram's points, whose sides are taken along `parameter`.
std::vector<MemberDetection> ListDetections(const Diagram& diagram, int member, int parameter);

// One point, detected by at least half of the members.
struct DetectionCluster {
  // The detections' median, entry by entry.
  Solution solution;
  // The 95% prediction interval of the first axis's parameter for one more member.
  Interval prediction_interval;
  // The most central detection is first.
  std::vector<MemberDetection> detections;
};

// The half width of the 95% prediction interval for one more member, from the members'
// `deviations` from the estimate.
double ComputePredictionHalfWidth(Vector deviations);

// Whether `a` and `b` have the same kind, and the scaled distance between them is at most 1: the
// units are 1.5 standard deviations of the state, and 15% of each axis.
bool ArePointsSimilar(const Ensemble& ensemble, const std::vector<Axis>& axes, const Solution& a,
                      const Solution& b);

// The clusters are in ascending order along `axes[0]`.
std::vector<DetectionCluster> ClusterDetections(const Ensemble& ensemble,
                                                const std::vector<Axis>& axes,
                                                std::vector<MemberDetection> detections);

// The point of `exact` that `learned` estimates, or null: the nearest of a compatible kind, with
// sum |offset| / axis width < 0.2. `exact_axes` are `axes` with the exact system's parameter
// indices.
const Solution* FindExactMatch(const Solution& learned, const std::vector<Axis>& axes,
                               const std::vector<const Solution*>& exact,
                               const std::vector<Axis>& exact_axes);

}  // namespace onset::validation
