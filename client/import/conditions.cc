#include "client/import/conditions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "workers/formats/readers.h"

namespace onset::files {
namespace {

using Rows = std::vector<const SheetRow*>;
// For each run, its row or the rows of its ramp.
using RowsByRun = std::vector<Rows>;

// The components of `path` in reverse order, in lower case, without the extension.
std::vector<std::string> SplitPathReversed(const std::string& path) {
  std::vector<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(path), absl::ByAnyChar("/\\"), absl::SkipEmpty());
  std::ranges::reverse(parts);
  if (parts.empty()) return {""};
  while (IsKnownExtension(std::filesystem::path(parts[0]).extension()) ||
         parts[0].ends_with(".ome")) {
    parts[0].erase(parts[0].rfind('.'));
  }
  return parts;
}

// Indexes the rows of a `file` column by each path suffix: "c", "b/c" and "a/b/c".
class RowsByFile {
 public:
  RowsByFile(const Sheet& sheet, size_t column) {
    for (const SheetRow& row : sheet.rows) {
      exact_[row.cells[column]].push_back(&row);
      std::vector<std::string> suffix;
      for (const std::string& part : SplitPathReversed(row.cells[column])) {
        suffix.push_back(part);
        by_suffix_[suffix].push_back(&row);
      }
    }
  }

  // The rows with the longest suffix in common with `label`, or else with its directory.
  Rows FindRows(const std::string& label) const {
    if (exact_.contains(label)) return exact_.at(label);
    const std::vector<std::string> parts = SplitPathReversed(label);
    for (size_t first = 0; first < std::min<size_t>(parts.size(), 2); ++first) {
      for (size_t end = parts.size(); end > first; --end) {
        const auto found = by_suffix_.find({parts.begin() + first, parts.begin() + end});
        if (found != by_suffix_.end()) return found->second;
      }
    }
    return {};
  }

 private:
  std::map<std::string, Rows> exact_;
  std::map<std::vector<std::string>, Rows> by_suffix_;
};

absl::StatusOr<RowsByRun> MatchRowsByFile(const Sheet& sheet, size_t column, bool allows_ramps,
                                          const v1::Runs& runs, std::vector<std::string>& notes) {
  const RowsByFile index(sheet, column);
  RowsByRun matched;
  size_t used_count = 0;
  std::map<const SheetRow*, std::string> owners;
  for (auto run = runs.rows().begin(); run != runs.rows().end();) {
    const std::string& label = run->label();
    const auto next = std::find_if(run, runs.rows().end(),
                                   [&](const v1::Run& other) { return other.label() != label; });
    const Rows rows = index.FindRows(label);
    if (rows.empty())
      return MakeInvalidArgumentError("no row of the column '{}' names {}",
                                      sheet.columns[column].heading, label);
    const auto names_one_file = [&](const SheetRow* row) {
      return row->cells[column] == rows[0]->cells[column];
    };
    const bool is_ramp =
        allows_ramps && next - run == 1 && std::ranges::all_of(rows, names_one_file);
    if (std::ssize(rows) != next - run && !is_ramp) {
      return MakeInvalidArgumentError(
          "{} rows, from line {}, name {}, which has {} run(s); expected one row per run",
          rows.size(), rows[0]->line, label, next - run);
    }
    if (const auto [owner, is_new] = owners.emplace(rows[0], label); !is_new) {
      return MakeInvalidArgumentError(
          "line {} matches both {} and {}; expected one match, so add the directory and extension",
          rows[0]->line, owner->second, label);
    }
    if (is_ramp) {
      matched.push_back(rows);
    } else {
      for (const SheetRow* row : rows) matched.push_back({row});
    }
    used_count += rows.size();
    run = next;
  }
  if (used_count < sheet.rows.size()) {
    notes.push_back(fmt::format("Rows of the conditions table that name no imported file: {}.",
                                sheet.rows.size() - used_count));
  }
  return matched;
}

absl::StatusOr<RowsByRun> MatchRowsByOrder(const Sheet& sheet, std::optional<size_t> run_column,
                                           const v1::Runs& runs, std::vector<std::string>& notes) {
  if (std::ssize(sheet.rows) != runs.rows_size()) {
    return MakeInvalidArgumentError(
        "the table has {} rows (lines {} to {}), but there are {} runs; expected one row per run",
        sheet.rows.size(), sheet.rows.front().line, sheet.rows.back().line, runs.rows_size());
  }
  const bool is_numbered = run_column && sheet.columns[*run_column].is_numeric;
  std::map<double, const SheetRow*> ordered;
  for (const SheetRow& row : sheet.rows) {
    ONSET_ASSIGN_OR_RETURN(const double number, is_numbered
                                                    ? ParseCellNumber(sheet, row, *run_column)
                                                    : absl::StatusOr<double>(row.line));
    if (std::isnan(number) || !ordered.emplace(number, &row).second) {
      return MakeInvalidArgumentError("line {}: the run number is {}; expected a unique number",
                                      row.line, number);
    }
  }
  if (runs.rows(0).label() != runs.rows().rbegin()->label()) {
    notes.push_back(fmt::format(
        "The conditions table has no `file` column, so its rows follow the files, from {} to {}.",
        runs.rows(0).label(), runs.rows().rbegin()->label()));
  }
  RowsByRun matched;
  for (const auto& [number, row] : ordered) matched.push_back({row});
  return matched;
}

absl::StatusOr<double> ReadValue(const Sheet& sheet, const SheetRow& row, size_t column) {
  ONSET_ASSIGN_OR_RETURN(const double value, ParseCellNumber(sheet, row, column));
  if (!std::isnan(value)) return value;
  return MakeInvalidArgumentError("line {}: {} has no value; expected a number", row.line,
                                  MakeIdentifier(sheet.columns[column].heading));
}

// Gives each run with several rows a point for each, with the parameters that it has so far.
absl::Status InitializeRamps(const Sheet& sheet, size_t time_column, const RowsByRun& rows,
                             v1::Runs& runs) {
  for (int index = 0; index < runs.rows_size(); ++index) {
    if (rows[index].size() == 1) continue;
    v1::Run& run = *runs.mutable_rows(index);
    for (const SheetRow* row : rows[index]) {
      ONSET_ASSIGN_OR_RETURN(const double time, ReadValue(sheet, *row, time_column));
      if (!run.ramp().empty() && time <= run.ramp().rbegin()->time()) {
        return MakeInvalidArgumentError(
            "line {}: the time of {} is {}, after {}; expected rising times", row->line,
            run.label(), time, run.ramp().rbegin()->time());
      }
      v1::RampPoint& point = *run.add_ramp();
      point.set_time(time);
      *point.mutable_values() = run.values();
    }
  }
  return absl::OkStatus();
}

absl::Status SetParameter(const Sheet& sheet, size_t column, const RowsByRun& rows,
                          v1::Runs& runs) {
  const std::string name = MakeIdentifier(sheet.columns[column].heading);
  const int64_t parameter_index =
      std::ranges::find(runs.parameters(), name) - runs.parameters().begin();
  if (parameter_index == runs.parameters_size()) runs.add_parameters(name);
  const auto set_value = [&](auto& message, double value) {
    message.mutable_values()->Resize(runs.parameters_size(), 0);
    message.set_values(parameter_index, value);
  };
  for (int index = 0; index < runs.rows_size(); ++index) {
    v1::Run& run = *runs.mutable_rows(index);
    double mean = 0;
    for (int i = 0; i < std::ssize(rows[index]); ++i) {
      ONSET_ASSIGN_OR_RETURN(const double value, ReadValue(sheet, *rows[index][i], column));
      mean += (value - mean) / (i + 1);
      if (!run.ramp().empty()) set_value(*run.mutable_ramp(i), value);
    }
    set_value(run, mean);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyConditions(const Sheet& sheet, v1::Runs& runs, std::vector<std::string>& notes) {
  if (!sheet.has_header) {
    return MakeInvalidArgumentError(
        "line {} must have a header above it, with a name for each column", sheet.rows[0].line);
  }
  const std::optional<size_t> file =
      FindColumn(sheet, {"file", "files", "filename", "file_name", "path"});
  const std::optional<size_t> run = FindColumn(sheet, {"run", "run_id", "index"});
  std::optional<size_t> time = FindColumn(sheet, {"time"});
  ONSET_ASSIGN_OR_RETURN(const RowsByRun rows,
                         file ? MatchRowsByFile(sheet, *file, time.has_value(), runs, notes)
                              : MatchRowsByOrder(sheet, run, runs, notes));
  // With one row for each run, the time is a condition like any other.
  const auto ramp_count =
      std::ranges::count_if(rows, [](const Rows& run_rows) { return run_rows.size() > 1; });
  if (ramp_count == 0) {
    time.reset();
  } else {
    ONSET_RETURN_IF_ERROR(InitializeRamps(sheet, *time, rows, runs));
    notes.push_back(fmt::format("Runs whose conditions change with time: {}.", ramp_count));
  }
  notes.insert(notes.end(), sheet.notes.begin(), sheet.notes.end());
  std::set<std::string> names;
  for (size_t column = 0; column < sheet.columns.size(); ++column) {
    const std::string& heading = sheet.columns[column].heading;
    const std::string name = MakeIdentifier(heading);
    if (column == file || column == run || column == time) continue;
    // A first column with no heading is the index that pandas and R write.
    if (name.empty() && (column == 0 || !sheet.columns[column].is_numeric)) continue;
    if (name.empty())
      return MakeInvalidArgumentError(
          "column {} has numbers but no heading; expected a parameter name", column + 1);
    if (!sheet.columns[column].is_numeric) {
      notes.push_back(
          fmt::format("The column '{}' has no numbers, so it is not a parameter.", heading));
      continue;
    }
    if (!names.insert(name).second)
      return MakeInvalidArgumentError("two columns are called {}; expected unique names", name);
    if (name != heading)
      notes.push_back(fmt::format("The column '{}' is the parameter {}.", heading, name));
    ONSET_RETURN_IF_ERROR(SetParameter(sheet, column, rows, runs));
  }
  return absl::OkStatus();
}

}  // namespace onset::files
