// The names that an enum's values have in SQL and in messages.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace onset {

// `names[i]` is the name of the enumerator with the value i.
template <typename Enum, size_t kCount>
struct EnumNames {
  constexpr const char* Format(Enum value) const { return names[static_cast<size_t>(value)]; }

  constexpr std::optional<Enum> Parse(std::string_view name) const {
    for (size_t i = 0; i < kCount; ++i) {
      if (name == names[i]) return static_cast<Enum>(i);
    }
    return std::nullopt;
  }

  std::array<const char*, kCount> names;
};

}  // namespace onset
