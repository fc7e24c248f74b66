// Combines the restarts of a physics-informed network with the Gauss-Newton inference.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/inverse/inference.h"
#include "workers/numerics/inverse/pinn/trainer.h"

namespace onset::inverse {

// A trained restart. Spans of restarts are not empty, and are sorted by ascending `loss`.
struct PinnRestart {
  int index = 0;
  double loss = 0;
  PinnState state;
};

// The restarts whose loss is at most 10 times the least, and in which some unknown differs by more
// than 5% from each selected restart of lower loss.
std::vector<const PinnRestart*> SelectDistinctRestarts(std::span<const PinnRestart> restarts);

// Multiplies `errors` by sqrt(1 + z^2), where z is the largest |a[j] - b[j]| / errors[j]. One
// factor serves all unknowns, since two estimates may agree on any one by chance.
void InflateStandardErrors(const Vector& a, const Vector& b, Vector& errors);

// Replaces the estimate, solutions and residual of `inference` by those of `restarts`, inflates its
// standard errors by the difference between the two estimates, and updates its verdict.
void ApplyPinnRestarts(const Problem& problem, const PinnOptions& options,
                       std::span<const PinnRestart> restarts, Inference& inference);

}  // namespace onset::inverse
