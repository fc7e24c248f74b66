// Reaction-diffusion on a rectangular grid: five-point Laplacian, explicit Runge-Kutta steps,
// single precision. Results are bit-identical on all processors with fused multiply-add.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/array.h"
#include "base/progress.h"
#include "workers/numerics/model/boundary.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset::simulation {

inline constexpr double kMaxSteps = 1e9;

enum class Method { kEuler, kMidpoint, kRk4 };

// The parameters that vary in space, by index, each of shape (row, column). Diffusion
// coefficients must not depend on them.
using ParameterFields = std::map<int, std::vector<float>>;

struct Options {
  // The side length of a cell.
  double spacing = 1;
  Boundary boundary = Boundary::kPeriodic;
  ParameterFields parameter_fields;

  double duration = 1;
  // Evenly spaced from time 0 to `duration`; at least 2.
  int64_t frame_count = 2;

  Method method = Method::kRk4;
  // The maximum step; each frame interval is an integer number of steps. If 0, steps adapt so that
  // growth rates and frequencies have a relative error of about `tolerance`, at any amplitude.
  double step = 0;
  double tolerance = 1e-4;

  // If positive, the run ends at the first frame at which, for each species u,
  // max|u - previous u| / frame interval · duration <= steady_tolerance·(max u - min u).
  double steady_tolerance = 0;

  Progress progress = IgnoreProgress;
};

enum class TerminationReason {
  kFinished,  // `duration` was reached
  kSteady,
  kDiverged,  // a value is not finite, or the step is below 1e-12 of a frame interval
  kStalled,   // at the current adaptive step, the run would need over kMaxSteps
};

struct Summary {
  TerminationReason termination_reason = TerminationReason::kFinished;
  // The frames visited, frame 0 included, and the last of them: (species, row, column).
  int64_t frame_count = 0;
  Array<float> last_frame;
  // The time of termination, which for a diverged run is after that of `last_frame`.
  double time = 0;
  // The number of steps attempted, and each frame's spatial means: (frame, species).
  int64_t step_count = 0;
  Array<float> means;
};

// Receives each frame: (species, row, column). An error stops the run and is returned.
using FrameVisitor = std::function<absl::Status(int64_t frame, std::span<const float> values)>;

// `initial_state` is frame 0: (species, row, column). Divergence is a termination reason, not an
// error.
absl::StatusOr<Summary> SimulateSystem(const ReactionSystem& system,
                                       std::span<const double> parameters,
                                       const Array<float>& initial_state, const Options& options,
                                       const FrameVisitor& visit = nullptr);

// The maximum step at which `options.method` is stable on the decaying modes of diffusion alone
// and, unless `state` is empty, of the system linearised at that uniform state.
double ComputeStableStep(const ReactionSystem& system, std::span<const double> parameters,
                         std::span<const double> state, int64_t height, int64_t width,
                         const Options& options);

}  // namespace onset::simulation
