#include "server/scheduling/plan_dispatch.h"

#include <ctime>
#include <utility>

#include "base/status.h"
#include "server/scheduling/plan_request.h"
#include "storage/compact_result.h"
#include "storage/results.h"

namespace onset {
namespace {

double GetThreadCpuSeconds() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

absl::Status MakeNotQuickError() { return absl::CancelledError("the plan needs a request worker"); }

}  // namespace

absl::StatusOr<v1::JobPlan> TryQuickPlan(const v1::PlanRequest& request,
                                         const WorkContext& context) {
  constexpr double kMaxQuickSeconds = 0.02;
  if (request.ByteSizeLong() > kMaxQuickPlanBytes) return MakeNotQuickError();
  const double deadline = GetThreadCpuSeconds() + kMaxQuickSeconds;
  bool has_large_input = false;
  const auto find_stored = [&](const std::string& ref) {
    return context.store.Read([&](storage::Database& db) -> absl::StatusOr<v1::Result> {
      ONSET_ASSIGN_OR_RETURN(const int64_t id, context.resolve_ref(db, ref));
      has_large_input |= std::cmp_greater(storage::GetResultBodySize(db, id), kMaxQuickPlanBytes);
      if (has_large_input) return MakeNotQuickError();
      return storage::LoadResult(db, id);
    });
  };
  absl::StatusOr<v1::JobPlan> plan =
      ComputePlan(request, find_stored, [&] { return GetThreadCpuSeconds() > deadline; });
  if (has_large_input) return MakeNotQuickError();
  return plan;
}

absl::StatusOr<v1::JobPlan> PlanOnRequestWorker(v1::PlanRequest request,
                                                const WorkContext& context) {
  v1::WorkRequest work;
  *work.mutable_plan() = std::move(request);
  ONSET_ASSIGN_OR_RETURN(const std::string output, RunOnRequestWorker(std::move(work), context));
  v1::JobPlan plan;
  if (plan.ParseFromString(output)) return plan;
  return MakeError(absl::StatusCode::kInternal,
                   "a request worker's plan of {} bytes does not parse", output.size());
}

}  // namespace onset
