#include "workers/numerics/learning/ode/dependent_states.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/learning/monomials.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset::learning {
namespace {

constexpr int kDegree = 5;

// The root mean square residual of a variable, regressed on powers of the others up to
// `max_powers`.
double ComputeRmsResidual(const Matrix& samples, int variable, const std::vector<int>& max_powers) {
  // At least 15 frames for each term prevent overfitting.
  const std::vector<Monomial> terms = ListMonomials(max_powers, kDegree, samples.row_count / 15);
  Matrix library(samples.row_count, static_cast<int>(terms.size()));
  Vector values(samples.row_count);
  for (int row = 0; row < samples.row_count; ++row) {
    values[row] = samples(row, variable);
    for (int term = 0; term < library.column_count; ++term)
      library(row, term) = EvaluateMonomial(terms[term], samples.GetRow(row));
  }
  AddScaled(-1, MultiplyMatrix(library, SolveLeastSquares(library, values)), values);
  return ComputeNorm(values) / std::sqrt(std::max(0, samples.row_count - library.column_count));
}

}  // namespace

std::vector<bool> FindDependentStates(const Matrix& samples, const Vector& tolerance) {
  std::vector<bool> is_dependent(tolerance.size());
  std::vector<int> max_powers(samples.column_count, kDegree);
  int free_count = static_cast<int>(tolerance.size());
  for (int state = free_count - 1; state >= 0 && free_count > 1; --state) {
    max_powers[state] = 0;
    is_dependent[state] = ComputeRmsResidual(samples, state, max_powers) < tolerance[state];
    if (is_dependent[state]) {
      --free_count;
    } else {
      max_powers[state] = kDegree;
    }
  }
  return is_dependent;
}

}  // namespace onset::learning
