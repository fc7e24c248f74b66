// Where a plan is computed: in the coordinator if that is quick, or else on a request worker.
#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "onset/v1/request_worker.pb.h"
#include "server/request_worker/launch.h"

namespace onset {

// The largest request, and the largest stored input, that the coordinator plans with itself.
inline constexpr size_t kMaxQuickPlanBytes = 256 << 10;

// Plans on the calling thread. Returns a CancelledError if that would pass kMaxQuickPlanBytes or
// 20 ms of processor time, which is less than a request worker takes to start.
absl::StatusOr<v1::JobPlan> TryQuickPlan(const v1::PlanRequest& request,
                                         const WorkContext& context);

absl::StatusOr<v1::JobPlan> PlanOnRequestWorker(v1::PlanRequest request,
                                                const WorkContext& context);

}  // namespace onset
