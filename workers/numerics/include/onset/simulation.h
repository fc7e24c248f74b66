// Reaction-diffusion on a rectangular grid: five-point Laplacian, classical Runge-Kutta steps,
// single precision. On the default 1 by 1 grid it integrates ordinary differential equations.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/equation_system.h"

namespace onset {

struct SimulationOptions {
  int height = 1;
  int width = 1;
  // The side length of a cell.
  double spacing = 1;
  // If false, the boundary has zero flux.
  bool is_periodic = true;

  double duration = 1;
  // Frames are evenly spaced from time 0 to `duration`; at least 2.
  int64_t frame_count = 2;
  // Steps adapt so that growth rates and frequencies have about this relative error.
  double tolerance = 1e-4;

  // If set, receives each frame: (variable, row, column). An error stops the run and is returned.
  std::function<absl::Status(int64_t frame, std::span<const float> values)> visit_frame;
};

struct SimulationSummary {
  enum class TerminationReason {
    kFinished,  // `duration` was reached
    kDiverged,  // a value is not finite, or the step is below 1e-12 of a frame interval
    kStalled,   // at the current step, the run would need over 1e9 steps
  };

  TerminationReason termination_reason = TerminationReason::kFinished;
  // The time of termination. Unless the run finished, it is later than that of `last_frame`.
  double time = 0;
  // The last frame that was completed: (variable, row, column).
  std::vector<float> last_frame;
};

// `initial_state` is frame 0: (variable, row, column). Invalid arguments are an InvalidArgument
// error; divergence is a termination reason.
absl::StatusOr<SimulationSummary> SimulateEquations(const EquationSystem& system,
                                                    std::span<const float> initial_state,
                                                    const SimulationOptions& options);

}  // namespace onset
