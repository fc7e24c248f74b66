#include "workers/formats/records.h"

#include <re2/re2.h>

#include <algorithm>
#include <limits>

#include "base/status.h"
#include "workers/formats/numbers.h"

namespace onset::files {
namespace {

constexpr size_t kSampleRows = 200;

// Spaces include the no-break space, the zero-width space and the byte-order mark.
std::string TrimWhitespace(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00a0", "\u200b", "\ufeff", "\x1a"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

class RowParser {
 public:
  RowParser(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  absl::StatusOr<std::vector<SheetRow>> ParseRows(size_t max_rows) {
    std::vector<SheetRow> rows;
    while (!rest_.empty() && rows.size() < max_rows) {
      SheetRow row{.line = line_};
      do {
        ONSET_ASSIGN_OR_RETURN(row.cells.emplace_back(), ParseCell());
      } while (separator_ != '\n' && ConsumeChar(separator_));
      ConsumeChar('\r');
      ConsumeChar('\n');
      ++line_;
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      if (separator_ == ' ' && !row.cells.empty() && row.cells[0] == "#") {
        row.cells.erase(row.cells.begin());
      }
      if (!row.cells.empty()) rows.push_back(std::move(row));
    }
    return rows;
  }

 private:
  bool ConsumeChar(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Up to the first of `delimiters`, or to the end.
  std::string_view ConsumeUntil(std::string_view delimiters) {
    const std::string_view text = rest_.substr(0, rest_.find_first_of(delimiters));
    rest_.remove_prefix(text.size());
    return text;
  }

  absl::StatusOr<std::string> ParseCell() {
    while (ConsumeChar(' ')) {
    }
    std::string cell;
    const int64_t start_line = line_;
    // A doubled quote closes the text and opens it again.
    for (bool is_escaped = false; ConsumeChar('"'); is_escaped = true) {
      if (is_escaped) cell += '"';
      const std::string_view text = ConsumeUntil("\"");
      if (!ConsumeChar('"'))
        return MakeInvalidArgumentError("line {}: a quotation mark is never closed", start_line);
      line_ += std::ranges::count(text, '\n');
      cell += text;
    }
    return TrimWhitespace(cell.append(ConsumeUntil(std::string{separator_, '\r', '\n'})));
  }

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
};

std::vector<SheetRow> SampleRows(std::string_view text, char separator) {
  return RowParser(text, separator).ParseRows(kSampleRows).value_or(std::vector<SheetRow>());
}

// The rows that `separator` cuts into several cells, with a number among them.
int64_t CountNumericRows(std::string_view text, char separator) {
  return std::ranges::count_if(SampleRows(text, separator), [](const SheetRow& row) {
    return row.cells.size() > 1 && std::ranges::any_of(row.cells, [](const std::string& cell) {
             return ParseNumber(cell).IsValid() || !ParseUnit(cell).empty();
           });
  });
}

// A heading with no comma, over lines such as "0,5" that are each one number.
bool IsOneColumn(std::string_view text) {
  const std::vector<SheetRow> lines = SampleRows(text, '\n');
  const auto is_number = [](const SheetRow& row) { return ParseNumber(row.cells[0]).IsValid(); };
  const auto first = std::ranges::find_if(lines, is_number);
  if (first == lines.end() || !std::all_of(first, lines.end(), is_number)) return false;
  return first != lines.begin() && first[-1].cells[0].find(',') == std::string::npos;
}

char FindSeparator(std::string_view text) {
  if (IsOneColumn(text)) return '\n';
  // Commas may be decimal marks and spaces may be in names, so each yields to those before it.
  const int64_t comma_row_count = CountNumericRows(text, ',');
  for (const char separator : {'\t', ';', '|'}) {
    if (2 * CountNumericRows(text, separator) > comma_row_count) return separator;
  }
  static const RE2 kSpaced(R"((^|[\r\n]) *[-+.\d][-+.\deE]*( +[-+.\d][-+.\deE]*)+ *([\r\n]|$))");
  const std::string_view start = text.substr(0, 1 << 16);
  const bool is_spaced = RE2::PartialMatch({start.data(), start.size()}, kSpaced);
  return is_spaced && CountNumericRows(text, ' ') > 2 * comma_row_count ? ' ' : ',';
}

}  // namespace

absl::StatusOr<Records> SplitRecords(std::string_view text) {
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  Records records;
  // Excel's way of naming the separator.
  const bool is_declared = text.starts_with("sep=") && text.size() > 4;
  records.separator = is_declared ? text[4] : FindSeparator(text);
  ONSET_ASSIGN_OR_RETURN(
      records.rows,
      RowParser(text, records.separator).ParseRows(std::numeric_limits<size_t>::max()));
  if (is_declared && !records.rows.empty()) records.rows.erase(records.rows.begin());
  return records;
}

}  // namespace onset::files
