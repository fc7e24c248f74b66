#include "workers/numerics/inverse/pinn/field_network.h"

#include <algorithm>
#include <cmath>

namespace onset::inverse {

int64_t Architecture::GetOffset(int layer) const {
  int64_t offset = 0;
  for (int i = 0; i < layer; ++i)
    offset += (CountInputs(i) + 1) * neural::PadWidth(CountOutputs(i));
  return offset;
}

FieldNetwork::FieldNetwork(Architecture architecture) : architecture_(std::move(architecture)) {
  constexpr int kRows = kJetSize * kMaxBatch;
  for (int layer = 0; layer < architecture_.layer_count(); ++layer) {
    const int inputs = architecture_.CountInputs(layer);
    const int outputs = architecture_.CountOutputs(layer);
    // A bias adds to a value, and not to its derivatives.
    const neural::Block ones = inputs_.emplace_back(kRows, inputs).GetBlock(0).IncludeOnes();
    for (int row = 0; row < kRows; ++row) *ones[row] = row % kJetSize == 0;
    products_.emplace_back(kRows, outputs);
    adjoints_.emplace_back(kRows, outputs);
    transposed_.emplace_back(outputs, inputs);
  }
  const neural::Block seeds = inputs_[0].GetBlock(0);
  for (int row = 0; row < kRows; row += kJetSize) {
    seeds[row + 1][0] = seeds[row + 2][1] = 1 / architecture_.length;
  }
}

void FieldNetwork::SetWeights(float* weights) {
  weights_ = weights;
  for (int layer = 1; layer < architecture_.layer_count(); ++layer) {
    const neural::Block from = architecture_.GetLayer(layer, weights);
    neural::TransposeBlock(architecture_.CountInputs(layer), architecture_.CountOutputs(layer),
                           {from[1], from.stride}, transposed_[layer].GetBlock(0));
  }
}

neural::Block FieldNetwork::RunForward(std::span<const Position> positions) {
  point_count_ = std::ssize(positions);
  for (int i = 0; i < point_count_; ++i) {
    float* const input = inputs_[0].GetBlock(kJetSize * i).data;
    input[0] = positions[i].x / architecture_.length;
    input[1] = positions[i].y / architecture_.length;
  }
  for (int layer = 0; layer < architecture_.layer_count(); ++layer) {
    const int outputs = architecture_.CountOutputs(layer);
    neural::MultiplyBlocks({.rows = kJetSize * point_count_,
                            .columns = outputs,
                            .depth = architecture_.CountInputs(layer) + 1,
                            .a = inputs_[layer].GetBlock(0).IncludeOnes(),
                            .b = architecture_.GetLayer(layer, weights_),
                            .c = products_[layer].GetBlock(0)});
    if (layer + 1 == architecture_.layer_count()) break;
    ActivateJets(GetUnit(layer), point_count_, outputs, products_[layer].GetBlock(0),
                 inputs_[layer + 1].GetBlock(0));
  }
  return products_.back().GetBlock(0);
}

void FieldNetwork::RunBackward(float* gradient) {
  for (int layer = architecture_.layer_count() - 1; layer >= 0; --layer) {
    const int inputs = architecture_.CountInputs(layer);
    const int outputs = architecture_.CountOutputs(layer);
    neural::MultiplyBlocks({.rows = inputs + 1,
                            .columns = outputs,
                            .depth = kJetSize * point_count_,
                            .a = inputs_[layer].GetBlock(0).IncludeOnes(),
                            .b = adjoints_[layer].GetBlock(0),
                            .c = architecture_.GetLayer(layer, gradient),
                            .is_transposed = true,
                            .accumulate = true});
    if (layer == 0) break;
    neural::MultiplyBlocks({.rows = kJetSize * point_count_,
                            .columns = inputs,
                            .depth = outputs,
                            .a = adjoints_[layer].GetBlock(0),
                            .b = transposed_[layer].GetBlock(0),
                            .c = adjoints_[layer - 1].GetBlock(0)});
    PullBackJets(GetUnit(layer - 1), point_count_, inputs, products_[layer - 1].GetBlock(0),
                 inputs_[layer].GetBlock(0), adjoints_[layer - 1].GetBlock(0));
  }
}

void RenderTile(const Architecture& architecture, const TileNetwork& network, double zoom,
                Field& image) {
  const Weights weights(architecture.weight_count());
  std::ranges::copy(network.weights, weights.values().begin());
  FieldNetwork evaluator(architecture);
  evaluator.SetWeights(weights.values().data());

  const auto [top, left, height, width] = network.window;
  // The first of the image's pixels whose centre is past an edge of the pattern's.
  const auto first = [&](int edge, int64_t size) {
    return std::min<int>(size, std::ceil(edge * zoom - 0.5));
  };
  const int last_column = first(left + width, image.shape[2]);
  std::vector<Position> positions;
  for (int y = first(top, image.shape[1]); y < first(top + height, image.shape[1]); ++y) {
    for (int x = first(left, image.shape[2]); x < last_column; x += FieldNetwork::kMaxBatch) {
      positions.resize(std::min(FieldNetwork::kMaxBatch, last_column - x));
      for (size_t i = 0; i < positions.size(); ++i) {
        positions[i].x = (x + i + 0.5) / zoom - left - width / 2.0;
        positions[i].y = (y + 0.5) / zoom - top - height / 2.0;
      }
      const neural::Block jets = evaluator.RunForward(positions);
      for (int v = 0; v < image.row_count(); ++v) {
        for (size_t i = 0; i < positions.size(); ++i) {
          image.GetRow(v)[y * image.shape[2] + x + i] =
              network.offsets[v] + network.scales[v] * jets[kJetSize * i][v];
        }
      }
    }
  }
}

}  // namespace onset::inverse
