// Parses CSV from spreadsheets, with varying separators, decimal commas, title rows and empty rows.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace onset::files {

inline constexpr int64_t kMaxSheetBytes = int64_t{1} << 28;

struct CsvOptions {
  // '.' or ','; 0 to detect the decimal mark.
  char decimal = 0;
  std::string encoding = "utf-8";
};

struct SheetRow {
  // The 1-based line number in the file.
  int64_t line = 0;
  // One per column, trimmed of whitespace.
  std::vector<std::string> cells;
};

struct SheetColumn {
  // Empty if the file gives none.
  std::string heading;
  // The unit suffix common to all cells, which has been removed from them; empty if none.
  std::string unit;
  // True if any cell is a number.
  bool is_numeric = false;
};

struct Sheet {
  std::vector<SheetColumn> columns;
  // Never empty.
  std::vector<SheetRow> rows;
  bool has_header = false;
  // '.' or ','; 0 if the decimal mark is ambiguous.
  char decimal = 0;
  std::vector<std::string> notes;
};

absl::StatusOr<Sheet> ReadSheet(const std::filesystem::path& path, const CsvOptions& options);

absl::StatusOr<Sheet> ParseSheet(std::string bytes, const CsvOptions& options);

// Returns NaN for a missing value. Text or an ambiguous number is an error that names the line.
absl::StatusOr<double> ParseCellNumber(const Sheet& sheet, const SheetRow& row, size_t column);

// Converts `heading` to a formula identifier: "Flow rate (mL/s)" becomes "Flow_rate".
std::string MakeIdentifier(const std::string& heading);

// The index of the first column whose lower-case identifier is in `names`.
std::optional<size_t> FindColumn(const Sheet& sheet, const std::vector<std::string>& names);

}  // namespace onset::files
