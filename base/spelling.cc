#include "base/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "absl/strings/match.h"

namespace onset {
namespace {

// The Levenshtein distance, in O(b.size()) memory.
size_t ComputeEditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char character : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const bool differs =
          std::tolower(character) != std::tolower(static_cast<unsigned char>(b[j - 1]));
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + differs});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

}  // namespace

std::optional<int> FindNameIndex(std::string_view name, std::span<const std::string> names) {
  const auto is_match = [text = std::string(name)](const std::string& other) {
    return absl::EqualsIgnoreCase(text, other);
  };
  auto found = std::ranges::find(names, name);
  if (found == names.end() && std::ranges::count_if(names, is_match) == 1) {
    found = std::ranges::find_if(names, is_match);
  }
  if (found == names.end()) return std::nullopt;
  return static_cast<int>(found - names.begin());
}

std::string FindNearestWord(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kMaxComparedLength = 64;
  const auto nearest = std::ranges::min_element(candidates, {}, [&](const std::string& candidate) {
    return ComputeEditDistance(word.substr(0, kMaxComparedLength), candidate);
  });
  return nearest == candidates.end() ? "" : *nearest;
}

}  // namespace onset
