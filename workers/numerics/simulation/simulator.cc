#include "workers/numerics/simulation/simulator.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/numerics/execution/denormals.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/simulation/stepper.h"

namespace onset::simulation {
namespace {

// Relative differences below this are single-precision rounding.
constexpr double kRounding = 2e-6;

// The fewest equal steps, none longer than `step` but for rounding, that cover `time`.
double CountSteps(double time, double step) { return std::max(1.0, std::ceil(time / step - 1e-9)); }

// Chooses steps by comparing a step's error estimate with the change that the step makes. For a
// mode of eigenvalue λ that ratio depends on z = |λ|·step alone, and not on the mode's amplitude:
//
//               estimate / change    relative error in λ
//   Euler             z / 4                z / 4
//   midpoint          z / 2                z² / 6
//   RK4               z² / 6               z⁴ / 120
class StepControl {
 public:
  StepControl(const Options& options, int species, double max_step)
      : tolerance_(options.method == Method::kEuler      ? options.tolerance
                   : options.method == Method::kMidpoint ? std::sqrt(1.5 * options.tolerance)
                                                         : std::sqrt(options.tolerance / 0.3)),
        max_step_(max_step),
        step_(max_step),
        recent_peaks_(species) {}

  double step() const { return step_; }

  // Whether to accept the step that was tried. Either way it sets the next one.
  bool AcceptStep(double tried_step, std::span<const StepNorms> norms) {
    const double error_ratio = ComputeErrorRatio(norms);
    const bool accepted = error_ratio <= 1;
    const double factor = std::clamp(0.9 / std::sqrt(error_ratio), 0.2, 2.0);
    // A step that was shortened to reach a frame says little about longer ones.
    step_ =
        std::min(max_step_, factor == 2 ? std::max(step_, 2 * tried_step) : factor * tried_step);
    for (size_t i = 0; accepted && i < norms.size(); ++i) {
      recent_peaks_[i] = std::max<double>(0.99 * recent_peaks_[i], norms[i].value);
    }
    return accepted;
  }

 private:
  // The ratio of the error estimate to its tolerance, with each species scaled by its magnitude.
  double ComputeErrorRatio(std::span<const StepNorms> norms) const {
    const double largest = std::ranges::max(norms, {}, &StepNorms::value).value;
    double error = 0;
    double change = 0;
    for (size_t i = 0; i < norms.size(); ++i) {
      if (!std::isfinite(norms[i].value + norms[i].error)) return INFINITY;
      // The lower bounds cover a species that crosses 0, decays to 0 or grows from it.
      const double size =
          std::max({double{norms[i].value}, recent_peaks_[i], 1e-6 * largest, 1e-30});
      error = std::max(error, norms[i].error / size);
      change = std::max(change, norms[i].change / size);
    }
    return error / (tolerance_ * change + kRounding);
  }

  double tolerance_;
  double max_step_;
  double step_;
  // Each species' maximum magnitude, decaying by 1% a step.
  std::vector<double> recent_peaks_;
};

class Run {
 public:
  Run(const ReactionSystem& system, std::span<const double> parameters,
      const Array<float>& initial_state, const Options& options)
      : options_(options),
        interval_(options.duration / static_cast<double>(options.frame_count - 1)),
        steps_per_report_(
            std::bit_floor(std::clamp<size_t>((1 << 19) / initial_state.values.size(), 1, 256))),
        stepper_(system, parameters, initial_state, options),
        control_(options, system.state_size(),
                 std::min(interval_,
                          0.9 * ComputeStableStep(system, parameters, {}, initial_state.shape[1],
                                                  initial_state.shape[2], options))),
        peaks_(system.state_size()) {
    summary_.last_frame = initial_state;
    summary_.means = Array<float>({0, system.state_size()});
  }

  absl::StatusOr<Summary> RunToEnd(const FrameVisitor& visit) {
    while (true) {
      const std::vector<float> means = stepper_.ComputeMeans();
      if (!IsAllFinite(means)) summary_.termination_reason = TerminationReason::kDiverged;
      if (summary_.termination_reason != TerminationReason::kFinished && summary_.frame_count > 0)
        break;
      RecordFrame(means, visit || options_.steady_tolerance > 0);
      if (visit) ONSET_RETURN_IF_ERROR(visit(summary_.frame_count - 1, summary_.last_frame.values));
      if (summary_.termination_reason != TerminationReason::kFinished ||
          summary_.frame_count == options_.frame_count)
        break;
      if (!AdvanceOneFrame()) return absl::CancelledError("the simulation was cancelled");
    }
    if (tiled_frame_) tiled_frame_->CopyTo(summary_.last_frame.values);
    return std::move(summary_);
  }

 private:
  static bool IsAllFinite(const std::vector<float>& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  }

  void RecordFrame(const std::vector<float>& means, bool should_untile) {
    const bool checks_steadiness = options_.steady_tolerance > 0 && summary_.frame_count > 0;
    const Array<float> previous = checks_steadiness ? summary_.last_frame : Array<float>();
    if (summary_.frame_count > 0)
      SaveFrame(should_untile || summary_.frame_count + 1 == options_.frame_count);
    summary_.means.values.insert(summary_.means.values.end(), means.begin(), means.end());
    summary_.time = interval_ * static_cast<double>(summary_.frame_count);
    summary_.means.shape[0] = ++summary_.frame_count;
    if (checks_steadiness && IsSteadySince(previous))
      summary_.termination_reason = TerminationReason::kSteady;
  }

  void SaveFrame(bool should_untile) {
    const Planes& state = stepper_.state();
    if (should_untile) {
      state.CopyTo(summary_.last_frame.values);
      tiled_frame_.reset();
    } else {
      if (!tiled_frame_) tiled_frame_.emplace(state.lattice(), state.count());
      tiled_frame_->CopyFrom(state);
    }
  }

  bool IsSteadySince(const Array<float>& previous) {
    bool steady = true;
    for (int64_t species = 0; species < previous.row_count(); ++species) {
      const std::span<const float> before = previous.GetRow(species);
      const std::span<const float> now = summary_.last_frame.GetRow(species);
      float change = 0;
      for (size_t i = 0; i < now.size(); ++i) {
        change = std::max(change, std::abs(now[i] - before[i]));
      }
      const auto [low, high] = std::ranges::minmax(before);
      peaks_[species] = std::max({peaks_[species], -low, high});
      const double allowed = options_.steady_tolerance * (high - low) / (options_.frame_count - 1);
      steady &= change <= allowed + kRounding * peaks_[species];
    }
    return steady;
  }

  // This and the next three return false if the run is cancelled.
  bool AdvanceOneFrame() {
    [[maybe_unused]] const ScopedDenormalFlush flush;
    return options_.step > 0 ? TakeFixedSteps() : TakeAdaptiveSteps();
  }

  bool CountStep() {
    return (++summary_.step_count & (steps_per_report_ - 1)) != 0 ||
           options_.progress(summary_.time / options_.duration);
  }

  bool TakeFixedSteps() {
    const double count = CountSteps(interval_, options_.step);
    const double step = interval_ / count;
    for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
      stepper_.TakeStep(step);
      summary_.time += step;
      if (!CountStep()) return false;
      if (summary_.step_count % kStepsPerCheck == 0 && !IsAllFinite(stepper_.ComputeMeans())) break;
    }
    return true;
  }

  bool TakeAdaptiveSteps() {
    for (double left = interval_;
         left > 0 && summary_.termination_reason == TerminationReason::kFinished;) {
      const double step = left / CountSteps(left, control_.step());
      if (control_.AcceptStep(step, stepper_.TryStep(step))) {
        stepper_.CommitStep();
        left -= step;
        summary_.time += step;
      }
      if (control_.step() < 1e-12 * interval_)
        summary_.termination_reason = TerminationReason::kDiverged;
      if (!CountStep()) return false;
      if (summary_.step_count % kStallWindow == 0 && IsStalled())
        summary_.termination_reason = TerminationReason::kStalled;
    }
    return true;
  }

  bool IsStalled() {
    const double advanced = summary_.time - std::exchange(window_start_, summary_.time);
    return advanced / kStallWindow < options_.duration / kMaxSteps;
  }

  static constexpr int64_t kStepsPerCheck = 64;
  static constexpr int64_t kStallWindow = 100'000;

  const Options& options_;
  const double interval_;
  // Steps between reports of progress: a power of two.
  const int64_t steps_per_report_;
  Stepper stepper_;
  StepControl control_;
  // The largest magnitude of each species in any frame so far.
  std::vector<float> peaks_;
  double window_start_ = 0;
  // The last frame in the tiled layout, which is cheaper to keep when there is no visitor.
  std::optional<Planes> tiled_frame_;
  Summary summary_;
};

absl::Status ValidateArguments(const ReactionSystem& system, std::span<const double> parameters,
                               const Array<float>& initial_state, const Options& options) {
  const Shape& shape = initial_state.shape;
  if (shape.size() != 3 || shape[0] != system.state_size() || initial_state.values.empty()) {
    return MakeInvalidArgumentError(
        "initial_state has shape ({}); expected ({}, height > 0, width > 0)",
        absl::StrJoin(shape, ", "), system.state_size());
  }
  if (std::ssize(parameters) != system.parameter_count()) {
    return MakeInvalidArgumentError("parameters has {} values; expected {}", parameters.size(),
                                    system.parameter_count());
  }
  for (const auto& [name, value] :
       {std::pair("duration", options.duration), {"spacing", options.spacing}}) {
    if (!(value > 0)) return MakeInvalidArgumentError("{} is {}; expected > 0", name, value);
  }
  if (options.frame_count < 2) {
    return MakeInvalidArgumentError("frame_count is {}; expected >= 2", options.frame_count);
  }
  for (const auto& [index, field] : options.parameter_fields) {
    if (index < 0 || index >= system.parameter_count() ||
        std::ssize(field) != initial_state.row_size()) {
      return MakeInvalidArgumentError(
          "parameter_fields: index {} has {} values; expected an index in [0, {}) and {} values",
          index, field.size(), system.parameter_count(), initial_state.row_size());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Summary> SimulateSystem(const ReactionSystem& system,
                                       std::span<const double> parameters,
                                       const Array<float>& initial_state, const Options& options,
                                       const FrameVisitor& visit) {
  ONSET_RETURN_IF_ERROR(ValidateArguments(system, parameters, initial_state, options));
  return Run(system, parameters, initial_state, options).RunToEnd(visit);
}

double ComputeStableStep(const ReactionSystem& system, std::span<const double> parameters,
                         std::span<const double> state, int64_t height, int64_t width,
                         const Options& options) {
  // The checkerboard's eigenvalue under the five-point Laplacian.
  const double min_eigenvalue =
      -4.0 * ((height > 1) + (width > 1)) / (options.spacing * options.spacing);
  const std::vector<double> diffusion = system.ComputeDiffusion(parameters);
  double decay = std::max(0.0, -min_eigenvalue * std::ranges::max(diffusion));
  if (!state.empty()) {
    const int size = system.state_size();
    Vector rate(size);
    Matrix jacobian(size, size + system.parameter_count());
    system.Linearize(state, parameters, rate, jacobian.values);
    Matrix mode = GetLeftColumns(jacobian, size);
    for (int i = 0; i < size; ++i) mode(i, i) += min_eigenvalue * diffusion[i];
    decay = std::max(decay, -ComputeEigenvalues(mode).back().real());
  }
  // Where each method's region of stability ends on the negative real axis.
  return (options.method == Method::kRk4 ? 2.785 : 2.0) / decay;
}

}  // namespace onset::simulation
