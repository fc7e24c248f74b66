#include "workers/results/tables.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "proto/wire/tables.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Quantities = google::protobuf::RepeatedPtrField<v1::Quantity>;

// Adds the names that `names` lacks, in the order in which they come.
void CollectNames(const Quantities& quantities, std::vector<std::string>& names) {
  for (const v1::Quantity& quantity : quantities) {
    if (std::ranges::count(names, quantity.name()) == 0) names.push_back(quantity.name());
  }
}

// A cell for each name; empty where there is no such quantity.
void AddQuantities(const Quantities& quantities, const std::vector<std::string>& names,
                   v1::Row& row) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find(quantities, name, &v1::Quantity::name);
    v1::Cell& cell = *row.add_cells();
    if (found != quantities.end()) cell.set_number(found->value());
  }
}

// A user's name that another column has, such as a parameter called "low", gets a suffix.
void AddColumns(const std::vector<std::string>& names, const std::vector<std::string>& reserved,
                v1::Table& table) {
  for (std::string name : names) {
    while (std::ranges::count(reserved, name) + std::ranges::count(table.columns(), name) > 0)
      name += "_";
    table.add_columns(name);
  }
}

}  // namespace

v1::Table MakePointsTable(const v1::Result& result) {
  std::vector<std::string> parameters, properties;
  for (const v1::BifurcationPoint& point : result.points()) {
    CollectNames(point.parameters(), parameters);
    CollectNames(point.properties(), properties);
  }
  v1::Table table;
  table.set_name("points");
  table.add_columns("kind");
  const std::vector<std::string> fixed = {"low", "high", "status", "in_gap", "varied", "remark"};
  AddColumns(parameters, fixed, table);
  table.mutable_columns()->Add(fixed.begin(), fixed.end() - 1);
  AddColumns(properties, fixed, table);
  table.add_columns(fixed.back());
  for (const v1::BifurcationPoint& point : result.points()) {
    v1::Row& row = AddRow(table, point.kind());
    AddQuantities(point.parameters(), parameters, row);
    AddCell(row, point.low());
    AddCell(row, point.high());
    AddCell(row, point.status());
    AddCell(row, point.in_gap());
    AddCell(row, point.varied());
    AddQuantities(point.properties(), properties, row);
    AddCell(row, point.remark());
  }
  return table;
}

v1::Table MakeRunsTable(const v1::Result& result) {
  const v1::Runs& runs = result.runs();
  const bool has_labels = !std::ranges::all_of(runs.rows(), &std::string::empty, &v1::Run::label);
  const bool has_failures =
      !std::ranges::all_of(runs.rows(), &std::string::empty, &v1::Run::failure);
  v1::Table table;
  table.set_name("runs");
  table.add_columns("run");
  AddColumns({runs.parameters().begin(), runs.parameters().end()}, {"file", "failure"}, table);
  if (has_labels) table.add_columns("file");
  if (has_failures) table.add_columns("failure");
  for (const v1::Run& run : runs.rows()) {
    v1::Row& row = AddRow(table, table.rows_size());
    for (const double value : run.values()) AddCell(row, value);
    if (has_labels) AddCell(row, run.label());
    if (has_failures) AddCell(row, run.failure());
  }
  return table;
}

std::vector<v1::Table> ListTables(const v1::Result& result) {
  std::vector<v1::Table> tables(result.tables().begin(), result.tables().end());
  const auto has = [&](const char* name) {
    return std::ranges::count(tables, name, &v1::Table::name) > 0;
  };
  if (!result.runs().rows().empty() && !has("runs")) {
    tables.insert(GetResultType(result) == ResultType::kDataset ? tables.begin() : tables.end(),
                  MakeRunsTable(result));
  }
  if (GetResultType(result) == ResultType::kBifurcations || !result.points().empty()) {
    tables.insert(
        GetResultType(result) == ResultType::kBifurcations ? tables.begin() : tables.end(),
        MakePointsTable(result));
  }
  return tables;
}

std::string FormatCell(const v1::Cell& cell, int digits) {
  if (cell.has_flag()) return cell.flag() ? "true" : "false";
  if (!cell.has_number()) return cell.text();
  return digits > 0 ? fmt::format("{:.{}g}", cell.number(), digits)
                    : fmt::format("{}", cell.number());
}

std::string QuoteCsvField(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_formula = first != std::string::npos && text.find_first_of("=+-@", first) == first;
  std::string field = is_formula ? "'" + text : text;
  if (field.find_first_of(",;\"\t\r\n") == std::string::npos) return field;
  return '"' + absl::StrReplaceAll(field, {{"\"", "\"\""}}) + '"';
}

std::string FormatCsv(const v1::Table& table) {
  std::string csv =
      absl::StrJoin(table.columns(), ",",
                    [](std::string* out, const std::string& name) { *out += QuoteCsvField(name); });
  for (const v1::Row& row : table.rows()) {
    csv += '\n' + absl::StrJoin(row.cells(), ",", [](std::string* out, const v1::Cell& cell) {
             *out += cell.has_text() ? QuoteCsvField(cell.text()) : FormatCell(cell);
           });
  }
  return csv + '\n';
}

}  // namespace onset
