#include "server/scheduling/plan_request.h"

#include <algorithm>
#include <utility>

#include "base/digest.h"
#include "base/status.h"
#include "proto/wire/study_text.h"
#include "server/scheduling/planner.h"
#include "workers/jobs/steps.h"

namespace onset {
namespace {

absl::Status AddPlannedJobs(const std::vector<google::protobuf::Any>& specs, const PlanScope& scope,
                            v1::JobPlan& plan) {
  ONSET_ASSIGN_OR_RETURN(std::vector<storage::NewJob> jobs, PlanJobs(specs, scope));
  for (storage::NewJob& job : jobs) {
    v1::PlannedJob& planned = *plan.add_jobs();
    planned.set_name(job.name);
    planned.set_kind(job.kind);
    *planned.mutable_spec() = std::move(job.spec);
    planned.set_key(job.key);
    planned.set_stream(job.stream);
    planned.set_memory(job.memory);
    planned.set_storage(job.storage);
    for (const auto& [name, index] : job.job_inputs) (*planned.mutable_after())[name] = index;
    for (const auto& [name, id] : job.stored_inputs) (*planned.mutable_stored())[name] = id;
    if (job.result) *planned.mutable_result() = *std::move(job.result);
  }
  return absl::OkStatus();
}

// A repeated submission gets no jobs, so that its names are not resolved again.
absl::Status PlanStudy(const v1::Study& study, bool is_repeat, PlanScope scope, v1::JobPlan& plan) {
  ONSET_RETURN_IF_ERROR(AddErrorContext("name", CheckName("a study's name", study.name())));
  if (!(study.time_limit() >= 0))
    return MakeInvalidArgumentError("time_limit: it is {}; expected >= 0", study.time_limit());
  plan.set_name(study.name());
  plan.set_priority(study.priority());
  plan.set_seed(study.seed());
  plan.set_time_limit(study.time_limit());
  plan.set_digest(Digest().Add(WriteStudyText(study)).Finish());
  if (is_repeat) return absl::OkStatus();
  ONSET_ASSIGN_OR_RETURN(const auto specs, ListSteps(study));
  scope.seed = study.seed();
  return AddPlannedJobs(specs, scope, plan);
}

}  // namespace

absl::StatusOr<v1::JobPlan> ComputePlan(
    const v1::PlanRequest& request,
    const std::function<absl::StatusOr<v1::Result>(const std::string&)>& find_stored,
    const std::function<bool()>& is_cancelled) {
  const v1::ChildSteps& children = request.children();
  const v1::SubmitRequest& submission = request.submission();
  const PlanScope scope = {children.seed(), children.parent(), find_stored, is_cancelled};
  v1::JobPlan plan;
  if (request.has_children()) {
    ONSET_RETURN_IF_ERROR(
        AddPlannedJobs({children.specs().begin(), children.specs().end()}, scope, plan));
  } else if (submission.has_toml()) {
    v1::Study study;
    ONSET_ASSIGN_OR_RETURN(const KeyLines keys,
                           ReadStudyText(submission.toml(), kSubmittedFileName, {}, study));
    ONSET_RETURN_IF_ERROR(keys.AddLocation(PlanStudy(study, request.is_repeat(), scope, plan)));
    for (const auto& [path, line] : keys.lines) {
      if (std::ranges::count(path, '.') <= 1) (*plan.mutable_lines())[path] = line;
    }
  } else {
    ONSET_RETURN_IF_ERROR(PlanStudy(submission.study(), request.is_repeat(), scope, plan));
  }
  return plan;
}

std::vector<storage::NewJob> TakeJobs(v1::JobPlan& plan) {
  std::vector<storage::NewJob> jobs;
  for (v1::PlannedJob& planned : *plan.mutable_jobs()) {
    jobs.push_back({.name = planned.name(),
                    .kind = planned.kind(),
                    .spec = std::move(*planned.mutable_spec()),
                    .key = planned.key(),
                    .stream = planned.stream(),
                    .memory = planned.memory(),
                    .storage = planned.storage(),
                    .job_inputs = {planned.after().begin(), planned.after().end()},
                    .stored_inputs = {planned.stored().begin(), planned.stored().end()}});
    if (planned.has_result()) jobs.back().result = std::move(*planned.mutable_result());
  }
  plan.clear_jobs();
  return jobs;
}

}  // namespace onset
