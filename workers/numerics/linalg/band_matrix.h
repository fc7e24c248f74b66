#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hwy/aligned_allocator.h"

namespace onset {

// A symmetric positive definite band matrix, or its Cholesky factor. Factor takes size·bandwidth²
// operations. tests/bench/band_matrix_bench.cc compares it with LAPACK.
class BandMatrix {
 public:
  // The lower triangle is stored in square blocks of this side, each by columns, so that both
  // operands of the factorisation's inner loop are contiguous.
  static constexpr int kBlock = 8;

  // A zero matrix that stores the entries with |row - column| <= `bandwidth`.
  BandMatrix(int size, int bandwidth);

  static int64_t CountBytes(int64_t size, int bandwidth) {
    return (size + kBlock) * (bandwidth + 2 * kBlock) * int64_t{sizeof(double)};
  }

  // For column <= row.
  double& operator()(size_t row, size_t column) {
    return values_[((row / kBlock + 1) * band_blocks_ * kBlock + column) * kBlock + row % kBlock];
  }

  // Replaces A with the L of L·L' = A. Returns false, with undefined contents, if A is not positive
  // definite.
  [[nodiscard]] bool Factor();

  // The size, rounded up to whole blocks.
  int padded_size() const { return std::ssize(inverse_diagonal_); }
  // After Factor, replaces each b with the x of A·x = b. `vectors` is (count, padded_size).
  void Solve(std::span<double> vectors) const;

 private:
  // The number of blocks to the left of each block of the diagonal.
  int band_blocks_;
  std::vector<double> inverse_diagonal_;
  hwy::AlignedFreeUniquePtr<double[]> values_;
};

}  // namespace onset
