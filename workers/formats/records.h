// Splits delimited text into rows of cells.
#pragma once

#include <string_view>
#include <vector>

#include "workers/formats/spreadsheet.h"

namespace onset::files {

struct Records {
  // A tab, ';', '|', ',' or ' '; '\n' if there is one column.
  char separator = ',';
  // Excludes empty rows and trailing empty cells.
  std::vector<SheetRow> rows;
};

// Detects the separator from the first rows of `text`. Quoting follows RFC 4180.
absl::StatusOr<Records> SplitRecords(std::string_view text);

}  // namespace onset::files
