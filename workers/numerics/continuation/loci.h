// Curves of fold, Hopf and Turing points in two parameters, with their codimension-two points.
#pragma once

#include <vector>

#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

struct CrossSection {
  Axis axis;
  Vector parameters;
};

// Lines across the plane of the two axes of `problem`, in both directions. Their bifurcation points
// seed the curves.
std::vector<CrossSection> MakeCrossSections(const ContinuationProblem& problem);

// Adds to `diagram` the curve through each of `seeds`, once. `problem` has two axes. Seeds other
// than fold, Hopf and Turing points are ignored.
void FollowLoci(const ContinuationProblem& problem, const std::vector<Solution>& seeds,
                Diagram& diagram);

}  // namespace onset::continuation
