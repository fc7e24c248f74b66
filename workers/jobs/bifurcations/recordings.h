// The tables "recordings" and "traces", which describe the runs of a scan.
#pragma once

#include "workers/jobs/bifurcations/report.h"
#include "workers/jobs/bifurcations/runs.h"
#include "workers/numerics/validation/model_search.h"

namespace onset {

// `first_run` is the first element of the searched ensemble's runs, which are in the order of
// `measured.origins`.
absl::Status AddRecordings(const Model& model, const MeasuredRuns& measured,
                           const validation::ObservedRun* first_run,
                           const validation::SearchSummary& summary, ResultSource& source,
                           ScanReport& report);

}  // namespace onset
