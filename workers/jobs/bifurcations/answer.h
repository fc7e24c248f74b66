// The answers, the summary and the table "scans" of a finished search.
#pragma once

#include "onset/v1/result.pb.h"
#include "workers/jobs/bifurcations/plan.h"

namespace onset {

// Derives them from the points and verdicts of `result`, and limits its notes. Replaces the output
// of an earlier call.
void SummarizeSearch(const ScanPlan& plan, v1::Result& result);

}  // namespace onset
