#include "workers/numerics/inverse/gauss_newton.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "workers/numerics/execution/parallel.h"
#include "workers/numerics/inverse/design/wavelength_selection.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset::inverse {
namespace {

// Convergence: the predicted decrease is under kTolerance noise variances (a step of 1/7 of a
// standard error), or the variance is at the level of rounding.
constexpr double kTolerance = 0.02;
constexpr double kMinVariance = 1e-20;
constexpr double kInitialRadius = 0.3;
constexpr int kMaxRejections = 5;
constexpr int kMaxChordSteps = 3;

// The reduced model, in units of the unknowns' sizes.
class TrustRegion {
 public:
  explicit TrustRegion(const Estimate& estimate)
      : sizes_(ComputeSizes(estimate)),
        eigen_(ComputeSymmetricEigensystem(ScaleMatrix(estimate.model.curvature, sizes_))),
        model_(estimate.model) {
    for (double& value : eigen_.values) value = std::max(0.0, value);
  }

  const Vector& sizes() const { return sizes_; }

  // The step to the model's minimum within `radius`.
  Vector ComputeStep(double radius) {
    for (shift_ = 1e-15 * eigen_.values.back() + 1e-200;; shift_ *= 1.5) {
      Vector step = ComputeCorrection(model_.gradient, Vector(sizes_.size()));
      if (!(ComputeNorm(step) > radius)) return step;
    }
  }

  // The correction to `step`, given the `gradient` at its end.
  Vector ComputeCorrection(Vector gradient, const Vector& step) const {
    for (size_t j = 0; j < step.size(); ++j)
      gradient[j] = gradient[j] * sizes_[j] + shift_ * step[j];
    Vector correction(step.size());
    for (size_t i = 0; i < step.size(); ++i) {
      const std::span<const double> direction = eigen_.vectors.GetRow(i);
      AddScaled(-ComputeDot(direction, gradient) / (eigen_.values[i] + shift_), direction,
                correction);
    }
    return correction;
  }

  double PredictCost(const Vector& step) const {
    double cost = model_.cost;
    for (size_t i = 0; i < step.size(); ++i) {
      cost += 2 * model_.gradient[i] * sizes_[i] * step[i] +
              eigen_.values[i] * std::pow(ComputeDot(eigen_.vectors.GetRow(i), step), 2);
    }
    return cost;
  }

 private:
  Vector sizes_;
  SymmetricEigensystem eigen_;
  const ReducedModel& model_;
  double shift_ = 0;
};

// An unknown that is at least its size is updated in its logarithm, which linearises the directions
// in which products of unknowns are constant.
Vector ApplyStep(Vector unknowns, const Vector& sizes, const Vector& change) {
  for (size_t j = 0; j < unknowns.size(); ++j) {
    unknowns[j] += std::abs(unknowns[j]) < sizes[j]
                       ? sizes[j] * change[j]
                       : unknowns[j] * std::expm1(change[j] * sizes[j] / unknowns[j]);
  }
  return unknowns;
}

class Solver {
 public:
  Solver(const Problem& problem, const GaussNewtonOptions& options, Estimate& estimate)
      : problem_(problem),
        options_(options),
        estimate_(estimate),
        degrees_of_freedom_(CountDegreesOfFreedom(problem)) {
    int64_t bytes = 0;
    for (const Tile& tile : problem.tiles) {
      bytes +=
          fits_.emplace_back(problem.equations, tile, estimate.stencil, estimate.penalty_weight)
              .CountFactorBytes();
      if (bytes <= kFactorBudget) ++cached_factor_count_;
    }
  }

  solvers::Summary Run() {
    using enum solvers::TerminationReason;
    estimate_.has_converged = false;
    estimate_.cost = SumCosts(estimate_.unknowns, [&](int64_t t) {
      return fits_[t].ComputeCost(estimate_.fields[t], estimate_.unknowns);
    });
    for (; std::isfinite(estimate_.cost); ++iteration_) {
      if (!LinearizeTiles()) estimate_.cost = std::numeric_limits<double>::infinity();
      if (!std::isfinite(estimate_.cost) || CheckTermination() || !TakeStep()) break;
    }
    if (is_cancelled_) return {kCancelled, iteration_};
    if (!std::isfinite(estimate_.cost)) return {kNotFinite, iteration_};
    if (estimate_.has_converged) return {kConverged, iteration_};
    return {iteration_ < options_.max_iterations ? kNoDescent : kMaxIterations, iteration_};
  }

 private:
  double EstimateVariance() const { return estimate_.cost / degrees_of_freedom_ + kMinVariance; }

  double SumCosts(const Vector& unknowns, absl::FunctionRef<double(int64_t)> evaluate_tile) const {
    const Vector costs = ParallelMap(std::ssize(fits_), evaluate_tile);
    return std::accumulate(costs.begin(), costs.end(),
                           std::pow(ComputeSelectionResidual(unknowns), 2));
  }

  // While the equation residuals are large, the reduced model is unreliable in the unknowns.
  bool HasFixedUnknowns() const {
    return options_.fix_unknowns || (iteration_ == 0 && estimate_.cost > 30 * estimate_.model.cost);
  }

  bool LinearizeTiles() {
    const double damping = damping_factor_ * ComputeHiddenDamping(EstimateVariance());
    estimate_.model = ReducedModel(std::ssize(estimate_.unknowns));
    std::vector<std::optional<ReducedModel>> models(fits_.size());
    const auto report = [&](double) { return options_.progress(iteration_ / (iteration_ + 4.0)); };
    is_cancelled_ = !ParallelFor(std::ssize(fits_), report, [&](int64_t t) {
      models[t] = fits_[t].Linearize(estimate_.fields[t], estimate_.unknowns, damping);
      if (t >= cached_factor_count_) fits_[t].ReleaseFactor();
    });
    for (const std::optional<ReducedModel>& model : models) {
      if (!model) return false;
      estimate_.model.Add(*model);
    }
    return estimate_.selection_weight == 0 || LinearizeSelection();
  }

  // The residual of the wavelength selection prior.
  double ComputeSelectionResidual(const Vector& unknowns) const {
    if (estimate_.selection_weight == 0) return 0;
    return estimate_.selection_weight * ComputeSelectionGap(problem_.equations, problem_.tiles[0],
                                                            estimate_.stencil, estimate_.fields[0],
                                                            unknowns)
                                            .value_or(std::numeric_limits<double>::infinity());
  }

  bool LinearizeSelection() {
    const double residual = ComputeSelectionResidual(estimate_.unknowns);
    const Vector sizes = ComputeSizes(estimate_);
    Vector derivatives;
    estimate_.selection_gradient.clear();
    for (size_t j = 0; j < sizes.size(); ++j) {
      Vector perturbed = estimate_.unknowns;
      perturbed[j] += 1e-4 * sizes[j];
      derivatives.push_back((ComputeSelectionResidual(perturbed) - residual) / (1e-4 * sizes[j]));
      estimate_.selection_gradient.push_back(derivatives[j] / estimate_.selection_weight);
    }
    ReducedModel& model = estimate_.model;
    model.cost += residual * residual;
    AddScaled(residual, derivatives, model.gradient);
    for (size_t j = 0; j < sizes.size(); ++j)
      AddScaled(derivatives[j], derivatives, model.curvature.GetRow(j));
    return std::isfinite(ComputeNorm(derivatives));
  }

  bool CheckTermination() {
    TrustRegion region(estimate_);
    const double reachable =
        options_.fix_unknowns ? estimate_.model.cost : region.PredictCost(region.ComputeStep(1));
    estimate_.has_converged = estimate_.cost - reachable < kTolerance * EstimateVariance() ||
                              stall_count_ >= 2 || EstimateVariance() < 2 * kMinVariance;
    if (estimate_.has_converged && (damping_factor_ > 1 || stall_count_ >= 2) &&
        restart_count_++ == 0) {
      // The steps may be short only because earlier rejections raised the damping.
      estimate_.has_converged = false;
      damping_factor_ = 1;
      radius_ = kInitialRadius;
      stall_count_ = 0;
    }
    // Either the model's minimum is too high, or it is being approached too slowly.
    const double required_decrease = estimate_.cost - options_.max_cost;
    const bool is_unreachable =
        (iteration_ > 0 && 2 * (estimate_.cost - reachable) < required_decrease) ||
        (iteration_ > 3 && 8 * last_decrease_ < required_decrease);
    return estimate_.has_converged || is_unreachable || iteration_ >= options_.max_iterations;
  }

  struct Trial {
    Vector unknowns;
    std::vector<Field> fields;
    double cost = 0;
  };

  Trial UpdateFields(Trial trial, const Vector& unknowns) {
    const double tolerance = std::max(kTolerance * EstimateVariance(), 1e-5 * estimate_.model.cost);
    trial.cost = SumCosts(unknowns, [&](int64_t t) {
      const double cost =
          fits_[t].UpdateField(trial.unknowns, unknowns, tolerance, trial.fields[t]);
      if (t >= cached_factor_count_) fits_[t].ReleaseFactor();
      return cost;
    });
    trial.unknowns = unknowns;
    return trial;
  }

  // Takes `step`. While the cost exceeds `target_cost`, chord steps in the unknowns correct for the
  // nonlinearity.
  Trial TryStep(const TrustRegion& region, Vector step, double fraction, double target_cost) {
    Trial trial = {.unknowns = estimate_.unknowns};
    for (const TileFit& fit : fits_) trial.fields.push_back(fit.StepField(fraction));
    trial = UpdateFields(std::move(trial), ApplyStep(estimate_.unknowns, region.sizes(), step));
    for (int chord = 0; chord < kMaxChordSteps && !HasFixedUnknowns(); ++chord) {
      if (trial.cost < target_cost || !std::isfinite(trial.cost)) break;
      Vector gradient(step.size());
      AddScaled(ComputeSelectionResidual(trial.unknowns) * estimate_.selection_weight,
                estimate_.selection_gradient, gradient);
      const auto evaluate_tile = [&](int64_t t) {
        return fits_[t].ComputeReducedGradient(trial.fields[t], trial.unknowns);
      };
      for (const Vector& part : ParallelMap(std::ssize(fits_), evaluate_tile))
        AddScaled(1, part, gradient);
      const Vector correction = region.ComputeCorrection(gradient, step);
      if (!(ComputeNorm(correction) < ComputeNorm(step))) break;
      AddScaled(1, correction, step);
      Trial corrected = UpdateFields(trial, ApplyStep(estimate_.unknowns, region.sizes(), step));
      if (!(corrected.cost < trial.cost)) break;
      trial = std::move(corrected);
    }
    return trial;
  }

  // False if no step lowers the cost.
  bool TakeStep() {
    TrustRegion region(estimate_);
    double fraction = 1;
    for (int rejections = 0; rejections <= kMaxRejections; ++rejections) {
      const Vector step =
          HasFixedUnknowns() ? Vector(region.sizes().size()) : region.ComputeStep(radius_);
      const double target_cost = std::lerp(estimate_.cost, region.PredictCost(step), 0.5);
      Trial trial = TryStep(region, step, fraction, target_cost);
      if (trial.cost < estimate_.cost) {
        if (trial.cost < target_cost) radius_ = std::clamp(2.5 * ComputeNorm(step), radius_, 1.0);
        damping_factor_ = rejections > 0 ? damping_factor_ * std::pow(10, std::min(rejections, 2))
                                         : std::max(1.0, damping_factor_ / 10);
        last_decrease_ = estimate_.cost - trial.cost;
        stall_count_ = last_decrease_ < 2 * kTolerance * EstimateVariance() ? stall_count_ + 1 : 0;
        estimate_.unknowns = std::move(trial.unknowns);
        estimate_.fields = std::move(trial.fields);
        estimate_.cost = trial.cost;
        return true;
      }
      if (!HasFixedUnknowns()) radius_ = std::max(1e-3 * radius_, ComputeNorm(step) / 3);
      if (rejections > 0 || HasFixedUnknowns()) fraction /= 3;
    }
    estimate_.has_converged = estimate_.cost - estimate_.model.cost < 0.01 * estimate_.cost;
    return false;
  }

  const Problem& problem_;
  const GaussNewtonOptions& options_;
  Estimate& estimate_;
  const double degrees_of_freedom_;
  std::vector<TileFit> fits_;
  size_t cached_factor_count_ = 0;
  int iteration_ = 0;
  int stall_count_ = 0;
  int restart_count_ = 0;
  double last_decrease_ = 0;
  bool is_cancelled_ = false;
  // The longest step in the unknowns, and the factor on the damping of hidden pixels.
  double radius_ = kInitialRadius;
  double damping_factor_ = 1;
};

}  // namespace

solvers::Summary RefineEstimate(const Problem& problem, const GaussNewtonOptions& options,
                                Estimate& estimate) {
  return Solver(problem, options, estimate).Run();
}

double CountDegreesOfFreedom(const Tile& tile, const SteadyEquations& equations) {
  // Each variable is free on the ring of pixels around those at which it obeys its equation.
  double ring = 0;
  for (size_t i = 0; i + tile.window.width < tile.equation_mask.size(); ++i) {
    ring += (tile.equation_mask[i] != tile.equation_mask[i + 1]) +
            (tile.equation_mask[i] != tile.equation_mask[i + tile.window.width]);
  }
  const double visible = ComputeMoments(tile.data.values).count;
  return std::max(visible - ring * equations.variable_count(), 0.1 * visible);
}

double CountDegreesOfFreedom(const Problem& problem) {
  double freedom = 0;
  for (const Tile& tile : problem.tiles) freedom += CountDegreesOfFreedom(tile, problem.equations);
  return freedom;
}

Matrix ScaleMatrix(Matrix matrix, const Vector& sizes) {
  for (int i = 0; i < matrix.row_count; ++i) {
    for (int j = 0; j < matrix.column_count; ++j) matrix(i, j) *= sizes[i] * sizes[j];
  }
  return matrix;
}

Vector ComputeSizes(const Estimate& estimate) {
  Vector sizes;
  for (size_t j = 0; j < estimate.unknowns.size(); ++j) {
    const double leverage = estimate.model.leverage[j];
    const double min_size =
        leverage > 0 ? 0.05 * std::sqrt(estimate.model.equation_count / leverage) : 1;
    sizes.push_back(std::max(std::abs(estimate.unknowns[j]), min_size));
  }
  return sizes;
}

}  // namespace onset::inverse
