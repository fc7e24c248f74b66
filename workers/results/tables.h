// A result's tables, and how they are written as CSV.
#pragma once

#include <string>
#include <vector>

#include "onset/v1/result.pb.h"

namespace onset {

// "points": kind, a column for each parameter, low, high, status, in_gap, varied, a column for
// each property, and remark.
v1::Table MakePointsTable(const v1::Result& result);

// "runs": run and the parameters, then file and failure if any run has one.
v1::Table MakeRunsTable(const v1::Result& result);

// The tables of `result`, and those of its points and runs. The first is the main table.
std::vector<v1::Table> ListTables(const v1::Result& result);

// A number has `digits` significant digits, or with 0 the shortest form that round-trips.
std::string FormatCell(const v1::Cell& cell, int digits = 0);

// Quotes `text` if necessary. Text that a spreadsheet would evaluate gets a leading apostrophe.
std::string QuoteCsvField(const std::string& text);

std::string FormatCsv(const v1::Table& table);

}  // namespace onset
