// The `infer` step. Gauss-Newton runs in the last PlanNextStage; a pinn's restarts are tasks before
// it.
#include <set>

#include "proto/wire/tables.h"
#include "workers/jobs/infer/pinn.h"
#include "workers/jobs/infer/report.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using inverse::Field;
using inverse::Inference;
using inverse::Problem;
using Spec = v1::InferSpec;

// The patterns' tiles. If `should_store`, the patterns also become the array "observed".
absl::StatusOr<Problem> LoadProblem(const Spec& spec, const InferPlan& plan, Task& task,
                                    bool should_store) {
  ONSET_ASSIGN_OR_RETURN(const auto patterns,
                         LoadPatterns(plan, task.inputs().at(spec.from()), task));
  for (size_t i = 0; i < patterns.size() && should_store; ++i) {
    ONSET_RETURN_IF_ERROR(WriteArray(task, "observed", i, patterns[i].values));
  }
  return inverse::MakeProblem(plan.MakeEquations(), patterns);
}

// Stores each fitted field, and checks those of the excerpt by simulation.
absl::Status StoreAndCheckFields(const Spec& spec, const InferPlan& plan, const Problem& problem,
                                 const Inference& inference, Task& task, v1::Result& result) {
  const Shape shape = {plan.system->state_size(), plan.dataset.height(), plan.dataset.width()};
  const Boundary boundary =
      plan.dataset.boundary() == v1::PERIODIC ? Boundary::kPeriodic : Boundary::kReflect;
  const bool should_check =
      inference.verdict == inverse::Verdict::kFitted && (!spec.has_check() || spec.check());
  const Problem excerpt = MakeExcerpt(problem);
  std::map<int, inverse::Reproduction> checks;
  for (int pattern = 0; pattern < std::ssize(plan.runs); ++pattern) {
    const Field fitted = AssembleField(problem, inference.best.fields, pattern, shape);
    ONSET_RETURN_IF_ERROR(WriteArray(task, "fitted", pattern, fitted));
    const auto tile = std::ranges::find(excerpt.tiles, pattern, &inverse::Tile::pattern);
    if (!should_check || tile == excerpt.tiles.end()) continue;
    ONSET_ASSIGN_OR_RETURN(
        checks[pattern], ReproducePattern(problem.equations, *tile, fitted, inference.best.unknowns,
                                          boundary, task.random().Fork("check").Fork(pattern),
                                          [&](double /*done*/) { return task.progress()(1); }));
    if (checks[pattern].simulated.values.empty()) continue;
    ONSET_RETURN_IF_ERROR(WriteArray(task, "simulated", pattern, checks[pattern].simulated));
  }
  if (should_check) DescribeChecks(plan, checks, result);
  return absl::OkStatus();
}

void NoteUnusedPatterns(const InferPlan& plan, const Problem& problem, v1::Result& result) {
  std::set<int> used;
  for (const inverse::Tile& tile : problem.tiles) used.insert(tile.pattern);
  if (used.size() == plan.runs.size()) return;
  result.add_notes(fmt::format(
      "{} of {} runs were left out, as they show no pattern or lack a channel that the first has.",
      plan.runs.size() - used.size(), plan.runs.size()));
}

absl::StatusOr<v1::Result> RunInference(const Spec& spec, const InferPlan& plan,
                                        const Problem& problem,
                                        const std::optional<PinnRestarts>& pinn, Task& task) {
  inverse::InferenceOptions options = plan.options;
  options.progress = task.progress();
  ONSET_ASSIGN_OR_RETURN(Inference inference,
                         InferParameters(problem, options, task.random().Fork("fit")));
  if (pinn) pinn->OverrideEstimate(problem, inference);
  v1::Result result = DescribeInference(plan, inference);
  v1::FitInfo info = plan.MakeFitInfo();
  info.set_verdict(GetVerdictName(inference));
  info.set_misfit(inference.residual.total);
  if (!inference.best.fields.empty()) {
    NoteUnusedPatterns(plan, problem, result);
    ONSET_RETURN_IF_ERROR(StoreAndCheckFields(spec, plan, problem, inference, task, result));
    if (!pinn) info.set_stencil(GetName(inference.best.stencil));
  }
  if (pinn) ONSET_RETURN_IF_ERROR(pinn->AddToResult(task, info, result));
  result.mutable_detail()->PackFrom(info);
  return result;
}

class InferJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const InferPlan plan, InferPlan::Create(spec, inputs));
    const v1::FitInfo info = plan.MakeFitInfo();
    JobMetadata metadata = {.uses_seed = true,
                            .memory_bytes = plan.EstimateMemoryBytes(),
                            .storage_bytes = 16 * info.patterns() * info.variables_size() *
                                             info.height() * info.width()};
    SetResultType(metadata.result, ResultType::kFit);
    metadata.result.mutable_detail()->PackFrom(info);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const InferPlan plan, InferPlan::Create(spec, task.inputs()));
    ONSET_ASSIGN_OR_RETURN(const Problem problem,
                           LoadProblem(spec, plan, task, previous.index == 0));
    StagePlan stage;
    std::optional<PinnRestarts> pinn;
    if (previous.index > 0) {
      ONSET_ASSIGN_OR_RETURN(pinn, PinnRestarts::ParseOutputs(plan, previous.outputs));
    } else if (plan.pinn && !problem.tiles.empty()) {
      for (int restart = 0; restart < plan.restart_count; ++restart)
        stage.tasks.push_back(std::to_string(restart));
      stage.progress = 0.95;
      return stage;
    }
    ONSET_ASSIGN_OR_RETURN(stage.result, RunInference(spec, plan, problem, pinn, task));
    return stage;
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& task_payload,
                                      Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const InferPlan plan, InferPlan::Create(spec, task.inputs()));
    ONSET_ASSIGN_OR_RETURN(const Problem problem,
                           LoadProblem(spec, plan, task, /*should_store=*/false));
    return RunPinnRestart(plan, problem, std::stoi(task_payload), task);
  }
};

}  // namespace

const JobKind& GetInferJob() {
  static const InferJob kind;
  return kind;
}

}  // namespace onset
