// A network evaluated and differentiated on many inputs at once, in single precision.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workers/numerics/neural/cpu/kernels.h"
#include "workers/numerics/neural/network.h"

namespace onset::neural {

// A network's weights, in the layout of the kernels.
struct PackedWeights {
  explicit PackedWeights(const Network& shape);
  void Set(std::span<const float> weights);

  Network network;
  // For each layer: (1 + inputs, outputs), and (outputs, inputs).
  std::vector<PaddedMatrix> matrices, transposed;
};

// RunForward records activations on a tape, one row for each input. RunBackward reads `count` tape
// rows from `first`, and writes their gradients to `count` of `slot_count` rows, from `slot`.
class BatchedNetwork {
 public:
  // `weights` must outlive it.
  BatchedNetwork(const PackedWeights& weights, int64_t tape_row_count, int slot_count);

  static int64_t CountTapeRowBytes(const Network& network);

  // Outputs are followed by zeros, up to the width of the inputs if that is greater.
  Block GetInputs(int64_t first) const { return values_.front().GetBlock(first); }
  Block GetOutputs(int64_t first) const { return values_.back().GetBlock(first); }
  void RunForward(int64_t first, int count);

  // RunBackward propagates the output gradient, which the caller sets, to every layer and the
  // inputs.
  Block GetOutputGradient(int slot) const { return deltas_.back().GetBlock(slot); }
  Block GetInputGradient(int slot) const { return deltas_.front().GetBlock(slot); }
  void RunBackward(int64_t first, int slot, int count);

  // Adds the weight gradient of rows that RunBackward has processed to an internal sum.
  void AddWeightGradient(int64_t first, int slot, int count);
  // Copies the sum to `gradient`, and resets it.
  void TakeWeightGradient(std::span<float> gradient);

 private:
  // The activation derivatives at the inputs of `layer`; null for the first and last.
  Block GetDerivatives(int layer, int64_t row) const;

  const PackedWeights& weights_;
  const Network& network_;
  // For each layer: (1 + inputs, outputs).
  std::vector<PaddedMatrix> gradient_;
  // For the inputs and each layer's outputs. `derivatives_` covers the hidden layers, and is empty
  // if CanDeriveFromValue.
  std::vector<PaddedMatrix> values_, derivatives_, deltas_;
  bool is_summing_ = false;
};

}  // namespace onset::neural
