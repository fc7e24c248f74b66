// SIMD elimination on the small blocks of a collocation system. At this size, set-up dominates the
// time of a library solver.
#pragma once

#include "workers/numerics/linalg/matrix.h"

namespace onset::continuation {

// The extra columns that TriangularizeBlock needs for full SIMD vectors of any width.
inline constexpr int kPaddingColumns = 8;

// The number of blocks that SolveAugmented solves at once, one per SIMD lane.
inline constexpr int kLaneCount = 8;

// Transforms each [A | B], with A square, into [unspecified | A^-1 B], by Gaussian elimination with
// row pivoting. `blocks` is (row, column, kLaneCount). Zeros below a band are skipped.
void SolveAugmented(int rows, int columns, double* blocks);

// Makes the first `columns` columns upper triangular, by Householder reflections among the first
// `rows` rows and by elimination in the others. Entries below the diagonal are unspecified.
void TriangularizeBlock(Matrix& block, int rows, int columns);

}  // namespace onset::continuation
