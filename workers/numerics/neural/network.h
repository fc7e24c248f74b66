// The shape of a multi-layer perceptron.
#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"

namespace onset::neural {

enum class Activation {
  kSilu,        // z / (1 + exp(-z))
  kSmoothRelu,  // z (1 + z / sqrt(z^2 + 4)) / 2
  kTanh,
  kRelu,
};

// Its weights are one flat array. Layer after layer, it holds a row-major matrix of shape
// (1 + inputs, outputs), whose first row is the bias. Every layer but the last is activated.
struct Network {
  Network() = default;
  Network(int inputs, const std::vector<int>& hidden, int outputs, Activation kind);

  int layer_count() const { return static_cast<int>(widths.size()) - 1; }
  int input_count() const { return widths.front(); }
  int output_count() const { return widths.back(); }
  int CountWeights() const;

  std::vector<int> widths;
  Activation activation = Activation::kSilu;
};

// He initialisation. The last layer is scaled down, so that the untrained field is nearly zero.
std::vector<float> DrawInitialWeights(const Network& network, Random random);

}  // namespace onset::neural
