#include "workers/results/model/model.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "onset/v1/features.pb.h"
#include "proto/wire/tables.h"
#include "workers/numerics/learning/forecast.h"
#include "workers/numerics/statistics/descriptive.h"
#include "workers/results/model/latent_member.h"
#include "workers/results/model/ode_member.h"

namespace onset {
namespace {

absl::Status LoadRuns(ResultSource& source, const v1::Result& result, const v1::ModelInfo& info,
                      Model& model) {
  ONSET_ASSIGN_OR_RETURN(const Array<float> ends,
                         ReadArray<float>(source, {.result = result.id(), .name = "ends"}));
  int64_t count = 0;
  for (const v1::ModelInfo::Source& features : info.sources()) count += features.roles_size();
  const int size = info.labels_size();
  if (ends.shape != Shape{count, 2, size} || count != result.runs().rows_size()) {
    return MakeError(absl::StatusCode::kDataLoss,
                     "model {} has {} runs and \"ends\" of shape ({}); expected {} and ({}, 2, {})",
                     result.id(), result.runs().rows_size(), absl::StrJoin(ends.shape, ", "), count,
                     count, size);
  }
  for (const v1::ModelInfo::Source& features : info.sources()) {
    model.sources.push_back(features.id());
    for (int index = 0; index < features.roles_size(); ++index) {
      const int row = static_cast<int>(model.runs.size());
      const auto& values = result.runs().rows(row).values();
      const std::span<const float> states = ends.GetRow(row);
      model.runs.push_back({.source = features.id(),
                            .index = index,
                            .role = static_cast<ModelRun::Role>(features.roles(index)),
                            .parameters = {values.begin(), values.end()},
                            .initial_state = {states.begin(), states.begin() + size},
                            .final_state = {states.begin() + size, states.end()}});
      ModelRun& run = model.runs.back();
      for (const v1::RampPoint& point : result.runs().rows(row).ramp()) {
        std::ranges::copy(point.values(), run.conditions.emplace_back(run.parameters).begin());
      }
      if (run.conditions.empty()) run.conditions = {run.parameters};
    }
  }
  if (info.members().empty() || info.members(0).latent().dimension() < 2) return absl::OkStatus();
  ONSET_ASSIGN_OR_RETURN(const Array<double> hidden,
                         ReadArray<double>(source, {.result = result.id(), .name = "hidden"}));
  if (hidden.shape != Shape{count, info.members(0).latent().dimension() - 1}) {
    return MakeError(absl::StatusCode::kDataLoss,
                     "model {} has \"hidden\" of shape ({}); expected ({}, {})", result.id(),
                     absl::StrJoin(hidden.shape, ", "), count,
                     info.members(0).latent().dimension() - 1);
  }
  for (int64_t row = 0; row < count; ++row) {
    std::ranges::copy(hidden.GetRow(row), std::back_inserter(model.runs[row].initial_state));
  }
  return absl::OkStatus();
}

}  // namespace

const ModelRun& Model::FindNearestRun(std::span<const double> parameter_values) const {
  std::vector<const ModelRun*> trained;
  std::vector<Vector> points;
  for (const ModelRun& run : runs) {
    if (run.role != ModelRun::Role::kTrained) continue;
    trained.push_back(&run);
    points.push_back(run.parameters);
  }
  return *trained[learning::FindNearestPoint(points, parameter_values)];
}

std::vector<double> Model::ComputeMedianParameters() const {
  Vector medians;
  for (size_t i = 0; i < parameters.size(); ++i) {
    Vector values;
    for (const ModelRun& run : runs) {
      if (run.role == ModelRun::Role::kTrained) values.push_back(run.parameters[i]);
    }
    medians.push_back(
        statistics::ComputeMedian(std::move(values), statistics::Interpolation::kHigher));
  }
  return medians;
}

const learning::LatentModel* Model::GetLatentMember(int member) const {
  if (member >= std::ssize(members)) return nullptr;
  return dynamic_cast<const learning::LatentModel*>(members[member].get());
}

std::vector<double> Model::GetVariableScale() const {
  const learning::LatentModel* latent = GetLatentMember(0);
  if (latent == nullptr) return state_scale;
  Vector scale(latent->dimension, state_scale[latent->signal]);
  for (int i = 1; i < latent->dimension; ++i) scale[i] = scale[i - 1] / latent->time_scale;
  return scale;
}

std::pair<double, double> Model::GetParameterRange(int parameter) const {
  Vector values;
  for (const ModelRun& run : runs) {
    if (run.role != ModelRun::Role::kTrained) continue;
    for (const Vector& condition : run.conditions) values.push_back(condition[parameter]);
  }
  const auto [low, high] = std::ranges::minmax(values);
  return {low, high};
}

Array<double> Model::ForecastFeatures(int member, std::span<const double> initial_state,
                                      std::span<const double> parameter_values,
                                      std::span<const double> times, double tolerance) const {
  const learning::LatentModel* latent = GetLatentMember(member);
  if (latent == nullptr)
    return learning::ForecastStates(*members[member], initial_state, parameter_values, times,
                                    state_scale, tolerance);
  Vector state = {initial_state[latent->signal]};
  state.insert(state.end(), initial_state.begin() + std::ssize(labels), initial_state.end());
  const Array<double> states = learning::ForecastStates(*latent, state, parameter_values, times,
                                                        GetVariableScale(), tolerance);
  Array<double> features({states.row_count(), std::ssize(labels)});
  for (int64_t i = 0; i < states.row_count(); ++i) {
    std::ranges::copy(latent->PredictFeatures(states.GetRow(i), parameter_values),
                      features.GetRow(i).begin());
  }
  return features;
}

std::vector<Array<double>> Model::ForecastEnsemble(std::span<const double> initial_state,
                                                   std::span<const double> parameter_values,
                                                   std::span<const double> times,
                                                   double tolerance) const {
  std::vector<Array<double>> forecasts(members.size());
  for (int member = 0; member < std::ssize(members); ++member) {
    forecasts[member] = ForecastFeatures(member, initial_state, parameter_values, times, tolerance);
  }
  return forecasts;
}

absl::StatusOr<Model> LoadModelNames(const v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(const auto info, UnpackDetail<v1::ModelInfo>(result, "model"));
  Model model{.labels = {info.labels().begin(), info.labels().end()},
              .parameters = {info.parameters().begin(), info.parameters().end()}};
  model.variables = model.labels;
  if (!info.members().empty() && info.members(0).has_latent()) {
    const v1::LatentMember& latent = info.members(0).latent();
    const std::string signal = model.labels.at(latent.signal());
    model.variables = {signal, signal + "_rate", signal + "_acceleration"};
    model.variables.resize(latent.dimension());
  }
  return model;
}

absl::StatusOr<Model> LoadModel(ResultSource& source, const v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(const auto info, UnpackDetail<v1::ModelInfo>(result, "model"));
  ONSET_ASSIGN_OR_RETURN(Model model, LoadModelNames(result));
  model.state_scale = {info.state_scale().begin(), info.state_scale().end()};
  model.duration = info.duration();
  model.frame_interval = info.frame_interval();
  ONSET_RETURN_IF_ERROR(LoadRuns(source, result, info, model));
  for (int member = 0; member < info.members_size(); ++member) {
    ONSET_ASSIGN_OR_RETURN(
        const Array<double> weights,
        ReadArray<double>(source, {.result = result.id(), .name = "weights", .index = member}));
    if (info.members(member).has_latent()) {
      ONSET_ASSIGN_OR_RETURN(learning::LatentModel latent,
                             MakeLatentModel(info.members(member).latent(), weights.values,
                                             info.labels_size(), info.parameters_size()));
      model.members.push_back(std::make_shared<learning::LatentModel>(std::move(latent)));
      continue;
    }
    ONSET_ASSIGN_OR_RETURN(learning::LearnedField field,
                           MakeLearnedField(info.members(member), weights.values,
                                            info.labels_size(), info.parameters_size()));
    model.members.push_back(std::make_shared<learning::LearnedField>(std::move(field)));
  }
  return model;
}

absl::StatusOr<Model> LoadForecastModel(ResultSource& source, const v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(Model model, LoadModel(source, result));
  if (!model.members.empty()) return model;
  return MakeInvalidArgumentError(
      "from: model {} has no dynamics to forecast, since its runs have under {} frames",
      result.id(), learning::kMinFrames);
}

absl::StatusOr<v1::Result> LoadSourceDataset(int64_t features, ResultSource& source) {
  ONSET_ASSIGN_OR_RETURN(const v1::Result measured, source.GetResult(features));
  v1::FeaturesSpec spec;
  measured.provenance().spec().UnpackTo(&spec);
  const auto input = measured.provenance().inputs().find(spec.from());
  if (input == measured.provenance().inputs().end()) return v1::Result();
  return source.GetResult(input->second);
}

}  // namespace onset
