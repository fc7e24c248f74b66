// The loss of a physics-informed network on one tile, and its gradient.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/inverse/pinn/field_network.h"
#include "workers/numerics/inverse/problem.h"

namespace onset::inverse {

// A pixel of the tile, and its weight in each of the three mean squares.
struct Collocation {
  int pixel = 0;
  float data = 0;
  float residual = 0;
  float boundary = 0;
};

// Each is summed over the variables.
struct Losses {
  double data = 0;
  double residual = 0;
  double boundary = 0;

  double ComputeTotal(double residual_weight) const {
    return data + residual_weight * residual + boundary;
  }
};

struct LossGradient {
  Losses losses;
  // The gradient and Gauss-Newton curvature of the total loss in the unknowns.
  Vector gradient;
  Matrix curvature;
};

// The constructor's arguments must outlive this object.
class PinnLoss {
 public:
  // If `is_relative`, each data residual is divided by its variable's entry of `network.scales`,
  // and each equation by the size of its diffusion term. Otherwise both are in the system's units.
  PinnLoss(const SteadyEquations& equations, const Tile& tile, const TileNetwork& network,
           bool is_relative);

  // Adds the terms of `points` to `sum`, and the gradient in the weights of `evaluator` to
  // `gradient`. `targets` is (variable, row, column), with NaN for missing data.
  void AddPoints(std::span<const Collocation> points, const Field& targets,
                 std::span<const double> unknowns, double residual_weight, FieldNetwork& evaluator,
                 float* gradient, LossGradient& sum);

 private:
  void SetParameters(std::span<const double> unknowns);
  void AddDataLoss(const Collocation& point, const Field& targets, neural::Block adjoint,
                   Losses& losses) const;
  void AddEquationLoss(double weight, double residual_weight, neural::Block jet,
                       neural::Block adjoint, LossGradient& sum);

  const SteadyEquations* equations_;
  const Tile* tile_;
  const TileNetwork* network_;
  bool is_relative_;

  // Equation v is factors_[v]·(diffusion_[v]·Δu + f), with Δ in pixels. The matrices hold the
  // derivatives of diffusion_ and of log(factors_) by the unknowns.
  Vector parameters_;
  Vector diffusion_;
  Vector factors_;
  Matrix diffusion_jacobian_;
  Matrix factor_jacobian_;
  // At the current point.
  Vector state_;
  Vector rates_;
  Matrix jacobian_;
  Vector derivatives_;
};

}  // namespace onset::inverse
