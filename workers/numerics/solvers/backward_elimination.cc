#include "workers/numerics/solvers/backward_elimination.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "workers/numerics/linalg/decompositions.h"

namespace onset {

Matrix InvertGramMatrix(Matrix gram) {
  for (int i = 0; i < gram.row_count; ++i) gram(i, i) += 1e-11 * gram(i, i) + 1e-30;
  Matrix inverse = Matrix::MakeIdentity(gram.row_count);
  Lu(std::move(gram)).Solve(inverse);
  return inverse;
}

// Dropping term i adds coefficient_i² / inverse_ii to the sum of squares.
void EliminateTerms(Matrix gram_inverse, double max_increase, std::span<double> coefficients) {
  Matrix& inverse = gram_inverse;
  std::vector<int> kept(coefficients.size());
  std::iota(kept.begin(), kept.end(), 0);
  const auto cost = [&](int i) { return coefficients[i] * coefficients[i] / inverse(i, i); };
  while (!kept.empty()) {
    const int weakest = *std::ranges::min_element(kept, {}, cost);
    if (!(cost(weakest) < max_increase)) return;
    std::erase(kept, weakest);
    for (const int i : kept) {
      const double ratio = inverse(i, weakest) / inverse(weakest, weakest);
      coefficients[i] -= ratio * coefficients[weakest];
      AddScaled(-ratio, inverse.GetRow(weakest), inverse.GetRow(i));
    }
    coefficients[weakest] = 0;
  }
}

}  // namespace onset
