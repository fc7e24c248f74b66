// Initial estimates: multi-start least squares on local averages of the equations, which are
// insensitive to noise, from random parameters of many scales.
#pragma once

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "base/random.h"
#include "workers/numerics/inverse/gauss_newton.h"

namespace onset::inverse {

struct SearchOptions {
  // Initial values for half of the attempts, by index among the unknowns.
  std::map<int, double> guesses;
  int max_starts = 4;
  Progress progress = IgnoreProgress;
};

// The distinct minima, by ascending cost. Empty if the equations were never finite.
absl::StatusOr<std::vector<Estimate>> FindInitialEstimates(const Problem& problem,
                                                           const SearchOptions& options,
                                                           const Random& random);

// A field for each tile of `problem`: the data, with each unobserved variable predicted by a
// regression on `estimate`, which is a fit to `excerpt`.
std::vector<Field> ExtendFields(const Problem& excerpt, const Estimate& estimate,
                                const Problem& problem);

}  // namespace onset::inverse
