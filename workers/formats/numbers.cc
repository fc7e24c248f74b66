#include "workers/formats/numbers.h"

#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_replace.h"

namespace onset::files {
namespace {

std::optional<double> ParseFiniteDouble(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return std::nullopt;
  return value;
}

// `text` has "." for its decimal mark, and may have "," or " " between groups of digits.
std::optional<double> ParseGroupedDigits(std::string text) {
  if (text.find_first_of(", ") == std::string::npos) return ParseFiniteDouble(text);
  static const RE2 kGrouped(R"(-?[1-9]\d{0,2}((,\d{3})+|( \d{3})+)(\.\d*)?)");
  if (!RE2::FullMatch(text, kGrouped)) return std::nullopt;
  std::erase_if(text, [](char c) { return c == ',' || c == ' '; });
  return ParseFiniteDouble(text);
}

}  // namespace

ParsedNumber ParseNumber(std::string_view text) {
  std::string clean(text.starts_with('+') ? text.substr(1) : text);
  if (clean.find_first_not_of("0123456789.,eE+-") != std::string::npos) {
    absl::StrReplaceAll({{"\u2212", "-"},
                         {"\u2013", "-"},
                         {"\u00a0", " "},
                         {"\u202f", " "},
                         {"\u2009", " "},
                         {"'", " "},
                         {"\u2019", " "}},
                        &clean);
  }
  ParsedNumber parsed{.with_point = ParseGroupedDigits(clean)};
  for (char& c : clean) c = c == ',' ? '.' : c == '.' ? ',' : c;
  parsed.with_comma = ParseGroupedDigits(std::move(clean));
  return parsed;
}

bool IsMissing(const std::string& text) {
  static const RE2 kMissing(R"((?i)|-|\x{2013}|\x{2014}|\?|#?n/?a|-?nan|null|none|#\w+(/0)?[!?])");
  return RE2::FullMatch(text, kMissing);
}

std::string ParseUnit(const std::string& text) {
  static const RE2 kQuantity(R"((.*?\d)[ \x{a0}]?([%\x{b0}\pL][\pL/]*))");
  std::string number, unit;
  return RE2::FullMatch(text, kQuantity, &number, &unit) && ParseNumber(number).IsValid() ? unit
                                                                                          : "";
}

}  // namespace onset::files
