// Adds the outcome of refinement to the result of its last search.
#pragma once

#include "workers/jobs/bifurcations/refinement/verification.h"

namespace onset {

// Applies refinement::RevisePoints to each scan of `result`, adds a note for each hysteresis loop,
// removes the points outside the searched range, and sorts the rest by scan and position.
void ReportRevision(const ScanLines& lines, const Sweeps& sweeps, v1::Result& result);

// Adds the table `measure_next`, for data that cannot be simulated.
void SuggestMeasurements(const ScanLines& lines, v1::Result& result);

}  // namespace onset
