// One function for each figure. They are listed in figures.cc.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "proto/wire/tables.h"
#include "server/figures/figure.h"
#include "server/figures/figures.h"

namespace onset::figures {

struct DrawRequest {
  ResultSource& source;
  const v1::Result& result;
  const PlotOptions& options;
};

// Of datasets.
absl::StatusOr<Figure> DrawFrame(const DrawRequest& request);
absl::StatusOr<Figure> DrawMontage(const DrawRequest& request);
absl::StatusOr<Figure> DrawMap(const DrawRequest& request);
absl::StatusOr<std::vector<Figure>> DrawMovie(const DrawRequest& request);

// Of features, models and forecasts.
absl::StatusOr<Figure> DrawSeries(const DrawRequest& request);
absl::StatusOr<Figure> DrawRange(const DrawRequest& request);
absl::StatusOr<Figure> DrawModelForecast(const DrawRequest& request);
absl::StatusOr<Figure> DrawLoss(const DrawRequest& request);
absl::StatusOr<Figure> DrawForecast(const DrawRequest& request);

// Of bifurcations, and of uniform states.
absl::StatusOr<Figure> DrawRecordings(const DrawRequest& request);
absl::StatusOr<Figure> DrawDiagram(const DrawRequest& request);
absl::StatusOr<Figure> DrawPlane(const DrawRequest& request);
absl::StatusOr<Figure> DrawOrbits(const DrawRequest& request);
absl::StatusOr<Figure> DrawDispersion(const DrawRequest& request);
// Whether the points or curves span two parameters.
bool HasPlane(const v1::Result& result);

// Of fits and designs.
absl::StatusOr<Figure> DrawRefit(const DrawRequest& request);
absl::StatusOr<Figure> DrawDesigns(const DrawRequest& request);

// Of classes and scales.
absl::StatusOr<Figure> DrawClassMap(const DrawRequest& request);
absl::StatusOr<Figure> DrawComponents(const DrawRequest& request);
absl::StatusOr<Figure> DrawScales(const DrawRequest& request);

// The indices of the channels or features to draw, of `count`: options.channel, or else the first
// `max_count`.
absl::StatusOr<std::vector<int>> ChooseChannels(const PlotOptions& options, int count,
                                                int max_count);

absl::Status CheckRun(int64_t run, int64_t count);

// The indices of the parameters that differ between runs.
std::vector<int> FindVariedParameters(const v1::Runs& runs);

// "run 3: A = 2, B = 5.1".
std::string FormatRunTitle(const v1::Runs& runs, int64_t run);

// Returns the column count if there is no column `name`.
int FindColumn(const v1::Table& table, const std::string& name);

// Empty if there is no such column.
std::string GetCellText(const v1::Table& table, int row, const std::string& column);

// The maximal row intervals [first, end) in which the columns `keys` are constant.
std::vector<std::pair<int, int>> GroupRows(const v1::Table& table,
                                           const std::vector<std::string>& keys);

// "A = 2, B = 5.1", from the columns [first, end) of a row.
std::string FormatRowTitle(const v1::Table& table, int row, int first, int end);

// NaN where a cell is not a number, and everywhere if there is no such column. A flag is 0 or 1.
std::vector<double> GetColumn(const v1::Table& table, int index);
std::vector<double> GetColumn(const v1::Table& table, const std::string& name);

}  // namespace onset::figures
