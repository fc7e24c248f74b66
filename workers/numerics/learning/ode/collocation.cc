#include "workers/numerics/learning/ode/collocation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/status.h"
#include "workers/numerics/execution/denormals.h"
#include "workers/numerics/learning/ode/window_residuals.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/solvers/levenberg_marquardt.h"

namespace onset::learning {
namespace {

// A step's time grows with the square of the number of weights, and then with its cube.
constexpr int kMaxWeights = 3000;
// One iteration for each checkpoint.
constexpr solvers::LevenbergMarquardtOptions kSolverOptions = {
    .max_iterations = 1, .decrease_factor = 0.5, .min_damping = 1e-9, .increase_factor = 4};
// A weight of 1 costs as much as this many median residuals.
constexpr double kPriorStrength = 20;

std::vector<float> MoveWeights(std::vector<float> weights, double factor, const Vector& direction) {
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] += static_cast<float>(factor * direction[i]);
  return weights;
}

// The least-squares approximation of the cost at `weights`. The cost is the Cauchy loss plus a
// Gaussian prior on the weights, whose strength falls with the median residual.
class LocalProblem {
 public:
  LocalProblem(WindowResiduals& problem, const Windows& windows, std::vector<float> weights)
      : problem_(problem),
        weights_(std::move(weights)),
        residuals_(problem.Evaluate(weights_)),
        loss_(windows, residuals_),
        robust_weights_(loss_.ComputeWeights(residuals_)),
        ridge_(kPriorStrength * loss_.median() * loss_.median()),
        curvature_(problem.ComputeCurvature(weights_, robust_weights_)),
        gradient_(problem.ApplyTranspose(weights_, robust_weights_, residuals_)) {
    AddScaled(ridge_, Vector(weights_.begin(), weights_.end()), gradient_);
  }

  double median_residual() const { return loss_.median(); }

  // Sets `result` if the step lowers the cost. The step has geodesic acceleration (Transtrum and
  // Sethna, 2012), a second-order correction for the curvature of the residuals.
  solvers::StepResult TryStep(double damping, std::vector<float>& result) const {
    using enum solvers::StepResult;
    Matrix damped = curvature_;
    for (int i = 0; i < damped.row_count; ++i) damped(i, i) += ridge_ + damping;
    const std::optional<Matrix> factor = FactorCholesky(damped);
    if (!factor) return kRejected;
    const Vector velocity = SolveCholesky(*factor, gradient_);
    const Vector acceleration = SolveCholesky(
        *factor,
        problem_.ApplyTranspose(weights_, robust_weights_, ComputeSecondDerivative(velocity)));
    if (!(ComputeNorm(acceleration) < 1.5 * ComputeNorm(velocity))) return kRejected;
    std::vector<float> next = MoveWeights(MoveWeights(weights_, -1, velocity), -0.5, acceleration);
    if (!(ComputeCost(next, problem_.Evaluate(next)) < ComputeCost(weights_, residuals_)))
      return kRejected;
    result = std::move(next);
    return kAccepted;
  }

 private:
  double ComputeCost(const std::vector<float>& weights, const Matrix& residuals) const {
    return loss_.ComputeTotal(residuals) +
           ridge_ * std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
  }

  // Of the residuals along `direction`, by a central difference.
  Matrix ComputeSecondDerivative(const Vector& direction) const {
    constexpr double kStep = 0.5;
    Matrix second(residuals_.row_count, residuals_.column_count);
    AddScaled(-2 / (kStep * kStep), residuals_.values, second.values);
    for (const double step : {kStep, -kStep}) {
      AddScaled(1 / (kStep * kStep),
                problem_.Evaluate(MoveWeights(weights_, step, direction)).values, second.values);
    }
    return second;
  }

  WindowResiduals& problem_;
  std::vector<float> weights_;
  Matrix residuals_;
  CauchyLoss loss_;
  Vector robust_weights_;
  double ridge_;
  Matrix curvature_;
  Vector gradient_;
};

// Leaves state.control >= termination_damping if no step lowers the cost.
void TakeStep(WindowResiduals& problem, const Windows& windows, FitState& state) {
  const LocalProblem local(problem, windows, state.weights);
  state.losses.push_back({state.step++, local.median_residual()});
  solvers::MinimizeByLevenbergMarquardt(
      kSolverOptions, [&] { return &local; },
      [&](const LocalProblem* linearization, double damping) {
        return linearization->TryStep(damping, state.weights);
      },
      state.control);
}

// Noise bounds the residuals from below, so the loss stalls.
bool HasConverged(const FitState& state) {
  constexpr int kStallSteps = 20;
  if (state.control >= kSolverOptions.termination_damping) return true;
  return state.step > kStallSteps &&
         state.losses.back().loss > 0.98 * state.losses[state.step - kStallSteps].loss;
}

}  // namespace

absl::StatusOr<Fit> FitByCollocation(const Trajectories& runs, const CollocationOptions& options,
                                     Random random, const FitMonitor& monitor) {
  const ScopedDenormalFlush flush;
  const DataSummary summary = SummarizeData(runs);
  ONSET_ASSIGN_OR_RETURN(const Coordinates coordinates,
                         FitCoordinates(runs, summary, Scaling::kWhiten));
  const neural::Network network(coordinates.input_count(), options.hidden,
                                coordinates.state_count(), options.activation);
  if (network.CountWeights() > kMaxWeights) {
    return MakeInvalidArgumentError(
        "hidden: the network has {} weights; expected at most {} for collocation. Use "
        "fewer units, or method = \"shooting\"",
        network.CountWeights(), kMaxWeights);
  }
  const int frame_count = options.window > 0 ? options.window : ChooseWindowLength(summary);
  const int count = std::clamp(8000 / coordinates.state_count(), 1500, 4000);
  const Windows windows =
      DrawWindows(runs, summary, coordinates, frame_count, count, random.Fork("windows"));
  WindowResiduals problem(network, windows);

  FitState state = monitor.resume;
  if (state.weights.empty())
    state = {.weights = neural::DrawInitialWeights(network, random.Fork("weights")),
             .control = 100};
  while (state.step < options.steps && !HasConverged(state)) {
    if (!monitor.progress(static_cast<double>(state.step) / options.steps))
      return absl::CancelledError("cancelled");
    TakeStep(problem, windows, state);
    ONSET_RETURN_IF_ERROR(monitor.checkpoint(state));
  }

  Vector unit(coordinates.state_count());
  AddScaled(kOutputGain, windows.rate_unit, unit);
  Fit fit{coordinates.MakeField(UnpackLayers(network, state.weights), unit), state.losses};
  fit.field.activation = options.activation;
  return fit;
}

}  // namespace onset::learning
