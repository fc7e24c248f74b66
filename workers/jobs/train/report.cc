#include "workers/jobs/train/report.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
#include "proto/wire/tables.h"
#include "workers/jobs/train/recipe.h"
#include "workers/numerics/learning/latent/fit.h"
#include "workers/numerics/statistics/descriptive.h"
#include "workers/results/model/latent_member.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using learning::Trial;
using Outcomes = std::vector<const v1::TrainOutcome*>;

Outcomes FilterByPurpose(const v1::TrainState& state, v1::TrainPayload::Purpose purpose) {
  Outcomes chosen;
  for (const v1::TrainOutcome& outcome : state.outcomes()) {
    if (outcome.payload().purpose() == purpose) chosen.push_back(&outcome);
  }
  return chosen;
}

// One kind of error, from all of `outcomes`.
Vector PoolErrors(const Outcomes& outcomes,
                  const google::protobuf::RepeatedField<double>& (v1::TrainOutcome::*errors)()
                      const) {
  Vector pooled;
  for (const v1::TrainOutcome* outcome : outcomes)
    pooled.insert(pooled.end(), (outcome->*errors)().begin(), (outcome->*errors)().end());
  return pooled;
}

// The first member, if it is latent.
absl::StatusOr<std::optional<learning::LatentModel>> ReadLatentMember(const v1::ModelInfo& info,
                                                                      Task& task) {
  if (info.members().empty() || !info.members(0).has_latent()) return std::nullopt;
  ONSET_ASSIGN_OR_RETURN(Array<double> weights,
                         ReadArray<double>(task, {task.job_id(), "weights"}));
  ONSET_ASSIGN_OR_RETURN(learning::LatentModel model,
                         MakeLatentModel(info.members(0).latent(), std::move(weights.values),
                                         info.labels_size(), info.parameters_size()));
  return model;
}

// Writes the arrays "ends" and "hidden", and fills in the scales of state and time. A latent model
// starts from the filter's first state, which is free of the run's gain and offset.
absl::Status DescribeRuns(const TrainRuns& runs, Task& task, v1::ModelInfo& info) {
  const learning::RunList training = runs.ListByRole(v1::ModelInfo::TRAINED);
  const int64_t feature_count = info.labels_size();
  ArrayWriter ends(task, "ends", 0, v1::FLOAT32, Shape{2, feature_count});
  const std::vector<float> zeros(feature_count);
  ONSET_ASSIGN_OR_RETURN(const auto latent, ReadLatentMember(info, task));
  Array<double> hidden({0, latent ? latent->dimension - 1 : 0});
  learning::VarianceAccumulator variance;
  Vector intervals;
  ONSET_RETURN_IF_ERROR(runs.ForEachRun(task, [&](int index, FeatureRun& run) {
    const int64_t last = run.values.row_count() - 1;
    if (std::ranges::binary_search(training, index)) {
      variance.Add(run.values);
      info.set_duration(std::max(info.duration(), run.times.back() - run.times.front()));
      intervals.push_back((run.times.back() - run.times.front()) /
                          static_cast<double>(std::max<int64_t>(last, 1)));
    }
    hidden.values.resize(++hidden.shape[0] * hidden.row_size());
    if (latent && run.failure.empty() && run.values.row_count() >= learning::kMinFrames) {
      const Matrix states = EstimateRun(*latent, {run.parameters, run.times, run.values}).states;
      run.values.GetRow(0)[latent->signal] = static_cast<float>(states(0, 0));
      std::ranges::copy(states.GetRow(0).subspan(1), hidden.GetRow(index).begin());
    }
    if (last < 0 || !run.failure.empty()) {
      ONSET_RETURN_IF_ERROR(ends.Append(ViewBytes<float>(zeros)));
      return ends.Append(ViewBytes<float>(zeros));
    }
    ONSET_RETURN_IF_ERROR(ends.Append(ViewBytes<float>(run.values.GetRow(0))));
    return ends.Append(ViewBytes<float>(run.values.GetRow(last)));
  }));
  for (const double scale : variance.ComputeScale()) info.add_state_scale(scale);
  info.set_frame_interval(statistics::ComputeMedian(intervals, statistics::Interpolation::kHigher));
  if (!hidden.values.empty()) ONSET_RETURN_IF_ERROR(WriteArray(task, "hidden", 0, hidden));
  return ends.Finish();
}

// `model` are the model's errors on `scored` runs.
void AddErrors(const Vector& model, const std::string& scored, const Outcomes& baselines,
               v1::Result& result) {
  v1::Table& table = AddTable(result, "errors", {"predictor", "runs", "median", "mean"});
  table.set_finding(true);
  const auto add = [&](const char* predictor, const Vector& errors) {
    const double mean =
        std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
    const double median = statistics::ComputeMedian(errors, statistics::Interpolation::kHigher);
    AddRow(table, predictor, scored, median, mean);
    return median;
  };
  const double error = add("model", model);
  add("cubic regression", PoolErrors(baselines, &v1::TrainOutcome::run_errors));
  const double nearest =
      add("nearest run", PoolErrors(baselines, &v1::TrainOutcome::nearest_run_errors));
  const double last_value =
      add("last value", PoolErrors(baselines, &v1::TrainOutcome::last_value_errors));
  if (error >= std::min(nearest, last_value)) {
    result.add_notes(fmt::format(
        "The model forecasts {} runs no better than the {} does. The features may not determine "
        "their own future, or noise may dominate: check what rests on it.",
        scored, nearest < last_value ? "nearest run" : "last value"));
  }
}

void AddEquations(const v1::ModelInfo& info, const v1::TrainOutcome& member, bool was_requested,
                  v1::Result& result) {
  if (member.equations().empty()) return;
  v1::Table& table = AddTable(result, "equations", {"feature", "rate"});
  size_t length = 0;
  for (int i = 0; i < info.labels_size(); ++i) {
    AddRow(table, info.labels(i), member.equations(i));
    length = std::max(length, member.equations(i).size());
  }
  table.set_finding(was_requested || length < 120);
}

void AddMethods(const std::vector<Trial>& trials, v1::Result& result) {
  if (trials.empty()) return;
  v1::Table& table = AddTable(result, "methods", {"method", "error", "chosen"});
  const std::vector<learning::Method> chosen = learning::ChooseMethods(trials);
  for (const Trial& trial : trials) {
    if (!trial.failure.empty()) continue;
    AddRow(table, GetMethodName(PackMethod(trial.method)), trial.ComputeScore(),
           std::ranges::count(chosen, trial.method) > 0);
  }
}

void AddLosses(const Outcomes& members, v1::Result& result) {
  constexpr int kMaxPoints = 200;
  v1::Table& table = AddTable(result, "losses", {"member", "step", "loss"});
  for (const v1::TrainOutcome* member : members) {
    const v1::TrainLosses& losses = member->losses();
    for (int i = 0; i < losses.steps_size(); i += 1 + losses.steps_size() / kMaxPoints) {
      AddRow(table, member->payload().index(), losses.steps(i), losses.values(i));
    }
  }
}

}  // namespace

absl::StatusOr<v1::Result> MakeModelResult(const TrainRuns& runs, const v1::TrainState& state,
                                           Task& task) {
  const Outcomes members = FilterByPurpose(state, v1::TrainPayload::MEMBER);
  const std::vector<Trial> trials = ListRankedTrials(state);
  v1::ModelInfo info = runs.info();
  for (const v1::TrainOutcome* member : members) *info.add_members() = member->member();
  ONSET_RETURN_IF_ERROR(DescribeRuns(runs, task, info));

  v1::Result result;
  SetResultType(result, ResultType::kModel);
  result.mutable_detail()->PackFrom(info);
  *result.mutable_runs() = runs.CopyRows();
  const learning::Split split = runs.GetTestSplit();
  if (members.empty()) {
    result.set_summary(fmt::format("no dynamics, from {} runs of under {} frames",
                                   split.training.size(), learning::kMinFrames));
    result.add_notes("The runs are too short to learn from. A search compares their last images.");
    return result;
  }
  std::set<std::string> methods;
  for (const v1::ModelMember& member : info.members())
    methods.insert(GetMethodName(member.method()));
  result.set_summary(
      fmt::format("an ensemble of {} by {}, on {} features of {} runs, with {} held out",
                  members.size(), absl::StrJoin(methods, " and "), info.labels_size(),
                  split.training.size(), split.scored.size()));
  if (const size_t failed_count = runs.ListByRole(v1::ModelInfo::FAILED).size(); failed_count > 0) {
    result.add_notes(fmt::format("Runs left out because they failed or have under {} frames: {}.",
                                 learning::kMinFrames, failed_count));
  }

  const Outcomes baselines = FilterByPurpose(state, v1::TrainPayload::BASELINES);
  if (split.scored.empty()) {
    // The best trial among the members' methods.
    const Trial& trial = *std::ranges::find_if(trials, [&](const Trial& candidate) {
      return std::ranges::count(info.members(), PackMethod(candidate.method),
                                &v1::ModelMember::method) > 0;
    });
    AddErrors(trial.run_errors, split.training.size() > 1 ? "validation" : "training", baselines,
              result);
  } else {
    AddErrors(PoolErrors(members, &v1::TrainOutcome::run_errors), "held-out", baselines, result);
  }
  AddEquations(info, *members.front(), trials.size() <= 1, result);
  AddMethods(trials, result);
  AddLosses(members, result);
  return result;
}

}  // namespace onset
