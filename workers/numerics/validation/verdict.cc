#include "workers/numerics/validation/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "workers/numerics/model/equilibria.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

// With fewer, the permutation test cannot reach its level.
constexpr size_t kMinRunCount = 6;
constexpr size_t kMinPositionCount = 4;
constexpr double kMaxUndeterminedFraction = 0.25;

template <typename... Args>
ScanVerdict MakeInconclusive(fmt::format_string<Args...> format, Args&&... args) {
  return {Verdict::kInconclusive, fmt::format(format, std::forward<Args>(args)...)};
}

// Where the mean field recovers from a perturbation far more slowly than on both sides. A branch
// point, which changes the trend of the runs' levels without a jump, shows only in that.
std::optional<double> FindCriticalSlowing(const PointValidator& validator, const Diagram& diagram) {
  const MeanField field(validator.ensemble);
  for (const continuation::Branch& branch : diagram.branches) {
    Vector positions, rates;
    for (const Solution& solution : branch.solutions) {
      if (solution.orbit || solution.unstable_count > 0) continue;
      positions.push_back(solution.parameters[validator.axis.parameter]);
      rates.push_back(-ComputeEigenvalues(continuation::ComputeStateJacobian(
          field, solution.state, solution.parameters))[0]
                           .real());
    }
    if (rates.empty()) continue;
    const auto slowest = std::ranges::min_element(rates);
    const double threshold = validator.options.min_effect_ratio * *slowest;
    const auto is_fast = [&](double rate) { return rate > threshold; };
    if (std::any_of(rates.begin(), slowest, is_fast) &&
        std::any_of(slowest, rates.end(), is_fast)) {
      return positions[slowest - rates.begin()];
    }
  }
  return std::nullopt;
}

// Indices into `line.near_runs`.
std::vector<size_t> ListRunsInRange(const LineCoverage& line, const Axis& axis) {
  std::vector<size_t> runs;
  for (size_t i = 0; i < line.near_runs.size(); ++i) {
    if (Interval{axis.low, axis.high}.ContainsValue(line.near_runs[i].position)) runs.push_back(i);
  }
  return runs;
}

}  // namespace

std::vector<Interval> ListGaps(const LineCoverage& line, const Axis& axis) {
  if (line.IsRemote()) return {{axis.low, axis.high}};
  std::vector<Interval> gaps;
  for (const Interval& gap : line.gaps) {
    const Interval cut{std::max(gap.low, axis.low), std::min(gap.high, axis.high)};
    if (cut.width() > 0) gaps.push_back(cut);
  }
  return gaps;
}

bool CanHideChange(Interval gap, const Axis& axis,
                   const std::vector<BifurcationEstimate>& estimates) {
  const auto is_located = [&](const BifurcationEstimate& point) {
    return point.IsSupported() && gap.ContainsValue(point.solution.parameters[axis.parameter]) &&
           point.interval.width() < gap.width();
  };
  return gap.low > axis.low && gap.high < axis.high && gap.width() >= 0.05 * axis.width() &&
         std::ranges::none_of(estimates, is_located);
}

std::optional<ScanVerdict> CheckSampling(const LineCoverage& line, const Axis& axis,
                                         const std::string& name,
                                         const ValidationOptions& options) {
  for (const Interval& gap : ListGaps(line, axis)) {
    // Among very few runs every step looks like a gap, and their number is the better reason.
    if (gap.width() <= options.max_gap_width * axis.width() || line.near_runs.size() < kMinRunCount)
      continue;
    return MakeInconclusive(
        "no run has {} between {:.4g} and {:.4g}, so any change there lies in an unsampled gap; "
        "measure there",
        name, gap.low, gap.high);
  }
  const std::vector<size_t> runs = ListRunsInRange(line, axis);
  std::set<double> positions;
  for (const size_t i : runs) positions.insert(line.near_runs[i].position);
  if (runs.size() >= kMinRunCount && positions.size() >= kMinPositionCount) return std::nullopt;
  return MakeInconclusive(
      "{} runs at {} values of {} are too few; measure at least {} runs at {} values", runs.size(),
      positions.size(), name, kMinRunCount, kMinPositionCount);
}

std::optional<ScanVerdict> CheckUnconfirmed(const std::vector<BifurcationEstimate>& estimates,
                                            const Axis& axis, const std::string& name) {
  const auto estimate =
      std::ranges::find(estimates, PointStatus::kUnconfirmed, &BifurcationEstimate::status);
  if (estimate == estimates.end()) return std::nullopt;
  return MakeInconclusive(
      "the model has a {} point near {} = {:.4g}, but {}; measure on both sides of it",
      continuation::GetKindName(*estimate->solution.kind), name,
      estimate->solution.parameters[axis.parameter], estimate->rejection_reason);
}

ScanVerdict ComputeModelVerdict(const PointValidator& validator, const Diagram& diagram,
                                const std::vector<BifurcationEstimate>& estimates,
                                const std::string& name) {
  const auto& [ensemble, line, observations, diagrams, axis, options] = validator;
  if (const auto verdict = CheckSampling(line, axis, name, options)) return *verdict;
  const std::vector<size_t> runs = ListRunsInRange(line, axis);
  const auto count_label = [&](const Labels& labels, std::optional<bool> label) {
    return static_cast<double>(
        std::ranges::count(runs, label, [&](size_t i) { return labels[i]; }));
  };
  const auto run_count = static_cast<double>(runs.size());
  for (const auto& [labels, behaviour] : {std::pair(&observations.oscillation, "oscillate"),
                                          {&observations.doubling, "alternate"},
                                          {&observations.pattern, "have a pattern"}}) {
    const double with = count_label(*labels, true);
    const double without = count_label(*labels, false);
    if (std::min(with, without) <= options.misclassification_rate * run_count) continue;
    return MakeInconclusive(
        "{} of the runs {} and {} do not, but {} does not separate them; check the conditions "
        "table, and repeat the runs that differ from their neighbours",
        with, behaviour, without, name);
  }
  if (const auto verdict = CheckUnconfirmed(estimates, axis, name)) return *verdict;
  if (const double count = count_label(observations.oscillation, std::nullopt);
      count > kMaxUndeterminedFraction * run_count) {
    return MakeInconclusive(
        "{} of {} runs are too short or too noisy to tell rest from oscillation; record for "
        "longer, from the moment of a disturbance",
        count, run_count);
  }
  if (const std::optional<double> position = FindCriticalSlowing(validator, diagram)) {
    return MakeInconclusive(
        "the runs recover much more slowly near {} = {:.4g}, as they do at a branch point; measure "
        "more closely there",
        name, *position);
  }
  const bool oscillates =
      count_label(observations.oscillation, true) > count_label(observations.oscillation, false);
  return {Verdict::kNoChange, fmt::format("the runs {} throughout, with no jump between them",
                                          oscillates ? "oscillate" : "come to rest")};
}

ScanVerdict ComputeDiagramVerdict(const Diagram& diagram, const Axis& axis,
                                  const std::string& name) {
  std::vector<Interval> stable;
  for (const continuation::Branch& branch : diagram.branches) {
    for (size_t i = 1; i < branch.solutions.size(); ++i) {
      const Solution& from = branch.solutions[i - 1];
      const Solution& to = branch.solutions[i];
      const auto [low, high] =
          std::minmax(from.parameters[axis.parameter], to.parameters[axis.parameter]);
      if (from.unstable_count == 0 || to.unstable_count == 0) stable.push_back({low, high});
    }
  }
  std::ranges::sort(stable, {}, &Interval::low);
  const double tolerance = 1e-6 * axis.width();
  double covered = axis.low;
  for (const Interval& interval : stable) {
    if (interval.low <= covered + tolerance) covered = std::max(covered, interval.high);
  }
  if (covered + tolerance >= axis.high) {
    return {Verdict::kNoChange, "a stable state continues through the whole range"};
  }
  return MakeInconclusive(
      "no stable state is known just above {} = {:.6g}, so its changes are not known either; "
      "simulate there, or widen the range to where an equilibrium is stable",
      name, covered);
}

}  // namespace onset::validation
