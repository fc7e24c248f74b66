// Classifies runs into regimes by their statistics. An ambiguous run is not labelled.
#pragma once

#include <optional>
#include <vector>

#include "workers/numerics/validation/coverage.h"
#include "workers/numerics/validation/options.h"

namespace onset::validation {

// For each run: whether it has the property, or nullopt if that is undetermined.
using Labels = std::vector<std::optional<bool>>;

// A feature that measures spatial contrast.
struct PatternFeature {
  int index = 0;
  // The mean of the same channel, if that is a feature too.
  std::optional<int> mean_index;
  // The feature is a log10.
  bool is_logarithmic = false;

  double GetContrast(const Vector& levels) const {
    return is_logarithmic ? std::pow(10, levels[index]) : levels[index];
  }
};

// True for a sustained oscillation, and false for a run at or approaching rest. `scale` is the
// signal's standard deviation over all runs; an amplitude <= 1e-4 * `scale` counts as rest.
Labels ClassifyOscillation(const std::vector<Neighbour>& runs, double scale,
                           const ValidationOptions& options);

// True if successive cycles alternate. Only runs whose `oscillation` is true are labelled.
Labels ClassifyDoubling(const std::vector<Neighbour>& runs, const Labels& oscillation,
                        const ValidationOptions& options);

// True if successive frames alternate, as the events of a map do past its period doubling.
Labels ClassifyAlternation(const std::vector<Neighbour>& runs, const ValidationOptions& options);

// True if the contrast exceeds `options.min_effect_ratio` times that of the least patterned runs.
// No run is labelled if the contrast is correlated with the mean, as for a static structure.
Labels ClassifyPattern(const std::vector<Neighbour>& runs, const PatternFeature& feature,
                       const ValidationOptions& options);

// True above the largest gap in `values`. No run is labelled if that gap is under 15% of their
// range. A NaN is never labelled.
Labels ClassifyLevel(const Vector& values);

// `values` at the runs that have `label`.
Vector SelectValues(const Vector& values, const Labels& labels, bool label);

}  // namespace onset::validation
