// Content-addressed references to results, which are valid in every store.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onset {

inline constexpr std::string_view kContentRefPrefix = "key:";

// `key` is a v1::Provenance's.
inline std::string MakeContentRef(const std::string& key) {
  return std::string(kContentRefPrefix) + key;
}

// The key, if `ref` is the prefix and 64 hexadecimal digits.
inline std::optional<std::string> ParseContentRef(std::string_view ref) {
  if (!ref.starts_with(kContentRefPrefix)) return std::nullopt;
  ref.remove_prefix(kContentRefPrefix.size());
  if (ref.size() != 64 || ref.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  return std::string(ref);
}

}  // namespace onset
