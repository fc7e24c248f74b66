// Classes of final patterns, and their scale against a parameter.
#include <algorithm>
#include <cmath>
#include <map>

#include "server/figures/drawings/drawings.h"

namespace onset::figures {
namespace {

// The table "runs" has run, class, predicted, pc1, pc2 and then the parameters.
constexpr int kClassColumn = 1, kFirstComponent = 3, kFirstParameter = 5;

Figure DrawScatterPlot(const v1::Table& table, int x_column, int y_column) {
  Panel panel{.x_label = table.columns(x_column), .y_label = table.columns(y_column)};
  const std::vector<double> x = GetColumn(table, x_column), y = GetColumn(table, y_column);
  std::map<std::string, std::vector<int>> members;
  for (int row = 0; row < table.rows_size(); ++row)
    members[table.rows(row).cells(kClassColumn).text()].push_back(row);
  for (const auto& [name, rows] : members) {
    Series& series = panel.AddSeries(Mark::kSymbols, static_cast<int>(panel.series.size()), name);
    for (const int row : rows) series.AddPoint(x[row], y[row]);
  }
  return {.panels = {std::move(panel)}, .height = 260};
}

}  // namespace

absl::StatusOr<Figure> DrawClassMap(const DrawRequest& request) {
  const v1::Table& table = FindTable(request.result, "runs");
  std::vector<int> axes;
  for (int column = kFirstParameter; column < table.columns_size(); ++column) {
    const auto [low, high] = std::ranges::minmax(GetColumn(table, column));
    if (low < high) axes.push_back(column);
  }
  // The components stand in for the parameters that the runs lack.
  axes.insert(axes.end(), {kFirstComponent, kFirstComponent + 1});
  return DrawScatterPlot(table, axes[0], axes[1]);
}

absl::StatusOr<Figure> DrawComponents(const DrawRequest& request) {
  return DrawScatterPlot(FindTable(request.result, "runs"), kFirstComponent, kFirstComponent + 1);
}

absl::StatusOr<Figure> DrawScales(const DrawRequest& request) {
  const v1::Table& table = FindTable(request.result, "scales");
  const std::vector<double> at = GetColumn(table, 0), measured = GetColumn(table, "measured");
  const std::vector<double> deviation = GetColumn(table, "deviation"),
                            forecast = GetColumn(table, "forecast");
  Panel panel{.x_label = table.columns(0), .y_label = "scale of the pattern"};
  panel.AddSeries(Mark::kBand, 0, "standard deviation");
  panel.AddSeries(Mark::kLine, 0, "measured");
  panel.AddSeries(Mark::kDashed, 1, "forecast");
  for (size_t i = 0; i < at.size(); ++i) {
    panel.series[0].AddPoint(at[i], measured[i], measured[i] - deviation[i],
                             measured[i] + deviation[i]);
    panel.series[1].AddPoint(at[i], measured[i]);
    if (!std::isnan(forecast[i])) panel.series[2].AddPoint(at[i], forecast[i]);
  }
  return Figure{.panels = {std::move(panel)}};
}

}  // namespace onset::figures
