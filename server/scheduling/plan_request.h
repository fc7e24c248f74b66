// Planning as a function from one message to another, so that any process can do it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/request_worker.pb.h"
#include "storage/jobs.h"

namespace onset {

// The name of a submitted study's text, in "FILE:LINE: ".
inline constexpr const char* kSubmittedFileName = "study";

// `find_stored` and `is_cancelled` are those of PlanScope.
absl::StatusOr<v1::JobPlan> ComputePlan(
    const v1::PlanRequest& request,
    const std::function<absl::StatusOr<v1::Result>(const std::string&)>& find_stored,
    const std::function<bool()>& is_cancelled);

// Moves the jobs out of `plan`.
std::vector<storage::NewJob> TakeJobs(v1::JobPlan& plan);

}  // namespace onset
