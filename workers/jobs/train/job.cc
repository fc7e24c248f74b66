// The train step. Trials on validation runs choose a method, and then each member of the ensemble
// is trained by it, in a task of its own.
#include "workers/jobs/job.h"

#include <algorithm>

#include "onset/v1/dataset.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/features/roles.h"
#include "workers/jobs/train/latent.h"
#include "workers/jobs/train/recipe.h"
#include "workers/jobs/train/report.h"
#include "workers/jobs/train/runs.h"
#include "workers/jobs/train/sindy.h"
#include "workers/numerics/learning/forecast.h"
#include "workers/numerics/learning/ode/polynomial.h"
#include "workers/results/model/model.h"
#include "workers/results/model/ode_member.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Spec = v1::TrainSpec;
using Payload = v1::TrainPayload;
using learning::Method;
using learning::Split;
using learning::Trial;

std::vector<Split> MakeFolds(const TrainRuns& runs, const Task& task) {
  return runs.MakeFolds(task.random().Fork("folds"));
}

// Adds `count` copies of `payload`, with ascending indices, that cycle through `methods`.
void AddTasks(Payload payload, Payload::Purpose purpose, size_t count,
              const std::vector<Method>& methods, StagePlan& stage) {
  payload.set_purpose(purpose);
  for (size_t index = 0; index < count; ++index) {
    payload.set_index(static_cast<int>(index));
    payload.set_method(PackMethod(methods[index % methods.size()]));
    stage.tasks.push_back(payload.SerializeAsString());
  }
}

// A simulation of which every variable is measured has no hidden state and no instrument.
absl::StatusOr<std::vector<Method>> ListCandidates(const Spec& spec, const TrainRuns& runs,
                                                   Task& task) {
  std::vector<Method> methods = ListAllowedMethods(spec);
  ONSET_ASSIGN_OR_RETURN(const v1::Result dataset,
                         LoadSourceDataset(runs.first_source().id(), task));
  v1::DatasetInfo info;
  if (methods.size() > 1 && dataset.detail().UnpackTo(&info) && info.has_recipe() &&
      CountChannels(runs.first_source()) == info.channels_size()) {
    std::erase(methods, Method::kLatent);
  }
  return methods;
}

absl::StatusOr<StagePlan> PlanTrainingStage(const Spec& spec, const TrainRuns& runs,
                                            v1::TrainState& state, Task& task) {
  if (!state.has_signal_choice()) {
    ONSET_ASSIGN_OR_RETURN(const SignalChoice choice, SelectSignal(task, runs.first_source()));
    state.mutable_signal_choice()->set_signal(choice.signal);
    state.mutable_signal_choice()->set_independent_count(choice.independent_count);
  }
  const std::vector<Trial> trials = ListRankedTrials(state);
  const Split split = runs.GetTestSplit();
  const learning::TrainingSetSize size{split.training.size(), split.scored.size(),
                                       state.signal_choice().independent_count()};
  const size_t fold_count = MakeFolds(runs, task).size();
  ONSET_ASSIGN_OR_RETURN(const auto candidates, ListCandidates(spec, runs, task));
  Payload common;
  common.set_signal(state.signal_choice().signal());
  StagePlan stage{.state = state.SerializeAsString(), .progress = trials.empty() ? 0.1 : 0.2};
  for (const Method method : learning::ChooseMethodsToTry(candidates, trials, size)) {
    std::vector<int> dimensions = {spec.dimension()};
    if (method == Method::kLatent && !spec.has_dimension()) dimensions = {2, 1};
    for (const int dimension : dimensions) {
      common.set_dimension(dimension);
      AddTasks(common, Payload::TRIAL, fold_count, {method}, stage);
    }
  }
  if (!stage.tasks.empty()) return stage;

  if (!trials.empty() && !trials.front().failure.empty())
    return MakeFailedPreconditionError("{}", trials.front().failure);
  for (const Trial& trial : trials) {
    if (trial.method == Method::kLatent) common.set_dimension(trial.dimension);
  }
  AddTasks(common, Payload::MEMBER, GetMemberCount(spec),
           trials.empty() ? candidates : learning::ChooseMethods(trials), stage);
  AddTasks(common, Payload::BASELINES, split.scored.empty() ? fold_count : 1, {Method::kPolynomial},
           stage);
  stage.progress = 1;
  return stage;
}

absl::Status RunTrial(const Spec& spec, const SplitRuns& runs, Random random, Task& task,
                      v1::TrainOutcome& outcome) {
  if (outcome.payload().method() == Spec::LATENT) return RunLatentTask(runs, task, outcome);
  ONSET_ASSIGN_OR_RETURN(const learning::Fit fit,
                         FitLearnedField(spec, outcome.payload(), runs.training, random, task));
  const learning::DataSummary statistics = learning::SummarizeData(runs.training);
  outcome.set_noise(statistics.ComputeRelativeNoise());
  for (const learning::Trajectory& run : runs.scored) {
    const learning::Forecaster forecast = learning::MakeForecaster(fit.field, run, statistics);
    outcome.add_run_errors(learning::ComputeRunError(forecast, run, statistics));
    outcome.add_interval_errors(learning::ComputeIntervalError(forecast, run, statistics));
  }
  return absl::OkStatus();
}

absl::Status RunMember(const Spec& spec, const v1::ModelInfo& info, SplitRuns& runs, Random random,
                       Task& task, v1::TrainOutcome& outcome) {
  if (GetMemberCount(spec) > 1) {
    learning::AssignBootstrapWeights(runs.training, random.Fork("bootstrap"));
  }
  if (outcome.payload().method() == Spec::LATENT) return RunLatentTask(runs, task, outcome);
  ONSET_ASSIGN_OR_RETURN(const learning::Fit fit,
                         FitLearnedField(spec, outcome.payload(), runs.training, random, task));
  *outcome.mutable_member() = DescribeLearnedField(fit.field);
  outcome.mutable_member()->set_method(outcome.payload().method());
  *outcome.mutable_losses() = PackLosses(fit.losses);
  const learning::DataSummary statistics = learning::SummarizeData(runs.training);
  for (const learning::Trajectory& run : runs.scored)
    outcome.add_run_errors(learning::ComputeRunError(
        learning::MakeForecaster(fit.field, run, statistics), run, statistics));
  if (outcome.payload().method() == Spec::POLYNOMIAL && outcome.payload().index() == 0) {
    std::vector<std::string> names(info.labels().begin(), info.labels().end());
    names.insert(names.end(), info.parameters().begin(), info.parameters().end());
    for (const std::string& equation : learning::FormatEquations(fit.field, names))
      outcome.add_equations(equation);
  }
  return WriteArray(task, "weights", outcome.payload().index(), FlattenWeights(fit.field));
}

void RunBaselines(const SplitRuns& runs, Random random, v1::TrainOutcome& outcome) {
  const learning::DataSummary statistics = learning::SummarizeData(runs.training);
  const absl::StatusOr<learning::Fit> cubic =
      learning::FitPolynomial(runs.training, {.threshold = 0}, random);
  for (const learning::Trajectory& run : runs.scored) {
    outcome.add_run_errors(
        cubic.ok() ? learning::ComputeRunError(
                         learning::MakeForecaster(cubic->field, run, statistics), run, statistics)
                   : learning::kMaxForecastError);
    outcome.add_last_value_errors(learning::ComputeLastValueError(run, statistics));
    outcome.add_nearest_run_errors(
        learning::ComputeNearestRunError(runs.training, run, statistics));
  }
}

class TrainJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    if (spec.method() == Spec::SINDY) return ValidateSindySpec(spec, inputs);
    ONSET_RETURN_IF_ERROR(CheckTrainKeys(spec));
    ONSET_ASSIGN_OR_RETURN(const TrainRuns runs, TrainRuns::Create(spec, inputs));
    JobMetadata metadata{.uses_seed = true, .memory_bytes = 400 << 20};
    SetResultType(metadata.result, ResultType::kModel);
    metadata.result.mutable_detail()->PackFrom(runs.info());
    *metadata.result.mutable_runs() = runs.CopyRows();
    metadata.storage_bytes =
        (int64_t{GetMemberCount(spec)} << 17) +
        int64_t{8} * metadata.result.runs().rows_size() * runs.info().labels_size();
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    if (spec.method() == Spec::SINDY) return RunSindy(spec, task);
    ONSET_ASSIGN_OR_RETURN(const TrainRuns runs, TrainRuns::Create(spec, task.inputs()));
    if (runs.GetTestSplit().training.empty())
      return MakeInvalidArgumentError("from: these features have no runs; expected at least 1");
    v1::TrainState state;
    state.ParseFromString(previous.state);
    for (const std::string& output : previous.outputs)
      state.add_outcomes()->ParseFromString(output);
    if (runs.has_dynamics() &&
        std::ranges::none_of(state.outcomes(), &v1::TrainOutcome::has_member))
      return PlanTrainingStage(spec, runs, state, task);
    StagePlan stage;
    ONSET_ASSIGN_OR_RETURN(stage.result, MakeModelResult(runs, state, task));
    return stage;
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& task_payload,
                                      Task& task) const override {
    v1::TrainOutcome outcome;
    outcome.mutable_payload()->ParseFromString(task_payload);
    const Payload& payload = outcome.payload();
    ONSET_ASSIGN_OR_RETURN(const TrainRuns all, TrainRuns::Create(spec, task.inputs()));
    Split split = all.GetTestSplit();
    if (payload.purpose() == Payload::TRIAL ||
        (payload.purpose() == Payload::BASELINES && split.scored.empty())) {
      split = MakeFolds(all, task)[payload.index()];
    }
    const Random random = task.random()
                              .Fork(payload.purpose() == Payload::MEMBER ? "member" : "trial")
                              .Fork(payload.index());
    ONSET_ASSIGN_OR_RETURN(SplitRuns runs, all.LoadSplit(task, std::move(split), payload.signal(),
                                                         random.Fork("runs")));
    if (payload.purpose() == Payload::TRIAL) {
      const absl::Status status = RunTrial(spec, runs, random, task, outcome);
      // Another method may still succeed.
      if (absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status)) {
        outcome.set_failure(std::string(status.message()));
        task.WriteLog(
            fmt::format("{} failed: {}", GetMethodName(payload.method()), outcome.failure()));
      } else {
        ONSET_RETURN_IF_ERROR(status);
      }
    } else if (payload.purpose() == Payload::MEMBER) {
      ONSET_RETURN_IF_ERROR(RunMember(spec, all.info(), runs, random, task, outcome));
    } else {
      RunBaselines(runs, random, outcome);
    }
    return outcome.SerializeAsString();
  }
};

}  // namespace

const JobKind& GetTrainJob() {
  static const TrainJob job;
  return job;
}

}  // namespace onset
