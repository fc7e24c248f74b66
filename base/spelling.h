#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace onset {

// The index of `name`, or else of its unique case-insensitive match in `names`.
std::optional<int> FindNameIndex(std::string_view name, std::span<const std::string> names);

// The candidate with the least case-insensitive edit distance to `word`; empty if there is none.
std::string FindNearestWord(std::string_view word, std::span<const std::string> candidates);

}  // namespace onset
