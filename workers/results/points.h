// Converts the kind and status of a v1::BifurcationPoint, which are strings, to and from enums.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "onset/v1/result.pb.h"
#include "workers/numerics/continuation/diagram.h"
#include "workers/numerics/validation/point_status.h"

namespace onset {

using validation::PointStatus;

// Indexed by PointStatus.
inline constexpr std::array<std::string_view, 6> kPointStatusNames = {
    "exact", "verified", "predicted", "observed", "unsupported", "unsupported"};

// "unsupported", and any unknown name, gives kRejected.
inline PointStatus GetPointStatus(const v1::BifurcationPoint& point) {
  const auto index =
      std::ranges::find(kPointStatusNames, point.status()) - kPointStatusNames.begin();
  const auto status = static_cast<PointStatus>(index);
  return IsSupported(status) ? status : PointStatus::kRejected;
}

inline void SetPointStatus(v1::BifurcationPoint& point, PointStatus status) {
  point.set_status(std::string(kPointStatusNames[static_cast<size_t>(status)]));
}

inline bool IsPointSupported(const v1::BifurcationPoint& point) {
  return IsSupported(GetPointStatus(point));
}

// An unknown name gives kTransition.
inline continuation::Kind ParseKind(std::string_view name) {
  const auto& names = continuation::kKindNames;
  const auto index = std::ranges::find(names, name) - names.begin();
  return index < std::ssize(names) ? static_cast<continuation::Kind>(index)
                                   : continuation::Kind::kTransition;
}

inline continuation::Kind GetPointKind(const v1::BifurcationPoint& point) {
  return ParseKind(point.kind());
}

inline void SetPointKind(v1::BifurcationPoint& point, continuation::Kind kind) {
  point.set_kind(std::string(GetKindName(kind)));
}

}  // namespace onset
