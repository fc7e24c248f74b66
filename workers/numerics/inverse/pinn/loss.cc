#include "workers/numerics/inverse/pinn/loss.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onset::inverse {

PinnLoss::PinnLoss(const SteadyEquations& equations, const Tile& tile, const TileNetwork& network,
                   bool is_relative)
    : equations_(&equations),
      tile_(&tile),
      network_(&network),
      is_relative_(is_relative),
      factors_(equations.variable_count(), 1),
      diffusion_jacobian_(equations.variable_count(), equations.unknown_count()),
      factor_jacobian_(diffusion_jacobian_),
      state_(equations.variable_count()),
      rates_(state_),
      jacobian_(state_.size(), state_.size() + tile.parameters.size()),
      derivatives_(equations.unknown_count()) {}

void PinnLoss::SetParameters(std::span<const double> unknowns) {
  parameters_ = equations_->InsertUnknowns(tile_->parameters, unknowns);
  diffusion_ = equations_->system().ComputeDiffusion(parameters_);
  const Matrix jacobian(state_.size(), parameters_.size(),
                        equations_->system().ComputeDiffusionJacobian(parameters_));
  const double area = equations_->spacing() * equations_->spacing();
  for (int v = 0; v < jacobian.row_count; ++v) {
    diffusion_[v] /= area;
    for (int j = 0; j < diffusion_jacobian_.column_count; ++j) {
      diffusion_jacobian_(v, j) = jacobian(v, equations_->unknown()[j]) / area;
    }
  }
  for (int v = 0; v < jacobian.row_count && is_relative_; ++v) {
    const int reference = equations_->GetReferenceVariable(v);
    factors_[v] =
        1 / (diffusion_[reference] * std::pow(tile_->wavenumber, 2) * network_->scales[v]);
    for (int j = 0; j < factor_jacobian_.column_count; ++j) {
      factor_jacobian_(v, j) = -diffusion_jacobian_(reference, j) / diffusion_[reference];
    }
  }
}

void PinnLoss::AddDataLoss(const Collocation& point, const Field& targets, neural::Block adjoint,
                           Losses& losses) const {
  for (size_t v = 0; v < state_.size(); ++v) {
    const double unit = is_relative_ ? network_->scales[v] : 1;
    const double residual =
        (state_[v] - targets.values[v * tile_->pixel_count() + point.pixel]) / unit;
    if (std::isnan(residual) && !std::isnan(state_[v])) continue;
    losses.data += point.data * residual * residual;
    losses.boundary += point.boundary * residual * residual;
    adjoint[0][v] += 2 * (point.data + point.boundary) * residual * network_->scales[v] / unit;
  }
}

void PinnLoss::AddEquationLoss(double weight, double residual_weight, neural::Block jet,
                               neural::Block adjoint, LossGradient& sum) {
  const int variables = std::ssize(state_);
  const Vector& scales = network_->scales;
  equations_->system().Linearize(state_, parameters_, rates_, jacobian_.values);
  for (int v = 0; v < variables; ++v) {
    const double laplacian = scales[v] * jet[3][v];
    const double residual = factors_[v] * (diffusion_[v] * laplacian + rates_[v]);
    sum.losses.residual += weight * residual * residual;
    const double factor = 2 * weight * residual_weight;
    const double multiplier = factor * residual * factors_[v];
    adjoint[3][v] += multiplier * diffusion_[v] * scales[v];
    for (int w = 0; w < variables; ++w) adjoint[0][w] += multiplier * jacobian_(v, w) * scales[w];
    for (int j = 0; j < std::ssize(derivatives_); ++j) {
      const double rate = jacobian_(v, variables + equations_->unknown()[j]);
      derivatives_[j] = factors_[v] * (diffusion_jacobian_(v, j) * laplacian + rate) +
                        residual * factor_jacobian_(v, j);
    }
    AddScaled(factor * residual, derivatives_, sum.gradient);
    for (int j = 0; j < sum.curvature.row_count; ++j)
      AddScaled(factor * derivatives_[j], derivatives_, sum.curvature.GetRow(j));
  }
}

void PinnLoss::AddPoints(std::span<const Collocation> points, const Field& targets,
                         std::span<const double> unknowns, double residual_weight,
                         FieldNetwork& evaluator, float* gradient, LossGradient& sum) {
  SetParameters(unknowns);
  const auto [top, left, height, width] = tile_->window;
  std::array<Position, FieldNetwork::kMaxBatch> positions;
  for (size_t first = 0; first < points.size(); first += positions.size()) {
    const auto batch = points.subspan(first, std::min(positions.size(), points.size() - first));
    for (size_t i = 0; i < batch.size(); ++i) {
      const auto [row, column] = std::div(batch[i].pixel, width);
      positions[i] = {column - (width - 1) / 2.F, row - (height - 1) / 2.F};
    }
    const neural::Block jets = evaluator.RunForward(std::span(positions).first(batch.size()));
    const neural::Block adjoints = evaluator.output_adjoint();
    for (size_t i = 0; i < batch.size(); ++i) {
      const neural::Block jet = {jets[kJetSize * i], jets.stride};
      const neural::Block adjoint = {adjoints[kJetSize * i], adjoints.stride};
      for (size_t v = 0; v < state_.size(); ++v) {
        state_[v] = network_->offsets[v] + network_->scales[v] * jet[0][v];
        adjoint[0][v] = adjoint[3][v] = 0;
      }
      AddDataLoss(batch[i], targets, adjoint, sum.losses);
      if (batch[i].residual > 0 && residual_weight > 0) {
        AddEquationLoss(batch[i].residual, residual_weight, jet, adjoint, sum);
      }
    }
    evaluator.RunBackward(gradient);
  }
}

}  // namespace onset::inverse
