// The predict step: a model's forecasts at new parameters, with the ensemble's spread.
#include "workers/jobs/job.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/spelling.h"
#include "onset/v1/predict.pb.h"
#include "proto/wire/tables.h"
#include "workers/numerics/learning/ensemble_forecast.h"
#include "workers/numerics/linalg/matrix.h"
#include "workers/results/model/model.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

// The table must fit in one message.
constexpr double kMaxCells = 200000;

int GetFrameCount(const v1::PredictSpec& spec) { return spec.has_frames() ? spec.frames() : 201; }

absl::StatusOr<int> FindModelName(const std::string& name, const std::vector<std::string>& names) {
  if (const std::optional<int> index = FindNameIndex(name, names)) return *index;
  return MakeInvalidArgumentError("the model has no \"{}\"; it has {}", name,
                                  absl::StrJoin(names, ", "));
}

absl::Status CheckValues(const char* key, const std::string& name, std::span<const double> values,
                         const std::vector<std::string>& names) {
  ONSET_RETURN_IF_ERROR(AddErrorContext(key, FindModelName(name, names).status()));
  if (values.empty() || !std::isfinite(ComputeNorm(values)))
    return MakeInvalidArgumentError("{}: {} is [{}]; expected a finite value", key, name,
                                    absl::StrJoin(values, ", "));
  return absl::OkStatus();
}

// The values of each parameter. It notes those that lie outside the training runs.
absl::StatusOr<std::vector<Vector>> GetParameterValues(const v1::PredictSpec& spec,
                                                       const Model& model, v1::Result& result) {
  std::vector<Vector> values(model.parameters.size());
  for (const v1::NamedNumbers& given : spec.at()) {
    ONSET_ASSIGN_OR_RETURN(const int index, FindModelName(given.name(), model.parameters));
    values[index].assign(given.values().begin(), given.values().end());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [low, high] = model.GetParameterRange(static_cast<int>(i));
    if (values[i].empty() && low < high) {
      return MakeInvalidArgumentError(
          "at: give a value of {}, which ran from {:g} to {:g} in training", model.parameters[i],
          low, high);
    }
    if (values[i].empty()) values[i] = {low};
    if (std::ranges::min(values[i]) < low || std::ranges::max(values[i]) > high) {
      result.add_notes(fmt::format(
          "{} is outside its range in training, {:g} to {:g}, so the bands may be too narrow.",
          model.parameters[i], low, high));
    }
  }
  return values;
}

// Every combination, the last parameter varying fastest.
std::vector<Vector> ListCombinations(const std::vector<Vector>& values) {
  std::vector<Vector> settings = {{}};
  for (const Vector& choices : values) {
    std::vector<Vector> extended;
    for (const Vector& setting : settings) {
      for (const double choice : choices) extended.emplace_back(setting).push_back(choice);
    }
    settings = std::move(extended);
  }
  return settings;
}

void AddTables(const Model& model, v1::Result& result) {
  v1::Table& forecast = AddTable(result, "forecast", {});
  v1::Table& final = AddTable(result, "final", {});
  final.set_finding(true);
  for (const std::string& parameter : model.parameters) {
    forecast.add_columns(parameter);
    final.add_columns(parameter);
  }
  forecast.add_columns("time");
  for (const std::string& label : model.labels) {
    for (const char* suffix : {"", "_low", "_high"}) forecast.add_columns(label + suffix);
  }
  for (const char* column : {"feature", "value", "low", "high"}) final.add_columns(column);
}

void AddForecast(const Model& model, const Vector& parameters, const Vector& times,
                 const Array<double>& bands, v1::Result& result) {
  const auto add_row = [&](int table, const auto& key, std::span<const double> values) {
    v1::Row& row = *result.mutable_tables(table)->add_rows();
    for (const double value : parameters) AddCell(row, value);
    AddCell(row, key);
    for (const double value : values) AddCell(row, value);
  };
  for (int64_t frame = 0; frame < bands.row_count(); ++frame)
    add_row(0, times[frame], bands.GetRow(frame));
  if (bands.row_count() < std::ssize(times)) {
    result.add_notes(fmt::format("The forecast at ({}) blows up by time {:g}, and ends there.",
                                 absl::StrJoin(parameters, ", "), times[bands.row_count()]));
    return;
  }
  for (size_t i = 0; i < model.labels.size(); ++i)
    add_row(1, model.labels[i], bands.GetRow(bands.row_count() - 1).subspan(3 * i, 3));
}

class PredictJob final : public Job<v1::PredictSpec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const v1::PredictSpec& spec,
                                           const Inputs& inputs) const override {
    if (spec.from().empty())
      return MakeInvalidArgumentError("from: the key is missing; it must name a model");
    const absl::StatusOr<Model> model = LoadModelNames(inputs.at(spec.from()));
    ONSET_RETURN_IF_ERROR(AddErrorContext("from", model.status()));
    if (GetFrameCount(spec) < 2)
      return MakeInvalidArgumentError("frames: the value is {}; expected >= 2", spec.frames());
    if (spec.has_duration() && !(spec.duration() > 0 && std::isfinite(spec.duration()))) {
      return MakeInvalidArgumentError("duration: the value is {}; expected a finite value > 0",
                                      spec.duration());
    }
    double cell_count = GetFrameCount(spec) * static_cast<double>(1 + model->parameters.size() +
                                                                  3 * model->labels.size());
    for (const v1::NamedNumbers& given : spec.at()) {
      const Vector values(given.values().begin(), given.values().end());
      ONSET_RETURN_IF_ERROR(CheckValues("at", given.name(), values, model->parameters));
      cell_count *= given.values_size();
    }
    for (const v1::NamedNumber& given : spec.start()) {
      ONSET_RETURN_IF_ERROR(
          CheckValues("start", given.name(), Vector{given.value()}, model->labels));
    }
    if (cell_count > kMaxCells) {
      return MakeInvalidArgumentError(
          "frames: the table would have {:.0f} cells, over the limit of {:.0f}; ask for fewer "
          "frames or values",
          cell_count, kMaxCells);
    }
    JobMetadata metadata;
    SetResultType(metadata.result, ResultType::kForecast);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const v1::PredictSpec& spec,
                                          const StageResults& /*previous*/,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const Model model,
                           LoadForecastModel(task, task.inputs().at(spec.from())));
    StagePlan stage;
    SetResultType(stage.result, ResultType::kForecast);
    ONSET_ASSIGN_OR_RETURN(const std::vector<Vector> values,
                           GetParameterValues(spec, model, stage.result));
    const double duration = spec.has_duration() ? spec.duration() : model.duration;
    Vector times(GetFrameCount(spec));
    for (int i = 0; i < GetFrameCount(spec); ++i)
      times[i] = duration * i / (GetFrameCount(spec) - 1);

    AddTables(model, stage.result);
    const std::vector<Vector> settings = ListCombinations(values);
    for (size_t i = 0; i < settings.size(); ++i) {
      if (!task.progress()(static_cast<double>(i) / static_cast<double>(settings.size())))
        return absl::CancelledError("cancelled");
      Vector initial_state = model.FindNearestRun(settings[i]).initial_state;
      for (const v1::NamedNumber& given : spec.start()) {
        ONSET_ASSIGN_OR_RETURN(const int feature, FindModelName(given.name(), model.labels));
        initial_state[feature] = given.value();
      }
      const Array<double> bands =
          learning::ComputeForecastBands(model.ForecastEnsemble(initial_state, settings[i], times));
      AddForecast(model, settings[i], times, bands, stage.result);
    }
    stage.result.set_summary(fmt::format("forecasts of {} features to time {:g}, at {} settings",
                                         model.labels.size(), duration, settings.size()));
    return stage;
  }
};

}  // namespace

const JobKind& GetPredictJob() {
  static const PredictJob job;
  return job;
}

}  // namespace onset
