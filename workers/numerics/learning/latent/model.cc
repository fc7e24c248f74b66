#include "workers/numerics/learning/latent/model.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onset::learning {
namespace {

using State = std::array<double, kMaxLatentDimension>;

double EvaluatePolynomial(const LatentModel& model, const Vector& coefficients, const State& state,
                          State& gradient) {
  const double* terms = coefficients.data() + kFirstDriftTerm;
  double value = 0;
  if (model.dimension == 1) {
    EvaluateDrift<1, true>(terms, model.degree, state.data(), value, gradient.data());
  } else if (model.dimension == 2) {
    EvaluateDrift<2, true>(terms, model.degree, state.data(), value, gradient.data());
  } else {
    EvaluateDrift<3, true>(terms, model.degree, state.data(), value, gradient.data());
  }
  return value;
}

State NormalizeState(const LatentModel& model, std::span<const double> state, double centre) {
  State normalized = {};
  double unit = model.signal_scale;
  for (int i = 0; i < model.dimension; ++i, unit /= model.time_scale) {
    normalized[i] = i == 0 ? (state[0] - model.signal_centre) / unit - centre : state[i] / unit;
  }
  return normalized;
}

}  // namespace

double ParameterScale::Normalize(double value) const {
  if (half_width == 0) return 0;
  return ((knee > 0 ? std::asinh(value / knee) : value) - centre) / half_width;
}

double ParameterScale::ComputeDerivative(double value) const {
  if (half_width == 0) return 0;
  return (knee > 0 ? 1 / std::hypot(value, knee) : 1) / half_width;
}

std::vector<Monomial> ListDriftTerms(int dimension, int degree) {
  if (dimension == 0) return {{}};
  std::vector<Monomial> terms;
  for (int inner_degree = 0; inner_degree <= degree; ++inner_degree) {
    for (Monomial& term : ListDriftTerms(dimension - 1, inner_degree)) {
      term.push_back(degree - inner_degree);
      terms.push_back(std::move(term));
    }
  }
  return terms;
}

void LatentModel::Evaluate(std::span<const double> state, std::span<const double> parameters,
                           std::span<double> rate) const {
  Linearize(state, parameters, rate, {});
}

// An empty `jacobian` is skipped.
void LatentModel::Linearize(std::span<const double> state, std::span<const double> parameters,
                            std::span<double> rate, std::span<double> jacobian) const {
  const Vector normalized = NormalizeParameters(parameters);
  const Vector local = MultiplyMatrix(coefficients, EvaluateBasis(normalized));
  const State x = NormalizeState(*this, state, local[kCentre]);
  const Vector units = GetStateScale();
  const double rate_unit = units.back() / time_scale;
  State gradient = {};
  std::copy(state.begin() + 1, state.begin() + dimension, rate.begin());
  rate[dimension - 1] = rate_unit * EvaluatePolynomial(*this, local, x, gradient);
  if (jacobian.empty()) return;

  const size_t width = dimension + parameter_count();
  std::ranges::fill(jacobian, 0);
  for (int i = 0; i + 1 < dimension; ++i) jacobian[i * width + i + 1] = 1;
  const std::span<double> row = jacobian.last(width);
  for (int i = 0; i < dimension; ++i) row[i] = rate_unit * gradient[i] / units[i];
  for (int j = 0; j < parameter_count(); ++j) {
    const Vector derivatives = MultiplyMatrix(coefficients, DifferentiateBasis(normalized, j));
    State unused = {};
    const double derivative = EvaluatePolynomial(*this, derivatives, x, unused);
    row[dimension + j] = rate_unit * (derivative - gradient[0] * derivatives[kCentre]) *
                         parameter_scales[j].ComputeDerivative(parameters[j]);
  }
}

Vector LatentModel::NormalizeParameters(std::span<const double> parameters) const {
  Vector normalized(parameter_scales.size());
  for (size_t j = 0; j < normalized.size(); ++j) {
    normalized[j] = parameter_scales[j].Normalize(parameters[j]);
  }
  return normalized;
}

Vector LatentModel::EvaluateBasis(std::span<const double> normalized) const {
  Vector values(parameter_basis.size());
  for (size_t k = 0; k < values.size(); ++k) {
    values[k] = EvaluateMonomial(parameter_basis[k], normalized);
  }
  return values;
}

Vector LatentModel::DifferentiateBasis(std::span<const double> normalized, int parameter) const {
  Vector derivatives(parameter_basis.size());
  Monomial lowered;
  for (size_t k = 0; k < derivatives.size(); ++k) {
    lowered = parameter_basis[k];
    const int power = lowered[parameter]--;
    if (power > 0) derivatives[k] = power * EvaluateMonomial(lowered, normalized);
  }
  return derivatives;
}

Vector LatentModel::GetStateScale() const {
  Vector units(dimension, signal_scale);
  for (int i = 1; i < dimension; ++i) units[i] = units[i - 1] / time_scale;
  return units;
}

Vector LatentModel::ComputeReadoutTerms(std::span<const double> state,
                                        std::span<const double> parameters) const {
  const State x = NormalizeState(*this, state, 0);
  Vector terms = {1};
  for (int i = 0; i < dimension; ++i) {
    terms.push_back(x[i]);
    for (int j = 0; j <= i; ++j) terms.push_back(x[i] * x[j]);
  }
  for (const double value : NormalizeParameters(parameters)) terms.push_back(value);
  return terms;
}

Vector LatentModel::PredictFeatures(std::span<const double> state,
                                    std::span<const double> parameters) const {
  Vector features = MultiplyMatrix(readout, ComputeReadoutTerms(state, parameters));
  features[signal] = state[0];
  return features;
}

}  // namespace onset::learning
