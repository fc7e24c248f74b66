#include "workers/numerics/simulation/parameter_sweep.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/status.h"

namespace onset::simulation {
namespace {

constexpr int64_t kDefaultSamples = 100;
constexpr int64_t kMaxCombinations = 10'000'000;
// Sampling fails once it has kept fewer than one candidate in this many.
constexpr int64_t kMaxCandidatesPerRun = 1000;

void SetCandidate(const ParameterSweep& sweep, int64_t index, Random& random,
                  std::span<double> values) {
  for (const ParameterSweep::List& list : std::views::reverse(sweep.lists)) {
    values[list.parameter] = list.values[index % std::ssize(list.values)];
    index /= std::ssize(list.values);
  }
  for (const auto& [parameter, low, high, logarithmic] : sweep.draws) {
    values[parameter] = logarithmic ? low * std::pow(high / low, random.DrawUniform())
                                    : random.DrawUniform(low, high);
  }
}

}  // namespace

absl::Status SampleParameters(const ParameterSweep& sweep, Random random, const Progress& progress,
                              const std::function<absl::Status(std::span<const double>)>& visit) {
  int64_t combination_count = 1;
  for (const ParameterSweep::List& list : sweep.lists) {
    combination_count *= std::ssize(list.values);
    if (combination_count > kMaxCombinations) {
      return MakeInvalidArgumentError(
          "parameters: the lists and grids have at least {} combinations; a step has at most {} "
          "runs",
          combination_count, kMaxRuns);
    }
  }
  const bool is_exhaustive = !sweep.sample_count && sweep.draws.empty();
  const int64_t expected_count =
      sweep.sample_count.value_or(std::max(combination_count, kDefaultSamples));
  int64_t run_count = 0;
  std::vector<double> values = sweep.defaults;
  for (int64_t candidate_count = 0;
       is_exhaustive ? candidate_count < combination_count : run_count < expected_count;
       ++candidate_count) {
    if (candidate_count > combination_count + kMaxCandidatesPerRun * (run_count + 100)) {
      return MakeInvalidArgumentError(
          "where: it holds for only {} of {} candidates; expected at least 1 in {}. Narrow the "
          "parameters' ranges",
          run_count, candidate_count, kMaxCandidatesPerRun);
    }
    if (!progress(static_cast<double>(run_count) / expected_count)) {
      return absl::CancelledError("the sampling of runs was cancelled");
    }
    SetCandidate(sweep, candidate_count, random, values);
    if (!sweep.complete(values)) continue;
    if (++run_count > kMaxRuns) {
      return MakeInvalidArgumentError(
          "parameters: the lists and grids give more than the limit of {} runs", kMaxRuns);
    }
    ONSET_RETURN_IF_ERROR(visit(values));
  }
  if (run_count == 0)
    return MakeInvalidArgumentError(
        "where: it holds for none of the {} combinations of parameters; expected at least 1",
        combination_count);
  return absl::OkStatus();
}

}  // namespace onset::simulation
