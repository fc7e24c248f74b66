// A network that maps a position to the variables, with exact Laplacians.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/inverse/image.h"
#include "workers/numerics/inverse/pinn/jet_kernels.h"

namespace onset::inverse {

struct Architecture {
  // The widths of the hidden layers. The first is of `first_unit`, and the others are tanh.
  std::vector<int> hidden;
  Unit first_unit = Unit::kSine;
  int output_count = 0;
  // The inputs are a position from the tile's centre, in units of this many pixels.
  double length = 1;

  int layer_count() const { return std::ssize(hidden) + 1; }
  int CountInputs(int layer) const { return layer == 0 ? 2 : hidden[layer - 1]; }
  int CountOutputs(int layer) const {
    return layer < std::ssize(hidden) ? hidden[layer] : output_count;
  }
  // The index of the first weight of `layer`. Each layer has a row of biases and then a row for
  // each input, all padded with zeros.
  int64_t GetOffset(int layer) const;
  int64_t weight_count() const { return GetOffset(layer_count()); }
  neural::Block GetLayer(int layer, float* weights) const {
    return {weights + GetOffset(layer), neural::PadWidth(CountOutputs(layer))};
  }
};

// Zero-initialised and aligned storage for weights or their gradient.
class Weights {
 public:
  explicit Weights(int64_t count) : rows_(1, count), count_(count) {}
  std::span<float> values() const { return {rows_.GetBlock(0).data, count_}; }

 private:
  neural::PaddedMatrix rows_;
  size_t count_;
};

// In pixels from the tile's centre.
struct Position {
  float x = 0;
  float y = 0;
};

// The workspace for evaluating a batch of positions. Not thread-safe.
class FieldNetwork {
 public:
  static constexpr int kMaxBatch = 36;

  explicit FieldNetwork(Architecture architecture);

  // Must be called again whenever the weights change.
  void SetWeights(float* weights);

  // Returns the jets of the outputs, with lengths in pixels.
  neural::Block RunForward(std::span<const Position> positions);
  // The caller writes the gradient of the loss in those jets here, before RunBackward.
  neural::Block output_adjoint() const { return adjoints_.back().GetBlock(0); }
  // Adds the gradient of the loss in the weights to `gradient`.
  void RunBackward(float* gradient);

 private:
  Unit GetUnit(int layer) const { return layer == 0 ? architecture_.first_unit : Unit::kTanh; }

  Architecture architecture_;
  float* weights_ = nullptr;
  int point_count_ = 0;
  // For each layer: its input jets, its pre-activation jets, their adjoints, and its transposed
  // weights.
  std::vector<neural::PaddedMatrix> inputs_;
  std::vector<neural::PaddedMatrix> products_;
  std::vector<neural::PaddedMatrix> adjoints_;
  std::vector<neural::PaddedMatrix> transposed_;
};

// The trained network of one tile. Variable v is offsets[v] + scales[v]·(output v).
struct TileNetwork {
  int pattern = 0;
  Window window;
  Vector offsets;
  Vector scales;
  std::vector<float> weights;
};

// Writes the window of `network` in `image`, which has `zoom` pixels per pixel of the pattern.
void RenderTile(const Architecture& architecture, const TileNetwork& network, double zoom,
                Field& image);

}  // namespace onset::inverse
