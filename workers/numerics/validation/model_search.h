// Searches a learned model: detects changes in the runs, and refines them by those of the model's
// bifurcation points that are consistent with the runs.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/validation/verdict.h"

namespace onset::validation {

struct SearchOptions {
  bool follow_cycles = true;
  bool find_transitions = true;
  // The name of the first axis's parameter, for the verdict.
  std::string parameter_name;
  ValidationOptions validation;
  Progress progress = IgnoreProgress;
};

struct SearchSummary {
  // The branches of the members' mean field, for figures. Its points are not validated.
  Diagram diagram;
  // In ascending order along each line. An unbounded interval is clipped to the first axis.
  std::vector<BifurcationEstimate> estimates;
  // One for each estimate: the matching change in the runs, if any.
  std::vector<std::optional<Change>> changes;
  ScanVerdict verdict;
  // With one axis: the runs along it, which point into the ensemble, and their labels and changes.
  LineCoverage line;
  Observations observations;
};

// Searches along one axis, or in the plane of two, with the other `parameters` fixed. If `ensemble`
// has no members, every estimate is kObserved.
absl::StatusOr<SearchSummary> SearchModel(const Ensemble& ensemble, const FeatureRoles& roles,
                                          const std::vector<Axis>& axes, const Vector& parameters,
                                          const SearchOptions& options = {});

}  // namespace onset::validation
