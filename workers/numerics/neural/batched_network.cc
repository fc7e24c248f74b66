#include "workers/numerics/neural/batched_network.h"

#include <algorithm>

namespace onset::neural {

PackedWeights::PackedWeights(const Network& shape) : network(shape) {
  for (int layer = 0; layer < network.layer_count(); ++layer) {
    matrices.emplace_back(1 + network.widths[layer], network.widths[layer + 1]);
    transposed.emplace_back(network.widths[layer + 1], network.widths[layer]);
  }
}

void PackedWeights::Set(std::span<const float> weights) {
  const float* next = weights.data();
  for (int layer = 0; layer < network.layer_count(); ++layer) {
    const int inputs = network.widths[layer];
    const int outputs = network.widths[layer + 1];
    const Block matrix = matrices[layer].GetBlock(0);
    for (int i = 0; i <= inputs; ++i, next += outputs) std::copy_n(next, outputs, matrix[i]);
    TransposeBlock(inputs, outputs, matrices[layer].GetBlock(1), transposed[layer].GetBlock(0));
  }
}

BatchedNetwork::BatchedNetwork(const PackedWeights& weights, int64_t tape_row_count, int slot_count)
    : weights_(weights), network_(weights.network) {
  for (int layer = 0; layer < network_.layer_count(); ++layer) {
    const int inputs = network_.widths[layer];
    gradient_.emplace_back(1 + inputs, network_.widths[layer + 1]);
    values_.emplace_back(tape_row_count, inputs);
    deltas_.emplace_back(slot_count, inputs);
    if (layer > 0 && !CanDeriveFromValue(network_.activation))
      derivatives_.emplace_back(tape_row_count, inputs);
  }
  values_.emplace_back(tape_row_count, std::max(network_.input_count(), network_.output_count()));
  deltas_.emplace_back(slot_count, network_.output_count());
}

int64_t BatchedNetwork::CountTapeRowBytes(const Network& network) {
  int64_t columns = 0;
  for (const int width : network.widths) columns += 2 * (kPadding + PadWidth(width));
  return columns * static_cast<int64_t>(sizeof(float));
}

Block BatchedNetwork::GetDerivatives(int layer, int64_t row) const {
  if (layer == 0 || layer == network_.layer_count()) return {};
  return (derivatives_.empty() ? values_[layer] : derivatives_[layer - 1]).GetBlock(row);
}

void BatchedNetwork::RunForward(int64_t first, int count) {
  for (int layer = 0; layer < network_.layer_count(); ++layer) {
    MultiplyBlocks({.rows = count,
                    .columns = network_.widths[layer + 1],
                    .depth = 1 + network_.widths[layer],
                    .a = values_[layer].GetBlock(first).IncludeOnes(),
                    .b = weights_.matrices[layer].GetBlock(0),
                    .c = values_[layer + 1].GetBlock(first),
                    .derivatives = GetDerivatives(layer + 1, first),
                    .activation = network_.activation});
  }
}

void BatchedNetwork::RunBackward(int64_t first, int slot, int count) {
  for (int layer = network_.layer_count() - 1; layer >= 0; --layer) {
    MultiplyBlocks({.rows = count,
                    .columns = network_.widths[layer],
                    .depth = network_.widths[layer + 1],
                    .a = deltas_[layer + 1].GetBlock(slot),
                    .b = weights_.transposed[layer].GetBlock(0),
                    .c = deltas_[layer].GetBlock(slot),
                    .derivatives = GetDerivatives(layer, first),
                    .activation = network_.activation,
                    .is_backward = true});
  }
}

void BatchedNetwork::AddWeightGradient(int64_t first, int slot, int count) {
  for (int layer = 0; layer < network_.layer_count(); ++layer) {
    MultiplyBlocks({.rows = 1 + network_.widths[layer],
                    .columns = network_.widths[layer + 1],
                    .depth = count,
                    .a = values_[layer].GetBlock(first).IncludeOnes(),
                    .b = deltas_[layer + 1].GetBlock(slot),
                    .c = gradient_[layer].GetBlock(0),
                    .is_transposed = true,
                    .accumulate = is_summing_});
  }
  is_summing_ = true;
}

void BatchedNetwork::TakeWeightGradient(std::span<float> gradient) {
  float* next = gradient.data();
  for (int layer = 0; layer < network_.layer_count(); ++layer) {
    const Block sum = gradient_[layer].GetBlock(0);
    for (int i = 0; i <= network_.widths[layer]; ++i) {
      next = std::copy_n(sum[i], network_.widths[layer + 1], next);
    }
  }
  is_summing_ = false;
}

}  // namespace onset::neural
