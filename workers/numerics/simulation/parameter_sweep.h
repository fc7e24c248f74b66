// The parameter values of a set of runs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/progress.h"
#include "base/random.h"

namespace onset::simulation {

inline constexpr int64_t kMaxRuns = 200'000;

struct ParameterSweep {
  struct List {
    int parameter;
    std::vector<double> values;
  };
  struct Draw {
    int parameter;
    double low;
    double high;
    bool is_logarithmic;
  };

  // The values of all parameters, which `lists`, `draws` and `complete` override.
  std::vector<double> defaults;
  // Their Cartesian product is enumerated cyclically, the last list varying fastest.
  std::vector<List> lists;
  std::vector<Draw> draws;
  // Computes the dependent parameters, and returns whether to keep the run.
  std::function<bool(std::span<double> parameters)> complete;

  // The number of runs to keep. If it is unset and `draws` is empty, each combination is tried
  // once.
  std::optional<int64_t> sample_count;
};

// Calls `visit` with each run's parameters, in constant memory. A larger `sample_count` does not
// change the earlier runs.
absl::Status SampleParameters(
    const ParameterSweep& sweep, Random random, const Progress& progress,
    const std::function<absl::Status(std::span<const double> parameters)>& visit);

}  // namespace onset::simulation
