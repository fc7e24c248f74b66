// Features through time, and what a model makes of them.
#include <algorithm>
#include <cmath>

#include "server/figures/drawings/drawings.h"
#include "workers/results/feature_set.h"
#include "workers/results/model/model.h"

namespace onset::figures {
namespace {

constexpr int kMaxFeatures = 6;

// A panel for each of `chosen`, which are positions in `labels`.
Figure MakeFeaturePanels(const auto& labels, const std::vector<int>& chosen,
                         const std::string& x_label) {
  Figure figure{.column_count = chosen.size() == 3 ? 3 : 0};
  if (chosen.size() > 1)
    figure = {.column_count = figure.column_count, .width = 230, .height = 160};
  for (const int feature : chosen)
    figure.panels.push_back({.x_label = x_label, .y_label = labels[feature]});
  return figure;
}

void AddTrace(const FeatureRun& run, int feature, Series& series) {
  for (int64_t frame = 0; frame < run.values.row_count(); ++frame)
    series.AddPoint(run.times[frame], run.values.GetRow(frame)[feature]);
  series.AddGap();
}

// Each feature of a single frame, against its position.
Figure DrawProfile(const FeatureRun& run) {
  Figure figure{.panels = {{.x_label = "feature, by position", .y_label = "value"}}};
  Series& values =
      figure.panels[0].AddSeries(run.values.row_size() > 30 ? Mark::kDots : Mark::kSymbols, 0);
  for (const float value : run.values.GetRow(0))
    values.AddPoint(static_cast<double>(values.x.size()), value);
  return figure;
}

// The members' mean and range.
void AddEnsemble(const std::vector<Array<double>>& forecasts, const std::vector<double>& times,
                 int feature, Panel& panel) {
  Series band{
      .mark = Mark::kBand, .colour = 1, .title = forecasts.size() > 1 ? "ensemble's range" : ""};
  for (size_t frame = 0; frame < times.size(); ++frame) {
    double sum = 0, low = INFINITY, high = -INFINITY;
    for (const Array<double>& forecast : forecasts) {
      const double value = forecast.GetRow(frame)[feature];
      sum += value;
      low = std::min(low, value);
      high = std::max(high, value);
    }
    band.AddPoint(times[frame], sum / static_cast<double>(forecasts.size()), low, high);
  }
  panel.series.push_back(band);
  band.mark = Mark::kDashed;
  band.title = "forecast";
  panel.series.push_back(std::move(band));
}

}  // namespace

absl::StatusOr<Figure> DrawSeries(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(request.result));
  const v1::Runs& runs = request.result.runs();
  ONSET_RETURN_IF_ERROR(CheckRun(request.options.run, runs.rows_size()));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                         ChooseChannels(request.options, info.labels_size(), kMaxFeatures));
  ONSET_ASSIGN_OR_RETURN(const FeatureRun run,
                         LoadFeatureRun(request.source, request.result, request.options.run));
  Figure figure =
      run.times.size() > 1 ? MakeFeaturePanels(info.labels(), chosen, "time") : DrawProfile(run);
  figure.title = FormatRunTitle(runs, request.options.run);
  for (size_t i = 0; i < chosen.size() && run.times.size() > 1; ++i)
    AddTrace(run, chosen[i], figure.panels[i].AddSeries(Mark::kLine, 0));
  return figure;
}

absl::StatusOr<Figure> DrawRange(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(request.result));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                         ChooseChannels(request.options, info.labels_size(), 3));
  const std::vector<int> varied = FindVariedParameters(request.result.runs());
  const size_t rows = std::min<size_t>(varied.size(), 2);
  Figure figure{.title = "over the last third of each run",
                .column_count = static_cast<int>(chosen.size()),
                .width = 230,
                .height = 160};
  for (size_t row = 0; row < rows; ++row) {
    for (Panel& panel :
         MakeFeaturePanels(info.labels(), chosen, request.result.runs().parameters(varied[row]))
             .panels) {
      panel.AddSeries(Mark::kDots, 1, "highest");
      panel.AddSeries(Mark::kDots, 0, "lowest");
      figure.panels.push_back(std::move(panel));
    }
  }
  ONSET_RETURN_IF_ERROR(
      ForEachFeatureRun(request.source, request.result, [&](int64_t, const FeatureRun& run) {
        for (size_t i = 0; i < figure.panels.size() && run.failure.empty(); ++i) {
          std::optional<Interval> range;
          for (int64_t frame = 2 * run.values.row_count() / 3; frame < run.values.row_count();
               ++frame) {
            range =
                ComputeRange(run.values.GetRow(frame).subspan(chosen[i % chosen.size()], 1), range);
          }
          if (!range) continue;
          const double at = run.parameters[varied[i / chosen.size()]];
          figure.panels[i].series[0].AddPoint(at, range->high);
          figure.panels[i].series[1].AddPoint(at, range->low);
        }
        return absl::OkStatus();
      }));
  return figure;
}

absl::StatusOr<Figure> DrawModelForecast(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const Model model, LoadForecastModel(request.source, request.result));
  // The runs that the model never saw come first.
  std::vector<int> order;
  for (const auto role : {ModelRun::Role::kHeldOut, ModelRun::Role::kTrained}) {
    for (int run = 0; run < std::ssize(model.runs); ++run) {
      if (model.runs[run].role == role) order.push_back(run);
    }
  }
  ONSET_RETURN_IF_ERROR(CheckRun(request.options.run, std::ssize(order)));
  const int index = order[request.options.run];
  const ModelRun& model_run = model.runs[index];
  ONSET_ASSIGN_OR_RETURN(const v1::Result features, request.source.GetResult(model_run.source));
  ONSET_ASSIGN_OR_RETURN(const FeatureRun run,
                         LoadFeatureRun(request.source, features, model_run.index));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                         ChooseChannels(request.options, std::ssize(model.labels), kMaxFeatures));
  std::vector<Array<double>> forecasts(model.members.size());
  for (int member = 0; member < std::ssize(forecasts); ++member)
    forecasts[member] =
        model.ForecastFeatures(member, model_run.initial_state, model_run.parameters, run.times);
  Figure figure = MakeFeaturePanels(model.labels, chosen, "time");
  figure.title = FormatRunTitle(request.result.runs(), index) +
                 (model_run.role == ModelRun::Role::kHeldOut ? " (held out)" : " (trained on)");
  for (size_t i = 0; i < chosen.size(); ++i) {
    AddTrace(run, chosen[i], figure.panels[i].AddSeries(Mark::kLine, 0, "data"));
    AddEnsemble(forecasts, run.times, chosen[i], figure.panels[i]);
  }
  return figure;
}

absl::StatusOr<Figure> DrawLoss(const DrawRequest& request) {
  const v1::Table& table = FindTable(request.result, "losses");
  const std::vector<double> step = GetColumn(table, 1);
  Figure figure =
      table.columns_size() > 3 ? Figure{.column_count = 3, .width = 220, .height = 170} : Figure();
  // After the member or restart, and the step, each column is a loss.
  for (int column = 2; column < table.columns_size(); ++column) {
    const std::vector<double> loss = GetColumn(table, column);
    const std::string& name = table.columns(column);
    Panel panel{.x_label = table.columns(1),
                .y_label = name == "loss" ? name : name + " loss",
                .has_log_y = true};
    for (const auto& [first, end] : GroupRows(table, {table.columns(0)})) {
      Series& curve = panel.AddNextSeries(end - first > 1 ? Mark::kLine : Mark::kSymbols,
                                          FormatRowTitle(table, first, 0, 1));
      for (int row = first; row < end; ++row) curve.AddPoint(step[row], loss[row]);
    }
    figure.panels.push_back(std::move(panel));
  }
  return figure;
}

absl::StatusOr<Figure> DrawForecast(const DrawRequest& request) {
  // The parameters, the time, and a value with its low and high for each feature.
  const v1::Table& table = FindTable(request.result, "forecast");
  const int time_column = FindColumn(table, "time");
  std::vector<std::string> labels;
  for (int column = time_column + 1; column < table.columns_size(); column += 3)
    labels.push_back(table.columns(column));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                         ChooseChannels(request.options, std::ssize(labels), kMaxFeatures));
  Figure figure = MakeFeaturePanels(labels, chosen, "time");
  const std::vector<double> time = GetColumn(table, time_column);
  for (size_t i = 0; i < chosen.size(); ++i) {
    const int column = time_column + 1 + 3 * chosen[i];
    const std::vector<double> value = GetColumn(table, column), low = GetColumn(table, column + 1),
                              high = GetColumn(table, column + 2);
    int colour = 0;
    for (const auto& [first, end] :
         GroupRows(table, {table.columns().begin(), table.columns().begin() + time_column})) {
      Series curve{
          .colour = colour,
          .title = colour < kColourCount ? FormatRowTitle(table, first, 0, time_column) : ""};
      for (int row = first; row < end; ++row)
        curve.AddPoint(time[row], value[row], low[row], high[row]);
      figure.panels[i].series.push_back(
          {Mark::kBand, colour++, "", curve.x, curve.y, curve.low, curve.high});
      figure.panels[i].series.push_back(std::move(curve));
    }
  }
  return figure;
}

}  // namespace onset::figures
