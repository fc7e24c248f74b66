#pragma once

#include <span>

#include "workers/numerics/linalg/matrix.h"

namespace onset {

// The inverse of `gram` = A'A, with a relative ridge of 1e-11.
Matrix InvertGramMatrix(Matrix gram);

// Backward elimination: zeroes one coefficient at a time and refits the others, while that adds
// less than `max_increase` to the sum of squares. On entry, `coefficients` is the full solution.
void EliminateTerms(Matrix gram_inverse, double max_increase, std::span<double> coefficients);

}  // namespace onset
