// A trained model as it is stored and used: in the user's units, and in double precision.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/learning/monomials.h"
#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/model/vector_field.h"
#include "workers/numerics/neural/network.h"

namespace onset::learning {

// An affine map is a matrix of shape (1 + inputs, outputs), whose first row is the offset.
Vector ApplyAffine(const Matrix& map, std::span<const double> inputs);
// The map that applies `first` and then `second`.
Matrix ComposeAffine(const Matrix& first, const Matrix& second);

// f(x, p) = layers([x, p]) + bypass([x, p]), with each layer and the bypass an affine map. Between
// layers comes the activation or, if there are `monomials`, their values.
struct LearnedField final : VectorField {
  int state_size() const override { return bypass.column_count; }
  int parameter_count() const override { return bypass.row_count - 1 - bypass.column_count; }
  void Evaluate(std::span<const double> state, std::span<const double> parameters,
                std::span<double> rate) const override;
  void Linearize(std::span<const double> state, std::span<const double> parameters,
                 std::span<double> rate, std::span<double> jacobian) const override;

  bool IsFinite() const;

  std::vector<Matrix> layers;
  Matrix bypass;
  neural::Activation activation = neural::Activation::kSilu;
  std::vector<Monomial> monomials;
};

// A network's flat weights, as layers.
std::vector<Matrix> UnpackLayers(const neural::Network& network, std::span<const float> weights);

}  // namespace onset::learning
