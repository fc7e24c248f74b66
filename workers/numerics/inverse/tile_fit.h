// One tile's part of the cost that Gauss-Newton minimises over the field w and the unknowns p:
//
//   |e|² + |r|²,  e = (w - data)/noise at visible pixels,  r = weight·(Δw + g(w, p)).
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "workers/numerics/inverse/problem.h"
#include "workers/numerics/inverse/stencil.h"
#include "workers/numerics/linalg/band_matrix.h"

namespace onset::inverse {

// The cost after a step d in the unknowns, minimised over the field, to second order: cost +
// 2·gradient·d + d·curvature·d.
struct ReducedModel {
  ReducedModel() = default;
  explicit ReducedModel(int unknowns)
      : gradient(unknowns),
        curvature(unknowns, unknowns),
        information(unknowns, unknowns),
        leverage(unknowns) {}
  void Add(const ReducedModel& other);

  double cost = 0;
  Vector gradient;
  Matrix curvature;
  // The curvature without the solver's damping and weighting: the inverse covariance for unit
  // noise.
  Matrix information;
  // The sum of (∂g/∂p)² over the imposed equations, in units of the size of Δw.
  Vector leverage;
  double equation_count = 0;
};

// The constructor's arguments must outlive this object.
class TileFit {
 public:
  // An equation residual of 1/`penalty_weight` of the size of Δw costs as much as a data residual
  // of one standard deviation of the pattern.
  TileFit(const SteadyEquations& equations, const Tile& tile, Stencil stencil,
          double penalty_weight);

  // Infinite where the equations cannot be evaluated.
  double ComputeCost(const Field& field, std::span<const double> unknowns) const;

  // Linearises about `field` and eliminates it by a Schur complement. A step of one standard
  // deviation at a pixel of an unobserved variable costs `damping`. Returns nullopt if the
  // equations are not finite.
  std::optional<ReducedModel> Linearize(const Field& field, std::span<const double> unknowns,
                                        double damping);

  // The methods below use the last linearisation. This returns its field after `fraction` of the
  // Gauss-Newton step with fixed unknowns.
  Field StepField(double fraction) const;
  // Updates `field` to first order for the change of unknowns `to` - `from`, then takes chord steps
  // until the cost decreases by less than `tolerance`. Returns the cost.
  double UpdateField(std::span<const double> from, std::span<const double> to, double tolerance,
                     Field& field);
  // The reduced model's gradient, for the residuals at another point.
  Vector ComputeReducedGradient(const Field& field, std::span<const double> unknowns) const;

  int64_t CountFactorBytes() const { return BandMatrix::CountBytes(size_, bandwidth_); }
  // UpdateField recomputes a released factor.
  void ReleaseFactor() { factor_.reset(); }

 private:
  // Each of these vectors is (variable, row, column).
  Vector ComputeWeights(const Field& field) const;
  Vector EvaluateEquations(std::span<const double> weights, std::span<const double> states,
                           std::span<const double> sources) const;
  Vector ComputeResidual(const Field& field, std::span<const double> unknowns,
                         std::span<const double> weights) const;
  Vector ComputeDataError(const Field& field) const;
  // Products with A = ∂r/∂w and its transpose, and half the cost's gradient in the field.
  Vector ApplyJacobian(std::span<const double> step) const;
  Vector ApplyTranspose(std::span<const double> residual) const;
  Vector ComputeGradient(const Field& field, std::span<const double> residual) const;
  std::span<const double> GetDerivative(int source, int input) const;

  bool FactorMatrix();
  void SolveSystems(std::span<Vector> vectors) const;
  ReducedModel EliminateField(std::vector<Vector> columns);
  void EliminateScale(int variable, const Vector& residual, const std::vector<Vector>& columns,
                      const std::vector<Vector>& errors, ReducedModel& model);

  const SteadyEquations* equations_;
  const Tile* tile_;
  double penalty_weight_;
  int variable_count_;
  int pixel_count_;
  int size_;
  int bandwidth_ = 0;
  std::vector<std::vector<Tap>> taps_;
  // 1/noise at visible pixels, else 0.
  Vector precision_;

  // The last linearisation. The field's step for a step d in the unknowns is
  // -steps_[0] - sum of d[j]·steps_[1 + j].
  Field field_;

  Vector weights_;
  Vector damping_;
  Array<double> derivatives_;
  std::vector<Vector> steps_;
  // The contribution of the scales of unobserved variables to the gradient.
  Vector scale_gradient_;
  std::optional<BandMatrix> factor_;
};

}  // namespace onset::inverse
