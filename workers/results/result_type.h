// The type of a result. v1::Result stores it as a string.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "onset/v1/result.pb.h"

namespace onset {

enum class ResultType {
  kBifurcations,
  kClasses,
  kDataset,
  kDesign,
  kFeatures,
  kFit,
  kForecast,
  kModel,
  kProbe,
  kScales,
  kStability,
  kSystem,
  kUnknown,
};

// Indexed by ResultType.
inline constexpr std::array<std::string_view, 13> kResultTypeNames = {
    "bifurcations", "classes", "dataset", "design",    "features", "fit", "forecast",
    "model",        "probe",   "scales",  "stability", "system",   ""};
static_assert(kResultTypeNames.size() == static_cast<size_t>(ResultType::kUnknown) + 1);

inline ResultType GetResultType(const v1::Result& result) {
  return static_cast<ResultType>(
      std::find(kResultTypeNames.begin(), kResultTypeNames.end() - 1, result.type()) -
      kResultTypeNames.begin());
}

inline void SetResultType(v1::Result& result, ResultType type) {
  result.set_type(std::string(kResultTypeNames[static_cast<size_t>(type)]));
}

}  // namespace onset
