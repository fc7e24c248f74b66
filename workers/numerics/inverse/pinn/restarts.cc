#include "workers/numerics/inverse/pinn/restarts.h"

#include <algorithm>
#include <cmath>

namespace onset::inverse {
namespace {

Estimate RenderEstimate(const Problem& problem, const PinnOptions& options,
                        const PinnState& state) {
  const int variable_count = problem.equations.variable_count();
  Estimate estimate = {.unknowns = state.unknowns, .cost = 0};
  for (TileNetwork network : state.networks) {
    network.window.top = network.window.left = 0;
    Field& field = estimate.fields.emplace_back(
        Shape{variable_count, network.window.height, network.window.width});
    RenderTile(MakeArchitecture(options, variable_count), network, 1, field);
  }
  return estimate;
}

}  // namespace

std::vector<const PinnRestart*> SelectDistinctRestarts(std::span<const PinnRestart> restarts) {
  constexpr double kMaxLossRatio = 10;
  constexpr double kMinRelativeDifference = 0.05;
  std::vector<const PinnRestart*> selected;
  for (const PinnRestart& restart : restarts) {
    const auto is_duplicate = [&](const PinnRestart* other) {
      return std::ranges::equal(restart.state.unknowns, other->state.unknowns,
                                [](double a, double b) {
                                  return std::abs(a - b) <= kMinRelativeDifference * std::abs(b);
                                });
    };
    if (restart.loss > kMaxLossRatio * restarts[0].loss) continue;
    if (std::ranges::none_of(selected, is_duplicate)) selected.push_back(&restart);
  }
  return selected;
}

void InflateStandardErrors(const Vector& a, const Vector& b, Vector& errors) {
  double z = 0;
  for (size_t j = 0; j < errors.size(); ++j) {
    if (errors[j] > 0) z = std::max(z, std::abs(a[j] - b[j]) / errors[j]);
  }
  for (double& error : errors) error *= std::hypot(1, z);
}

void ApplyPinnRestarts(const Problem& problem, const PinnOptions& options,
                       std::span<const PinnRestart> restarts, Inference& inference) {
  InflateStandardErrors(restarts[0].state.unknowns, inference.best.unknowns,
                        inference.uncertainty.standard_errors);
  inference.best = RenderEstimate(problem, options, restarts[0].state);
  inference.solutions.clear();
  for (const PinnRestart* restart : SelectDistinctRestarts(restarts)) {
    const Estimate estimate = RenderEstimate(problem, options, restart->state);
    inference.solutions.push_back({estimate.unknowns, SummarizeResiduals(problem, estimate).total});
  }
  if (inference.verdict != Verdict::kFitted) return;
  inference.residual = SummarizeResiduals(problem, inference.best);
  if (inference.residual.unexplained > kMaxResidual) inference.verdict = Verdict::kPoorFit;
}

}  // namespace onset::inverse
