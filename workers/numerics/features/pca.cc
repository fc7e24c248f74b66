#include "workers/numerics/features/pca.h"

#include <algorithm>

#include "base/random.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset {
namespace {

// Subspace iteration (Halko, Martinsson and Tropp, 2011) avoids forming the covariance, which is
// large for a full spectrum. It is exact if count + kOversampling covers all the variables.
constexpr int kOversampling = 12;
constexpr int kIterationCount = 8;

// Gram-Schmidt, twice over for accuracy. A row that depends on the earlier ones becomes zero.
void OrthonormalizeRows(Matrix& rows) {
  for (int i = 0; i < rows.row_count; ++i) {
    const std::span<double> row = rows.GetRow(i);
    const double before = ComputeNorm(row);
    for (int j = 0; j < 2 * i; ++j)
      AddScaled(-ComputeDot(row, rows.GetRow(j % i)), rows.GetRow(j % i), row);
    const double after = ComputeNorm(row);
    for (double& value : row) value = after > 1e-14 * before ? value / after : 0;
  }
}

}  // namespace

Vector PrincipalComponents::ProjectSample(std::span<const double> sample) const {
  Vector offset(sample.begin(), sample.end());
  AddScaled(-1, centre, offset);
  return MultiplyMatrix(axes, offset);
}

PrincipalComponents FitPrincipalComponents(Matrix samples, int count) {
  PrincipalComponents fit{.centre = Vector(samples.column_count),
                          .axes = {count, samples.column_count}};
  for (int i = 0; i < samples.row_count; ++i)
    AddScaled(1.0 / samples.row_count, samples.GetRow(i), fit.centre);
  for (int i = 0; i < samples.row_count; ++i) AddScaled(-1, fit.centre, samples.GetRow(i));

  Matrix basis(std::min(count + kOversampling, samples.column_count), samples.column_count);
  Random random(0);
  for (double& value : basis.values) value = random.DrawNormal();
  Matrix scores = MultiplyMatrix(samples, TransposeMatrix(basis));
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    basis = MultiplyMatrix(TransposeMatrix(scores), samples);
    OrthonormalizeRows(basis);
    scores = MultiplyMatrix(samples, TransposeMatrix(basis));
  }

  const SymmetricEigensystem reduced =
      ComputeSymmetricEigensystem(MultiplyMatrix(TransposeMatrix(scores), scores));
  const Matrix axes = MultiplyMatrix(reduced.vectors, basis);
  const double total = ComputeDot(samples.values, samples.values);
  for (int i = 0; i < count; ++i) {
    const int source = axes.row_count - 1 - i;
    const std::span<const double> axis = axes.GetRow(source);
    const double largest = std::ranges::max(axis, {}, [](double x) { return std::abs(x); });
    AddScaled(largest < 0 ? -1 : 1, axis, fit.axes.GetRow(i));
    fit.explained.push_back(total > 0 ? std::max(reduced.values[source], 0.0) / total : 0);
  }
  return fit;
}

}  // namespace onset
