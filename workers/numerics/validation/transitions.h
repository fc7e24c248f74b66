// Locates an observed change by a model's forecasts. No eigenvalue need cross: the initial state
// may pass from one basin of attraction to another.
#pragma once

#include <vector>

#include "workers/numerics/validation/changes.h"
#include "workers/numerics/validation/detections.h"

namespace onset::validation {

// A detection for each member whose forecasts, from the median initial state of the runs, reproduce
// at least half of `change`. `parameters` are those of the scan, and `parameter` indexes the varied
// one.
std::vector<MemberDetection> LocateTransition(const Ensemble& ensemble, const LineCoverage& line,
                                              const Change& change, const Vector& parameters,
                                              int parameter, const ValidationOptions& options);

}  // namespace onset::validation
