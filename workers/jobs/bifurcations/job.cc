// The `bifurcations` step: one task for each scan.
#include <algorithm>

#include "absl/strings/match.h"
#include "base/spelling.h"
#include "workers/jobs/bifurcations/answer.h"
#include "workers/jobs/bifurcations/model_scan.h"
#include "workers/jobs/bifurcations/refinement/rounds.h"
#include "workers/jobs/bifurcations/report.h"
#include "workers/numerics/validation/fitted_equations.h"
#include "workers/results/model/model.h"
#include "workers/results/result_type.h"
#include "workers/results/sindy_fit.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using Spec = v1::BifurcationsSpec;

constexpr int kMaxDoublings = 5;

bool IsLearned(const Spec& spec, const Inputs& inputs) {
  return GetResultType(inputs.at(spec.from())) == ResultType::kModel;
}

// One scan for each recording, unless `at` picks some.
absl::StatusOr<ScanPlan> PlanTimeScans(const Spec& spec, const Model& model, int run_count) {
  if (spec.vary_size() > 1 || spec.compare() || IsRefinementEnabled(spec)) {
    return MakeInvalidArgumentError(
        "vary.time: cannot be combined with a second parameter, `compare` or `refine`");
  }
  MessageList<v1::NamedNumbers> at = spec.at();
  if (at.empty() && run_count > 1) {
    at.Add()->set_name("run");
    for (int run = 0; run < run_count; ++run) at[0].add_values(run);
  }
  std::vector<std::string> parameters = {"time"};
  if (!at.empty()) parameters.emplace_back("run");
  ONSET_ASSIGN_OR_RETURN(ScanPlan plan,
                         ScanPlan::Create(model.labels, parameters, spec.vary(), at));
  plan.is_along_time = true;
  return plan;
}

absl::StatusOr<ScanPlan> MakeScanPlan(const Spec& spec, const Inputs& inputs) {
  if (spec.from().empty())
    return MakeInvalidArgumentError("from: is missing; expected a system or a model");
  if (spec.vary().empty() || spec.vary_size() > 2) {
    return MakeInvalidArgumentError(
        "vary: names {} parameters; expected one or two, as in {{ p = [0, 1] }}", spec.vary_size());
  }
  const v1::Result& input = inputs.at(spec.from());
  if (GetResultType(input) == ResultType::kModel) {
    ONSET_ASSIGN_OR_RETURN(const Model model, LoadModelNames(input));
    if (absl::EqualsIgnoreCase(spec.vary(0).name(), "time") &&
        !FindNameIndex("time", model.parameters)) {
      return PlanTimeScans(spec, model, input.runs().rows_size());
    }
    return ScanPlan::Create(model.variables, model.parameters, spec.vary(), spec.at());
  }
  if (GetResultType(input) != ResultType::kSystem) {
    return MakeInvalidArgumentError("from: \"{}\" is of type {}; expected a system or a model",
                                    spec.from(), input.type());
  }
  ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, MakeReactionSystem(input));
  return ScanPlan::Create(system.variables(), system.parameters(), spec.vary(), spec.at());
}

absl::Status CheckKeys(const Spec& spec, const ScanPlan& plan, const Inputs& inputs) {
  if (spec.doublings() < 0 || spec.doublings() > kMaxDoublings) {
    return MakeInvalidArgumentError("doublings: is {}; expected 0 to {}", spec.doublings(),
                                    kMaxDoublings);
  }
  if (IsLearned(spec, inputs)) {
    const char* key = !spec.start().empty() ? "start" : !spec.bounds().empty() ? "bounds" : nullptr;
    if (key == nullptr) return absl::OkStatus();
    return MakeInvalidArgumentError(
        "{}: is for equations; \"{}\" is a model, which is searched near its training runs", key,
        spec.from());
  }
  if (spec.compare())
    return MakeInvalidArgumentError("compare: is for models; \"{}\" is exact", spec.from());
  if (spec.has_disconnected() && !spec.disconnected() && spec.start().empty()) {
    return MakeInvalidArgumentError(
        "disconnected: is false and `start` is missing; expected a `start`");
  }
  ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, MakeReactionSystem(inputs.at(spec.from())));
  ONSET_RETURN_IF_ERROR(MakeContinuationProblem(system, plan, spec.bounds()).status());
  return MakeExactOptions(spec.start(), plan).status();
}

v1::Result MakeEmptyResult(const ScanPlan& plan, bool is_learned) {
  v1::BifurcationsInfo info;
  info.mutable_variables()->Assign(plan.variables.begin(), plan.variables.end());
  for (const continuation::Axis& axis : plan.axes) {
    v1::NamedNumbers& range = *info.add_varied();
    range.set_name(plan.parameters[axis.parameter]);
    range.add_values(axis.low);
    range.add_values(axis.high);
  }
  for (const int i : plan.scanned) info.add_scanned(plan.parameters[i]);
  info.set_learned(is_learned);
  v1::Result result;
  SetResultType(result, ResultType::kBifurcations);
  result.mutable_detail()->PackFrom(info);
  return result;
}

absl::StatusOr<continuation::ExactSummary> SearchSystem(const Spec& spec, const ScanPlan& plan,
                                                        int scan, const ReactionSystem& system,
                                                        Task& task) {
  ONSET_ASSIGN_OR_RETURN(continuation::ContinuationProblem problem,
                         MakeContinuationProblem(system, plan, spec.bounds()));
  problem.parameters = plan.GetParameters(scan, system.defaults());
  problem.progress = task.progress();
  ONSET_ASSIGN_OR_RETURN(continuation::ExactOptions options, MakeExactOptions(spec.start(), plan));
  options.follow_cycles = ShouldFollowCycles(spec, plan);
  if (spec.has_disconnected()) options.find_disconnected = spec.disconnected();
  if (spec.has_doublings()) options.cycles.max_doublings = spec.doublings();
  return SearchEquations(problem, options);
}

// `diagram` is that of the equations in `input`, whose refits are searched in the same way.
absl::Status ReportFittedPoints(const Spec& spec, int scan, const v1::Result& input,
                                const continuation::Diagram& diagram, Task& task,
                                ScanReport& report) {
  validation::FittedScan fitted{.diagram = diagram,
                                .axes = report.plan().axes,
                                .parameters = report.parameters(),
                                .has_large_residual = HasLargeSindyResidual(input)};
  ONSET_ASSIGN_OR_RETURN(const std::vector<ReactionSystem> members, LoadSindyMembers(input));
  for (const ReactionSystem& member : members) {
    ONSET_ASSIGN_OR_RETURN(auto found, SearchSystem(spec, report.plan(), scan, member, task));
    fitted.member_diagrams.push_back(std::move(found.diagram));
  }
  for (const v1::Run& run : input.runs().rows()) {
    fitted.runs.push_back({.parameters = {run.values().begin(), run.values().end()}});
  }
  const validation::FittedScanSummary summary = ValidateFittedScan(fitted, report.varied());
  for (const auto& estimate : summary.estimates) report.AddEstimate(estimate);
  report.SetVerdict(summary.verdict);
  return absl::OkStatus();
}

absl::Status ScanEquations(const Spec& spec, const ScanPlan& plan, int scan, Task& task,
                           v1::Result& result) {
  const v1::Result& input = task.inputs().at(spec.from());
  ONSET_ASSIGN_OR_RETURN(const auto system, MakeReactionSystem(input));
  ONSET_ASSIGN_OR_RETURN(auto summary, SearchSystem(spec, plan, scan, system, task));
  continuation::Diagram& diagram = summary.diagram;
  ScanReport report(plan, scan, plan.GetParameters(scan, system.defaults()), result);
  // In one parameter, by its value; in two, as found, which puts the codimension-two points last.
  if (plan.axes.size() == 1) {
    std::ranges::sort(diagram.points, {}, [&](continuation::SolutionIndex index) {
      return diagram.at(index).parameters[plan.axes[0].parameter];
    });
  }
  if (IsSindyResult(input)) {
    ONSET_RETURN_IF_ERROR(ReportFittedPoints(spec, scan, input, diagram, task, report));
  } else {
    for (const continuation::SolutionIndex index : diagram.points)
      report.AddExactPoint(diagram.at(index));
    report.SetVerdict(validation::ComputeDiagramVerdict(diagram, plan.axes[0], report.varied()));
  }
  report.AddBranches(diagram);
  report.AddTerminationNotes(diagram);
  if (diagram.branches.empty()) {
    report.AddNote("no isolated equilibrium was found. If there is one, give a `start` near it.");
  }
  if (summary.has_ignored_negative) result.add_notes(kNegativeIgnoredNote);
  return absl::OkStatus();
}

class BifurcationsJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const ScanPlan plan, MakeScanPlan(spec, inputs));
    ONSET_RETURN_IF_ERROR(CheckKeys(spec, plan, inputs));
    const bool is_learned = IsLearned(spec, inputs);
    ONSET_RETURN_IF_ERROR(CheckRefinement(spec, is_learned));
    return JobMetadata{.result = MakeEmptyResult(plan, is_learned),
                       .uses_seed = IsRefinementEnabled(spec)};
  }

  // The state between stages is the result so far.
  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& stage,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const ScanPlan plan, MakeScanPlan(spec, task.inputs()));
    StagePlan next_stage;
    if (IsRefinementEnabled(spec)) {
      ONSET_ASSIGN_OR_RETURN(next_stage, PlanRefinementStage(spec, plan, stage, task));
      if (next_stage.steps.empty()) SummarizeSearch(plan, next_stage.result);
      return next_stage;
    }
    if (stage.index == 0) {
      const bool is_learned = IsLearned(spec, task.inputs());
      v1::Result result = MakeEmptyResult(plan, is_learned);
      if (is_learned) ONSET_RETURN_IF_ERROR(PrepareModelScans(spec, plan, task, result));
      for (int scan = 0; scan < plan.CountScans(); ++scan)
        next_stage.tasks.push_back(std::to_string(scan));
      next_stage.state = result.SerializeAsString();
      return next_stage;
    }
    next_stage.result.ParseFromString(stage.state);
    for (const std::string& output : stage.outputs) {
      v1::Result scan;
      scan.ParseFromString(output);
      MergeScan(scan, next_stage.result);
    }
    SummarizeSearch(plan, next_stage.result);
    return next_stage;
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& task_payload,
                                      Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const ScanPlan plan, MakeScanPlan(spec, task.inputs()));
    const auto scan = IsLearned(spec, task.inputs()) ? ScanModel : ScanEquations;
    v1::Result result;
    ONSET_RETURN_IF_ERROR(scan(spec, plan, std::stoi(task_payload), task, result));
    for (const std::string& note : result.notes()) task.WriteLog(note);
    return result.SerializeAsString();
  }
};

}  // namespace

const JobKind& GetBifurcationsJob() {
  static const BifurcationsJob kind;
  return kind;
}

}  // namespace onset
