// The SIMD kernels of training, in single precision. They work on whole vectors of
// columns, so they may read and write the padding that `PaddedMatrix` provides.
#pragma once

#include <cstdint>
#include <span>

#include "hwy/aligned_allocator.h"
#include "workers/numerics/neural/network.h"

namespace onset::neural {

// The maximum lane count of a kernel.
inline constexpr int kPadding = 16;

inline int PadWidth(int columns) { return (columns + kPadding - 1) / kPadding * kPadding; }

// A view of a row-major matrix, from the entry at `data`.
struct Block {
  float* data = nullptr;
  int64_t stride = 0;

  float* operator[](int64_t row) const { return data + row * stride; }
  // The view from column -1, which holds ones in a PaddedMatrix.
  Block IncludeOnes() const { return {data - 1, stride}; }
};

// A matrix of zeros with aligned, padded rows. A one precedes each row, so that a layer's bias is
// one more row of its weights.
class PaddedMatrix {
 public:
  PaddedMatrix(int64_t rows, int columns);
  Block GetBlock(int64_t row, int column = 0) const {
    return {data_.get() + row * stride_ + kPadding + column, stride_};
  }

 private:
  int64_t stride_;
  hwy::AlignedFreeUniquePtr<float[]> data_;
};

// If true, a Product's `derivatives` must be the forward product's `c`, which halves the tape.
inline bool CanDeriveFromValue(Activation activation) {
  return activation == Activation::kTanh || activation == Activation::kRelu;
}

// c = a b, where c is (rows, columns) and b is (depth, columns).
struct Product {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  Block a, b, c;
  // `a` is stored as (depth, rows).
  bool is_transposed = false;
  // c += a b.
  bool accumulate = false;
  // If not null, the forward product applies `activation` to c and stores its derivatives here, and
  // the backward product multiplies c by them.
  Block derivatives;
  Activation activation = Activation::kSilu;
  bool is_backward = false;
};
void MultiplyBlocks(const Product& product);

// to = from', where `from` is (rows, columns).
void TransposeBlock(int rows, int columns, Block from, Block to);

// In place.
void ApplyTanh(int rows, int columns, Block values);

// sum[r] = a[r] + factor * steps[r] * b[r] for each row r of `steps`. `sum` may be `a`.
void AddSteps(int columns, Block a, float factor, std::span<const float> steps, Block b, Block sum);

// sum += values. They need no padding.
void AddValues(std::span<const float> values, std::span<float> sum);

}  // namespace onset::neural
