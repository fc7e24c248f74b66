#include "server/figures/drawings/drawings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "workers/results/tables.h"

namespace onset::figures {

absl::StatusOr<std::vector<int>> ChooseChannels(const PlotOptions& options, int count,
                                                int max_count) {
  const int64_t first = options.channel.value_or(0);
  if (first < 0 || first >= count)
    return MakeInvalidArgumentError("there is no channel {}: there are {}, counted from 0", first,
                                    count);
  std::vector<int> channels(options.channel ? 1 : std::min(count, max_count));
  std::iota(channels.begin(), channels.end(), first);
  return channels;
}

absl::Status CheckRun(int64_t run, int64_t count) {
  if (run >= 0 && run < count) return absl::OkStatus();
  return MakeInvalidArgumentError("there is no run {}: there are {}, counted from 0", run, count);
}

std::vector<int> FindVariedParameters(const v1::Runs& runs) {
  std::vector<int> varied;
  for (int i = 0; i < runs.parameters_size(); ++i) {
    const auto differs = [&](const v1::Run& run) {
      return run.values(i) != runs.rows(0).values(i);
    };
    if (std::ranges::any_of(runs.rows(), differs)) varied.push_back(i);
  }
  return varied;
}

std::string FormatRunTitle(const v1::Runs& runs, int64_t run) {
  std::string title = fmt::format("run {}", run);
  const std::vector<int> varied = FindVariedParameters(runs);
  for (size_t i = 0; i < std::min<size_t>(varied.size(), 3); ++i) {
    title += fmt::format("{} {} = {:.4g}", i == 0 ? ":" : ",", runs.parameters(varied[i]),
                         runs.rows(run).values(varied[i]));
  }
  return title;
}

int FindColumn(const v1::Table& table, const std::string& name) {
  return static_cast<int>(std::ranges::find(table.columns(), name) - table.columns().begin());
}

std::string GetCellText(const v1::Table& table, int row, const std::string& column) {
  const int index = FindColumn(table, column);
  return index < table.rows(row).cells_size() ? FormatCell(table.rows(row).cells(index)) : "";
}

std::vector<std::pair<int, int>> GroupRows(const v1::Table& table,
                                           const std::vector<std::string>& keys) {
  std::vector<std::pair<int, int>> groups;
  for (int row = 0; row < table.rows_size(); ++row) {
    const auto changes = [&](const std::string& key) {
      return GetCellText(table, row, key) != GetCellText(table, row - 1, key);
    };
    if (row == 0 || std::ranges::any_of(keys, changes)) groups.emplace_back(row, row);
    ++groups.back().second;
  }
  return groups;
}

std::string FormatRowTitle(const v1::Table& table, int row, int first, int end) {
  std::string title;
  for (int column = first; column < end; ++column) {
    title += fmt::format("{}{} = {}", column > first ? ", " : "", table.columns(column),
                         FormatCell(table.rows(row).cells(column), 4));
  }
  return title;
}

std::vector<double> GetColumn(const v1::Table& table, int index) {
  std::vector<double> values;
  for (const v1::Row& row : table.rows()) {
    const bool present = index >= 0 && index < row.cells_size();
    const v1::Cell& cell = present ? row.cells(index) : v1::Cell::default_instance();
    values.push_back(cell.has_number() ? cell.number() : cell.has_flag() ? cell.flag() : NAN);
  }
  return values;
}

std::vector<double> GetColumn(const v1::Table& table, const std::string& name) {
  return GetColumn(table, FindColumn(table, name));
}

}  // namespace onset::figures
