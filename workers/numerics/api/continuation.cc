#include "onset/continuation.h"

#include <cmath>
#include <map>

#include "base/status.h"
#include "workers/numerics/continuation/equation_search.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset {
namespace {

ContinuationSummary::Solution ConvertSolution(const continuation::Solution& solution,
                                              int parameter) {
  using continuation::Kind;
  using enum ContinuationSummary::Kind;
  // The other kinds need two parameters, or a learned model.
  static const std::map<Kind, ContinuationSummary::Kind> kinds = {
      {Kind::kFold, kFold},
      {Kind::kHopf, kHopf},
      {Kind::kBranchPoint, kBranchPoint},
      {Kind::kTuring, kTuring},
      {Kind::kCycleFold, kCycleFold},
      {Kind::kPeriodDoubling, kPeriodDoubling},
      {Kind::kTorus, kTorus}};
  return {.parameter = solution.parameters[parameter],
          .state = solution.state,
          .unstable_count = solution.unstable_count,
          .period = solution.orbit ? std::optional(solution.orbit->period) : std::nullopt,
          .kind = solution.kind ? std::optional(kinds.at(*solution.kind)) : std::nullopt,
          .frequency = solution.frequency,
          .wavenumber = solution.wavenumber};
}

ContinuationSummary ConvertDiagram(const continuation::Diagram& diagram, int parameter) {
  using enum continuation::TerminationReason;
  ContinuationSummary summary = {.is_complete = !diagram.is_truncated};
  for (const continuation::Branch& branch : diagram.branches) {
    auto& solutions = summary.branches.emplace_back();
    solutions.reserve(branch.solutions.size());
    for (const continuation::Solution& solution : branch.solutions) {
      solutions.push_back(ConvertSolution(solution, parameter));
    }
    for (const continuation::TerminationReason reason : branch.termination_reasons) {
      summary.is_complete &= reason != kStalled && reason != kStepLimit && reason != kMeshLimit;
    }
  }
  summary.points.reserve(diagram.points.size());
  for (const auto [branch, index] : diagram.points) {
    summary.points.push_back(summary.branches[branch][index]);
  }
  return summary;
}

}  // namespace

absl::StatusOr<ContinuationSummary> ContinueEquations(const EquationSystem& system,
                                                      const ContinuationOptions& options) {
  const ReactionSystem& reaction = system.implementation();
  ONSET_ASSIGN_OR_RETURN(const int parameter, reaction.FindParameter(options.parameter));
  if (!(options.low < options.high && std::isfinite(options.high - options.low))) {
    return MakeInvalidArgumentError("low is {} and high is {}; expected finite low < high",
                                    options.low, options.high);
  }
  const Vector& state = options.initial_state;
  if (!state.empty() && std::ssize(state) != reaction.state_size()) {
    return MakeInvalidArgumentError("initial_state has {} values; expected 0 or {}", state.size(),
                                    reaction.state_size());
  }
  for (const double value : state) {
    if (std::isfinite(value)) continue;
    return MakeInvalidArgumentError("initial_state contains {}; expected finite numbers", value);
  }
  continuation::ContinuationProblem problem = {.field = &reaction,
                                               .parameters = reaction.defaults(),
                                               .axes = {{parameter, options.low, options.high}}};
  if (reaction.has_diffusion()) {
    problem.diffusion = [&](const Vector& values) { return reaction.ComputeDiffusion(values); };
  }
  ONSET_ASSIGN_OR_RETURN(
      const auto summary,
      continuation::SearchEquations(
          problem, {.initial_state = state, .follow_cycles = options.follow_cycles}));
  return ConvertDiagram(summary.diagram, parameter);
}

}  // namespace onset
