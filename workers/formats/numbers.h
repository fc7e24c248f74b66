// Parses numbers in the locale-dependent formats of spreadsheets.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onset::files {

// The value of a cell under each decimal mark: "1,234" has both, and "0,5" only `with_comma`.
struct ParsedNumber {
  std::optional<double> with_point;
  std::optional<double> with_comma;

  bool IsValid() const { return with_point || with_comma; }
  bool IsAmbiguous() const { return with_point && with_comma && *with_point != *with_comma; }
};

// Accepts signs, exponents and digits grouped in threes. Only finite numbers are valid.
ParsedNumber ParseNumber(std::string_view text);

// True if `text` is empty or a missing-value marker such as NA, NaN or #N/A.
bool IsMissing(const std::string& text);

// Returns "mM" for "0.5 mM" and "%" for "5%"; empty unless `text` is a number and a unit.
std::string ParseUnit(const std::string& text);

}  // namespace onset::files
