#include "workers/jobs/classify/final_states.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "base/status.h"
#include "workers/numerics/execution/parallel.h"
#include "workers/numerics/learning/ensemble_forecast.h"
#include "workers/results/feature_set.h"
#include "workers/results/model/model.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

// For each step, in standard deviations: far below a model's error, and cheap over thousands of
// runs.
constexpr double kTolerance = 1e-5;

absl::StatusOr<FinalStates> LoadMeasuredStates(ResultSource& source, const v1::Result& features) {
  const auto& names = features.runs().parameters();
  FinalStates states{.parameters = {names.begin(), names.end()}};
  ONSET_RETURN_IF_ERROR(ForEachFeatureRun(source, features, [&](int64_t index, FeatureRun& run) {
    if (run.failure.empty() && run.values.row_count() > 0) {
      const std::span<const float> end = run.values.GetRow(run.values.row_count() - 1);
      states.runs.push_back(
          {.index = index, .parameters = run.parameters, .measured = {end.begin(), end.end()}});
    }
    return absl::OkStatus();
  }));
  return states;
}

absl::StatusOr<FinalStates> ForecastFinalStates(ResultSource& source, const v1::Result& result,
                                                const Progress& progress) {
  ONSET_ASSIGN_OR_RETURN(const Model model, LoadForecastModel(source, result));
  FinalStates states{.parameters = model.parameters, .has_model = true};
  size_t next = 0;
  // For each of `states.runs`: its ModelRun, and its first and last times.
  std::vector<std::pair<const ModelRun*, std::array<double, 2>>> forecasts;
  for (int ordinal = 0; ordinal < std::ssize(model.sources); ++ordinal) {
    ONSET_ASSIGN_OR_RETURN(const v1::Result features, source.GetResult(model.sources[ordinal]));
    ONSET_RETURN_IF_ERROR(ForEachFeatureRun(source, features, [&](int64_t index, FeatureRun& data) {
      const ModelRun& run = model.runs.at(next++);
      if (run.role == ModelRun::Role::kFailed) return absl::OkStatus();
      forecasts.push_back({&run, {data.times.front(), data.times.back()}});
      states.runs.push_back({.source = ordinal,
                             .index = index,
                             .is_held_out = run.role == ModelRun::Role::kHeldOut,
                             .parameters = run.parameters,
                             .measured = run.final_state});
      return absl::OkStatus();
    }));
  }
  std::atomic<int> diverged_count = 0;
  const auto forecast = [&](int64_t i) {
    const auto& [run, span] = forecasts[i];
    const std::optional<Vector> end = learning::ComputeMedianFinalState(
        model.ForecastEnsemble(run->initial_state, run->parameters, span, kTolerance));
    diverged_count += end ? 0 : 1;
    states.runs[i].forecast = end.value_or(run->initial_state);
  };
  if (!ParallelFor(std::ssize(forecasts), progress, forecast))
    return absl::CancelledError("cancelled");
  if (diverged_count > 0) {
    states.notes.push_back(
        fmt::format("The forecasts of {} runs blew up; their first frames stand in for them.",
                    diverged_count.load()));
  }
  if (std::ranges::none_of(states.runs, &FinalState::is_held_out)) {
    states.notes.emplace_back(
        "The model was trained on all these runs, which flatters its forecasts. Give the train "
        "step a holdout.");
  }
  return states;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> GetParameterNames(const std::string& from,
                                                           const Inputs& inputs) {
  if (from.empty())
    return MakeInvalidArgumentError("from: the key is missing; it must name a model or features");
  const v1::Result& result = inputs.at(from);
  if (GetResultType(result) == ResultType::kFeatures) {
    return std::vector(result.runs().parameters().begin(), result.runs().parameters().end());
  }
  if (GetResultType(result) != ResultType::kModel) {
    return MakeInvalidArgumentError("from: must be a model or features, but is of type {}",
                                    result.type());
  }
  ONSET_ASSIGN_OR_RETURN(Model model, LoadModelNames(result));
  return std::move(model.parameters);
}

absl::StatusOr<std::vector<v1::Result>> LoadSourceFeatures(ResultSource& source,
                                                           const v1::Result& from) {
  std::vector<int64_t> ids = {from.id()};
  if (GetResultType(from) == ResultType::kModel) {
    ONSET_ASSIGN_OR_RETURN(const Model model, LoadModel(source, from));
    ids = model.sources;
  }
  std::vector<v1::Result> sources;
  for (const int64_t id : ids) {
    ONSET_ASSIGN_OR_RETURN(sources.emplace_back(), source.GetResult(id));
  }
  return sources;
}

absl::StatusOr<FinalStates> LoadFinalStates(ResultSource& source, const v1::Result& from,
                                            const Progress& progress) {
  return GetResultType(from) == ResultType::kModel ? ForecastFinalStates(source, from, progress)
                                                   : LoadMeasuredStates(source, from);
}

}  // namespace onset
