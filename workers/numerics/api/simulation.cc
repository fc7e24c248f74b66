#include "onset/simulation.h"

#include <cmath>

#include "base/status.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset {
namespace {

// Checks what simulation::SimulateSystem assumes.
absl::Status ValidateSimulation(const ReactionSystem& system, int64_t value_count,
                                const SimulationOptions& options) {
  for (const auto& [name, value] : {std::pair("duration", options.duration),
                                    {"tolerance", options.tolerance},
                                    {"height", options.height},
                                    {"width", options.width}}) {
    if (value > 0 && std::isfinite(value)) continue;
    return MakeInvalidArgumentError("{} is {}; expected a finite number > 0", name, value);
  }
  if (value_count % system.state_size() != 0 ||
      value_count / system.state_size() != int64_t{options.height} * options.width) {
    return MakeInvalidArgumentError("initial_state has {} values; expected {} x {} x {}",
                                    value_count, system.state_size(), options.height,
                                    options.width);
  }
  const std::vector<double> diffusion = system.ComputeDiffusion(system.defaults());
  for (int i = 0; i < system.state_size(); ++i) {
    if (diffusion[i] >= 0 && std::isfinite(diffusion[i])) continue;
    return MakeInvalidArgumentError("diffusion.{}: is {}; expected a finite number >= 0",
                                    system.variables()[i], diffusion[i]);
  }
  return absl::OkStatus();
}

SimulationSummary::TerminationReason ConvertReason(simulation::TerminationReason reason) {
  using enum SimulationSummary::TerminationReason;
  if (reason == simulation::TerminationReason::kDiverged) return kDiverged;
  return reason == simulation::TerminationReason::kStalled ? kStalled : kFinished;
}

}  // namespace

absl::StatusOr<SimulationSummary> SimulateEquations(const EquationSystem& system,
                                                    std::span<const float> initial_state,
                                                    const SimulationOptions& options) {
  const ReactionSystem& reaction = system.implementation();
  ONSET_RETURN_IF_ERROR(ValidateSimulation(reaction, std::ssize(initial_state), options));
  const Array<float> field({reaction.state_size(), options.height, options.width},
                           {initial_state.begin(), initial_state.end()});
  const simulation::Options run_options = {
      .spacing = options.spacing,
      .boundary = options.is_periodic ? Boundary::kPeriodic : Boundary::kReflect,
      .duration = options.duration,
      .frame_count = options.frame_count,
      .tolerance = options.tolerance};
  ONSET_ASSIGN_OR_RETURN(
      simulation::Summary summary,
      SimulateSystem(reaction, reaction.defaults(), field, run_options, options.visit_frame));
  return SimulationSummary{ConvertReason(summary.termination_reason), summary.time,
                           std::move(summary.last_frame.values)};
}

}  // namespace onset
