#include "workers/formats/spreadsheet.h"

#include <iconv.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "workers/formats/numbers.h"
#include "workers/formats/readers.h"
#include "workers/formats/records.h"

namespace onset::files {
namespace {

using Rows = std::vector<SheetRow>;

absl::StatusOr<std::string> DecodeText(std::string bytes, const std::string& encoding) {
  iconv_t converter = iconv_open("utf-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return MakeInvalidArgumentError("encoding is '{}'; expected a name that `iconv -l` lists",
                                    encoding);
  }
  const absl::Cleanup close = [converter] { iconv_close(converter); };
  std::string text(3 * bytes.size(), '\0');
  char *in = bytes.data(), *out = text.data();
  size_t in_left = bytes.size(), out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  text.resize(text.size() - out_left);
  if (in_left == 0 && text.find('\0') == std::string::npos) return text;
  return MakeInvalidArgumentError(
      "this is not {} text; save the table as CSV UTF-8, or set `encoding` to what it is, such as "
      "\"windows-1252\" or \"utf-16\"",
      encoding);
}

bool IsNumber(const std::string& cell) { return ParseNumber(cell).IsValid(); }
bool IsQuantity(const std::string& cell) { return IsNumber(cell) || !ParseUnit(cell).empty(); }
bool IsText(const std::string& cell) { return !IsNumber(cell) && !IsMissing(cell); }
bool HasQuantity(const SheetRow& row) { return std::ranges::any_of(row.cells, IsQuantity); }
bool IsComment(const SheetRow& row) {
  return row.cells[0].starts_with('#') && IsText(row.cells[0]);
}

// The most common length of the first rows that have a number; the longer, in a tie.
size_t FindModalWidth(const Rows& rows) {
  std::map<size_t, int64_t, std::greater<>> counts;
  for (size_t i = 0; i < std::min<size_t>(rows.size(), 1000); ++i) {
    if (HasQuantity(rows[i])) ++counts[rows[i].cells.size()];
  }
  if (counts.empty()) return 0;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

bool IsUnitsRow(const SheetRow& row) {
  static const RE2 kUnit(R"(|-|\(.*\)|\[.*\])");
  return std::ranges::all_of(row.cells,
                             [](const auto& cell) { return RE2::FullMatch(cell, kUnit); });
}

// The header is the last row of text, as wide as the data, before the first row of data.
absl::StatusOr<std::optional<size_t>> FindHeader(const Rows& rows, size_t width) {
  std::optional<size_t> header;
  for (size_t i = 0; i < rows.size(); ++i) {
    const SheetRow& row = rows[i];
    if (header ? HasQuantity(row) : std::ranges::any_of(row.cells, IsNumber)) {
      // Above the header, "Plate,3" is a title.
      if (!IsComment(row) && (header || std::ranges::none_of(row.cells, IsText))) break;
    } else if (row.cells.size() >= width && !IsUnitsRow(row)) {
      if (header && width > 1 && rows[*header].line + 1 == row.line && !IsComment(rows[*header])) {
        return MakeInvalidArgumentError("lines {} and {} could each be the header; delete one",
                                        rows[*header].line, row.line);
      }
      header = i;
    }
  }
  // A row of text after the last row of numbers is a footer.
  if (header && std::none_of(rows.begin() + *header + 1, rows.end(), HasQuantity)) header.reset();
  return header;
}

// Drops what is not data: comments, repeats of the header, and text above and below the numbers.
void KeepDataRows(const SheetRow* header, size_t width, Rows& rows) {
  std::erase_if(rows, [&](const SheetRow& row) {
    if (header == nullptr) return IsComment(row);
    return row.line <= header->line || row.cells == header->cells || IsComment(row);
  });
  const auto is_data = [&](const SheetRow& row) {
    if (header != nullptr)
      return HasQuantity(row) || (row.cells.size() >= width && !IsUnitsRow(row));
    return HasQuantity(row) && row.cells.size() >= width;
  };
  rows.erase(rows.begin(), std::ranges::find_if(rows, is_data));
  while (!rows.empty() && !HasQuantity(rows.back()) &&
         (width == 1 ? IsText(rows.back().cells[0]) : rows.back().cells.size() < width)) {
    rows.pop_back();
  }
}

// Finds whether the column has numbers, and takes off a unit that all of them have.
void ClassifyColumn(size_t index, Sheet& sheet) {
  SheetColumn& column = sheet.columns[index];
  const auto cell = [index](const SheetRow& row) -> const std::string& { return row.cells[index]; };
  column.is_numeric = std::ranges::any_of(sheet.rows, IsNumber, cell);
  if (column.is_numeric) return;
  const std::string unit = ParseUnit(cell(sheet.rows[0]));
  const auto has_unit = [&](const std::string& text) { return ParseUnit(text) == unit; };
  if (unit.empty() || !std::ranges::all_of(sheet.rows, has_unit, cell)) return;
  column.is_numeric = true;
  column.unit = unit;
  for (SheetRow& row : sheet.rows) {
    row.cells[index].erase(row.cells[index].find_last_of("0123456789") + 1);
  }
  sheet.notes.push_back(fmt::format("The column '{}' is in {}.", column.heading, unit));
}

// The mark that the numbers which read only one way agree on. Failing that, only the semicolon
// suggests a language in which the point groups thousands.
char FindDecimalMark(const Sheet& sheet, char separator) {
  bool has_point = false, has_comma = false, has_ambiguous_comma = false;
  for (const SheetRow& row : sheet.rows) {
    for (const std::string& cell : row.cells) {
      const ParsedNumber parsed = ParseNumber(cell);
      has_point |= parsed.with_point && !parsed.with_comma;
      has_comma |= parsed.with_comma && !parsed.with_point;
      has_ambiguous_comma |= parsed.IsAmbiguous() && cell.find(',') != std::string::npos;
    }
  }
  if (has_point != has_comma) return has_point ? '.' : ',';
  return has_point || has_ambiguous_comma || separator == ';' ? 0 : '.';
}

}  // namespace

absl::StatusOr<Sheet> ParseSheet(std::string bytes, const CsvOptions& options) {
  ONSET_ASSIGN_OR_RETURN(const std::string text, DecodeText(std::move(bytes), options.encoding));
  ONSET_ASSIGN_OR_RETURN(Records records, SplitRecords(text));
  Sheet sheet{.rows = std::move(records.rows)};
  size_t width = FindModalWidth(sheet.rows);
  ONSET_ASSIGN_OR_RETURN(const std::optional<size_t> found, FindHeader(sheet.rows, width));
  sheet.has_header = found.has_value();
  SheetRow header = found ? sheet.rows[*found] : SheetRow();
  KeepDataRows(found ? &header : nullptr, width, sheet.rows);
  if (width == 0 || sheet.rows.empty())
    return MakeInvalidArgumentError("the table has no rows of numbers");
  width = std::max(width, header.cells.size());
  if (width > (text.size() + (1 << 20)) / sheet.rows.size()) {
    return MakeInvalidArgumentError(
        "the table has {} rows and {} columns in only {} bytes; expected rows of similar length",
        sheet.rows.size(), width, text.size());
  }
  for (SheetRow& row : sheet.rows) {
    if (row.cells.size() > width) {
      return MakeInvalidArgumentError(
          "line {} has {} cells, but the table has {} columns{}", row.line, row.cells.size(), width,
          records.separator == ',' ? "; decimal commas need quotes or semicolons" : "");
    }
    row.cells.resize(width);
  }
  header.cells.resize(width);
  header.cells[0].erase(0, header.cells[0].find_first_not_of("# "));
  for (size_t i = 0; i < width; ++i) {
    sheet.columns.push_back({.heading = header.cells[i]});
    ClassifyColumn(i, sheet);
  }
  sheet.decimal =
      options.decimal != 0 ? options.decimal : FindDecimalMark(sheet, records.separator);
  return sheet;
}

absl::StatusOr<Sheet> ReadSheet(const std::filesystem::path& path, const CsvOptions& options) {
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) return MakeInvalidArgumentError("cannot be read: {}", error.message());
  if (size > kMaxSheetBytes) {
    return MakeInvalidArgumentError("the table has {} bytes; expected <= {} MiB, so save it as NPY",
                                    size, kMaxSheetBytes >> 20);
  }
  ONSET_ASSIGN_OR_RETURN(const ReadAt read, OpenBytes(path));
  std::string bytes(size, '\0');
  ONSET_RETURN_IF_ERROR(read(0, size, bytes.data()));
  return ParseSheet(std::move(bytes), options);
}

absl::StatusOr<double> ParseCellNumber(const Sheet& sheet, const SheetRow& row, size_t column) {
  const std::string& cell = row.cells[column];
  const ParsedNumber parsed = ParseNumber(cell);
  if (parsed.IsAmbiguous()) {
    if (sheet.decimal != 0) return sheet.decimal == '.' ? *parsed.with_point : *parsed.with_comma;
    return MakeInvalidArgumentError(
        "line {}: '{}' could be {} or {}; set `decimal` to \".\" or \",\"", row.line, cell,
        *parsed.with_point, *parsed.with_comma);
  }
  if (parsed.IsValid()) return parsed.with_point ? *parsed.with_point : *parsed.with_comma;
  if (IsMissing(cell)) return NAN;
  const std::string& heading = sheet.columns[column].heading;
  return MakeInvalidArgumentError("line {}: '{}' in column {} is not a number", row.line, cell,
                                  heading.empty() ? std::to_string(column) : "'" + heading + "'");
}

std::string MakeIdentifier(const std::string& heading) {
  static const RE2 kUnit(R"((.+?)\s*(\([^()]*\)|\[[^\[\]]*\]))");
  static const RE2 kOuter(R"(^[^\pL\pN_]+|[^\pL\pN_]+$)");
  static const RE2 kInner(R"([^\pL\pN_]+)");
  std::string name;
  if (!RE2::FullMatch(heading, kUnit, &name)) name = heading;
  RE2::GlobalReplace(&name, kOuter, "");
  RE2::GlobalReplace(&name, kInner, "_");
  return name;
}

std::optional<size_t> FindColumn(const Sheet& sheet, const std::vector<std::string>& names) {
  for (size_t i = 0; i < sheet.columns.size(); ++i) {
    if (std::ranges::count(names, absl::AsciiStrToLower(MakeIdentifier(sheet.columns[i].heading))) >
        0)
      return i;
  }
  return std::nullopt;
}

}  // namespace onset::files
