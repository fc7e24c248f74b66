#include "workers/numerics/learning/ode/learned_field.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

namespace onset::learning {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// out += in A, where A is `map` without its offset.
void AddLinearPart(const Matrix& map, std::span<const double> in, std::span<double> out) {
  const Eigen::Map<const RowMajor> linear(map.values.data() + map.column_count, map.row_count - 1,
                                          map.column_count);
  Eigen::Map<Eigen::RowVectorXd>(out.data(), map.column_count).noalias() +=
      Eigen::Map<const Eigen::RowVectorXd>(in.data(), map.row_count - 1) * linear;
}

// The value and the derivative.
std::pair<double, double> ApplyActivation(neural::Activation activation, double z) {
  if (activation == neural::Activation::kSilu) {
    const double gate = 1 / (1 + std::exp(-z));
    return {z * gate, gate * (1 + z * (1 - gate))};
  }
  if (activation == neural::Activation::kSmoothRelu) {
    const double s = z / std::sqrt(z * z + 4);
    return {z * (1 + s) / 2, 0.5 + s * (1 - s * s / 2)};
  }
  if (activation == neural::Activation::kTanh) {
    const double value = std::tanh(z);
    return {value, 1 - value * value};
  }
  return {std::max(z, 0.0), z > 0 ? 1 : 0};
}

// A jet is a matrix whose first row holds values, and whose other rows hold their derivatives, one
// row for each input. Each of these functions carries a jet through one part of the field.

void AddAffine(const Matrix& map, const Matrix& jet, Matrix& sum) {
  AddScaled(1, map.GetRow(0), sum.GetRow(0));
  for (int row = 0; row < jet.row_count; ++row)
    AddLinearPart(map, jet.GetRow(row), sum.GetRow(row));
}

Matrix ActivateJet(neural::Activation activation, Matrix jet) {
  for (int i = 0; i < jet.column_count; ++i) {
    const auto [value, derivative] = ApplyActivation(activation, jet(0, i));
    jet(0, i) = value;
    for (int row = 1; row < jet.row_count; ++row) jet(row, i) *= derivative;
  }
  return jet;
}

Matrix ApplyMonomials(const std::vector<Monomial>& monomials, const Matrix& jet) {
  Matrix terms(jet.row_count, static_cast<int>(monomials.size()));
  for (int term = 0; term < terms.column_count; ++term) {
    terms(0, term) = 1;
    for (int i = 0; i < jet.column_count; ++i) {
      for (int power = 0; power < monomials[term][i]; ++power) {
        for (int row = 1; row < jet.row_count; ++row) {
          terms(row, term) = terms(row, term) * jet(0, i) + terms(0, term) * jet(row, i);
        }
        terms(0, term) *= jet(0, i);
      }
    }
  }
  return terms;
}

// The jet of the rate, with derivatives by the first `derivative_count` inputs.
Matrix ComputeRateJet(const LearnedField& field, std::span<const double> state,
                      std::span<const double> parameters, int derivative_count) {
  Matrix inputs(1 + derivative_count, field.bypass.row_count - 1);
  std::ranges::copy(parameters, std::ranges::copy(state, inputs.values.begin()).out);
  for (int i = 0; i < derivative_count; ++i) inputs(1 + i, i) = 1;

  Matrix jet;
  for (const Matrix& layer : field.layers) {
    const bool first = &layer == &field.layers.front();
    if (!first) {
      jet = field.monomials.empty() ? ActivateJet(field.activation, std::move(jet))
                                    : ApplyMonomials(field.monomials, jet);
    }
    Matrix next(inputs.row_count, layer.column_count);
    AddAffine(layer, first ? inputs : jet, next);
    jet = std::move(next);
  }
  AddAffine(field.bypass, inputs, jet);
  return jet;
}

}  // namespace

Vector ApplyAffine(const Matrix& map, std::span<const double> inputs) {
  Vector outputs(map.GetRow(0).begin(), map.GetRow(0).end());
  AddLinearPart(map, inputs, outputs);
  return outputs;
}

Matrix ComposeAffine(const Matrix& first, const Matrix& second) {
  Matrix both(first.row_count, second.column_count);
  AddAffine(second, first, both);
  return both;
}

void LearnedField::Evaluate(std::span<const double> state, std::span<const double> parameters,
                            std::span<double> rate) const {
  std::ranges::copy(ComputeRateJet(*this, state, parameters, 0).values, rate.begin());
}

void LearnedField::Linearize(std::span<const double> state, std::span<const double> parameters,
                             std::span<double> rate, std::span<double> jacobian) const {
  const int inputs = bypass.row_count - 1;
  const Matrix jet = ComputeRateJet(*this, state, parameters, inputs);
  for (int i = 0; i < jet.column_count; ++i) {
    rate[i] = jet(0, i);
    for (int j = 0; j < inputs; ++j) jacobian[i * inputs + j] = jet(1 + j, i);
  }
}

bool LearnedField::IsFinite() const {
  const auto finite = [](const Matrix& map) { return std::isfinite(ComputeNorm(map.values)); };
  return finite(bypass) && std::ranges::all_of(layers, finite);
}

std::vector<Matrix> UnpackLayers(const neural::Network& network, std::span<const float> weights) {
  std::vector<Matrix> layers;
  for (int i = 0; i < network.layer_count(); ++i) {
    Matrix& layer = layers.emplace_back(1 + network.widths[i], network.widths[i + 1]);
    std::ranges::copy(weights.first(layer.values.size()), layer.values.begin());
    weights = weights.subspan(layer.values.size());
  }
  return layers;
}

}  // namespace onset::learning
