#include "client/cli/print.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <vector>

#include "absl/strings/ascii.h"
#include "proto/wire/json.h"
#include "proto/wire/tables.h"
#include "workers/results/points.h"
#include "workers/results/tables.h"

namespace onset {
namespace {

constexpr int kDigits = 7;
constexpr int kMaxPrintedRows = 200;

void WriteLine(std::FILE* stream, const std::string& line) {
  std::fputs((line + "\n").c_str(), stream);
  std::fflush(stream);
}

size_t CountCodePoints(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

template <typename T, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<T>& items, Predicate predicate) {
  items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
}

// The exported table has a column for each state variable too, which is too wide to read.
v1::Table MakeBriefPointsTable(v1::Result result) {
  for (v1::BifurcationPoint& point : *result.mutable_points()) {
    EraseIf(*point.mutable_properties(), [](const v1::Quantity& property) {
      return property.name() != "frequency" && property.name() != "period" &&
             property.name() != "wavenumber";
    });
  }
  return MakePointsTable(result);
}

void PrintTruncatedTable(v1::Table table) {
  const int omitted_count = table.rows_size() - kMaxPrintedRows;
  if (omitted_count > 0) table.mutable_rows()->DeleteSubrange(kMaxPrintedRows, omitted_count);
  PrintTable(table, "  ");
  if (omitted_count > 0)
    PrintLine(fmt::format("  and {} more rows, which `onset export` gives", omitted_count));
}

}  // namespace

std::string MaskControlCharacters(std::string text) {
  std::ranges::replace_if(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\n'; }, '?');
  return text;
}

void PrintLine(const std::string& line) { WriteLine(stdout, MaskControlCharacters(line)); }

void PrintToStderr(const std::string& line) { WriteLine(stderr, MaskControlCharacters(line)); }

void PrintJson(const google::protobuf::Message& message) { WriteLine(stdout, FormatJson(message)); }

v1::Table MakeTable(std::initializer_list<const char*> columns) {
  v1::Table table;
  for (const char* column : columns) table.add_columns(column);
  return table;
}

void PrintTable(const v1::Table& table, const std::string& indent) {
  std::vector<std::vector<std::string>> lines = {{table.columns().begin(), table.columns().end()}};
  for (const v1::Row& row : table.rows()) {
    std::vector<std::string>& cells = lines.emplace_back();
    for (const v1::Cell& cell : row.cells()) cells.push_back(FormatCell(cell, kDigits));
    cells.resize(table.columns_size());
  }
  std::vector<size_t> widths(table.columns_size());
  for (const auto& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], CountCodePoints(cells[i]));
  }
  for (const auto& cells : lines) {
    std::string line = indent;
    for (size_t i = 0; i < cells.size(); ++i) {
      line += cells[i] + std::string(widths[i] - CountCodePoints(cells[i]) + 2, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
    PrintLine(line);
  }
}

v1::Result ExtractFindings(v1::Result result) {
  result.mutable_runs()->clear_rows();
  result.clear_detail();
  EraseIf(*result.mutable_points(), [](const auto& point) { return !IsPointSupported(point); });
  EraseIf(*result.mutable_tables(), [](const v1::Table& table) { return !table.finding(); });
  return result;
}

void PrintAnswers(const v1::Result& result) {
  for (const std::string& answer : result.answers()) PrintLine(answer);
  if (!result.answers().empty()) PrintLine("");
}

void PrintFindings(const v1::Result& result) {
  const v1::Result findings = ExtractFindings(result);
  if (!findings.points().empty()) PrintTruncatedTable(MakeBriefPointsTable(findings));
  for (const v1::Table& table : findings.tables()) {
    if (findings.tables_size() > 1 || !findings.points().empty())
      PrintLine("  " + table.name() + ":");
    PrintTruncatedTable(table);
  }
  for (const std::string& note : findings.notes()) PrintLine("  Note: " + note);
}

std::string FormatTime(double unix_time) {
  if (unix_time == 0) return "";
  const auto seconds = static_cast<std::time_t>(unix_time);
  std::tm local = {};
  std::array<char, 32> text = {};
  std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &local));
  return text.data();
}

std::string FormatBytes(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (size < 999.5) return fmt::format("{:.3g} {}", size, unit);
    size /= 1000;
  }
  return fmt::format("{:.1f} TB", size);
}

}  // namespace onset
