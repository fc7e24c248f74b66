// CSV time series: a row for each time, and perhaps many runs one below the other.
#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "workers/formats/numbers.h"
#include "workers/formats/readers.h"

namespace onset::files {
namespace {

// The indices in the sheet of one run's rows.
using RunRows = std::vector<size_t>;

struct Series {
  const Sheet& sheet;
  // (column, row); empty for a column of text.
  std::vector<std::vector<double>> values;
  std::optional<size_t> time;
  std::optional<size_t> run;
  std::vector<std::string> notes;
};

absl::Status ReadColumns(Series& series) {
  const Sheet& sheet = series.sheet;
  series.values.resize(sheet.columns.size());
  for (size_t column = 0; column < sheet.columns.size(); ++column) {
    const SheetColumn& info = sheet.columns[column];
    // A column with no heading is the index that pandas and R write.
    if (column == series.run || (sheet.has_header && info.heading.empty())) continue;
    if (!info.is_numeric) {
      series.notes.push_back(
          fmt::format("The column '{}' has no numbers, and was left out.", info.heading));
      continue;
    }
    for (const SheetRow& row : sheet.rows) {
      ONSET_ASSIGN_OR_RETURN(series.values[column].emplace_back(),
                             ParseCellNumber(sheet, row, column));
    }
  }
  return absl::OkStatus();
}

absl::Status FindTimeColumn(const std::string& requested, Series& series) {
  const Sheet& sheet = series.sheet;
  if (!requested.empty()) {
    series.time = FindColumn(sheet, {absl::AsciiStrToLower(MakeIdentifier(requested))});
    if (!series.time)
      return MakeInvalidArgumentError("`time_column` is '{}'; expected the heading of a column",
                                      requested);
  } else if (sheet.has_header) {
    series.time = FindColumn(sheet, {"time", "times", "time_s", "time_min", "seconds", "minutes"});
    // A capital T is as often a temperature.
    for (size_t i = 0; i < sheet.columns.size() && !series.time; ++i) {
      const std::string name = MakeIdentifier(sheet.columns[i].heading);
      const std::vector<double>& column = series.values[i];
      if (name == "t" || (name == "T" && column.size() > 1 && column[1] > column[0] && i <= 1))
        series.time = i;
    }
  } else if (const std::vector<double>& first = series.values[0];
             series.values.size() > 1 && !first.empty() && std::ranges::is_sorted(first) &&
             first.back() > first.front()) {
    series.time = 0;
    series.notes.emplace_back("The table has no header; its first column rises, and is the time.");
  }
  if (!series.time) {
    series.notes.emplace_back("No column is called time; `time_column` names one.");
  } else if (series.values[*series.time].empty()) {
    return MakeInvalidArgumentError("line {}: the time '{}' is not a number", sheet.rows[0].line,
                                    sheet.rows[0].cells[*series.time]);
  }
  return absl::OkStatus();
}

// By the run column, or else wherever the time starts again. Rows with a gap are left out.
std::vector<RunRows> SplitRuns(Series& series) {
  std::vector<RunRows> runs;
  std::map<std::string, size_t> by_name;
  int64_t gap_count = 0;
  for (size_t row = 0; row < series.sheet.rows.size(); ++row) {
    const auto is_gap = [row](const auto& column) {
      return !column.empty() && std::isnan(column[row]);
    };
    if (std::ranges::any_of(series.values, is_gap)) {
      ++gap_count;
      continue;
    }
    size_t run = runs.empty() ? 0 : runs.size() - 1;
    if (series.run) {
      run = by_name.emplace(series.sheet.rows[row].cells[*series.run], runs.size()).first->second;
    } else if (series.time && !runs.empty()) {
      const std::vector<double>& time = series.values[*series.time];
      if (time[row] == time[runs[run].front()] && time[row] < time[runs[run].back()]) ++run;
    }
    if (run == runs.size()) runs.emplace_back();
    runs[run].push_back(row);
  }
  if (gap_count > 0)
    series.notes.push_back(fmt::format("Rows left out for a missing value: {}.", gap_count));
  return runs;
}

// A column that never changes within a run is a parameter.
bool IsParameter(const std::vector<double>& column, const std::vector<RunRows>& runs) {
  return std::ranges::all_of(runs, [&](const RunRows& rows) {
    return std::ranges::all_of(rows, [&](size_t row) { return column[row] == column[rows[0]]; });
  });
}

StackPtr MakeRunStack(const Series& series, const RunRows& rows,
                      const std::vector<size_t>& features, const std::vector<size_t>& parameters) {
  const std::vector<SheetColumn>& columns = series.sheet.columns;
  Header header{
      .shape = {std::ssize(rows), std::ssize(features)}, .axes = "TC", .notes = series.notes};
  for (const size_t column : features) header.channels.push_back(columns[column].heading);
  for (const size_t column : parameters) {
    header.parameters.push_back(
        {MakeIdentifier(columns[column].heading), {series.values[column][rows[0]]}});
  }
  std::vector<double> values;
  for (const size_t row : rows) {
    if (series.time) header.times.push_back(series.values[*series.time][row]);
    for (const size_t column : features) values.push_back(series.values[column][row]);
  }
  return MakeMemoryStack(std::move(header), std::move(values));
}

}  // namespace

absl::StatusOr<Stacks> ExtractTimeSeries(const Sheet& sheet, const std::string& time_column) {
  Series series{.sheet = sheet, .run = FindColumn(sheet, {"run", "run_id"}), .notes = sheet.notes};
  ONSET_RETURN_IF_ERROR(ReadColumns(series));
  ONSET_RETURN_IF_ERROR(FindTimeColumn(time_column, series));
  const std::vector<RunRows> runs = SplitRuns(series);
  if (runs.empty())
    return MakeInvalidArgumentError("all {} rows have a missing value; expected a complete row",
                                    sheet.rows.size());
  if (!series.time && std::ssize(runs[0]) < std::ssize(sheet.rows) && runs.size() == 1) {
    return MakeInvalidArgumentError(
        "{} row(s) have a missing value; expected none in a table without a time column",
        sheet.rows.size() - runs[0].size());
  }
  std::vector<size_t> features, parameters;
  for (size_t column = 0; column < series.values.size(); ++column) {
    if (series.values[column].empty() || column == series.time) continue;
    const bool is_parameter = sheet.has_header && runs.size() > 1 && runs[0].size() > 1 &&
                              IsParameter(series.values[column], runs);
    (is_parameter ? parameters : features).push_back(column);
  }
  if (features.empty()) return MakeInvalidArgumentError("no column of numbers changes with time");
  Stacks stacks;
  for (const RunRows& rows : runs)
    stacks.push_back(MakeRunStack(series, rows, features, parameters));
  return stacks;
}

}  // namespace onset::files
