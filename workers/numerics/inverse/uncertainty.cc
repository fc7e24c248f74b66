#include "workers/numerics/inverse/uncertainty.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "workers/numerics/inverse/design/wavelength_selection.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset::inverse {
namespace {

// A direction is undetermined if its standard error, relative to the unknowns' sizes, exceeds this.
constexpr double kMaxRelativeError = 0.2;
// The noise level assumed for exact data, so that rounding errors do not decide identifiability.
constexpr double kMinAssumedNoise = 1e-4;

// A direction in which noise contributes more than this fraction of the information is
// undetermined.
constexpr double kMaxNoiseFraction = 0.2;
constexpr int kMaxNoiseTiles = 4;

// With S the information and N the noise's part of it, the cost's gradient varies as S but its
// curvature is only S - N, which leaves (S - N)·S⁻¹·(S - N).
Matrix DiscountNoise(const Matrix& information, const Matrix& noise, double floor) {
  const SymmetricEigensystem eigen = ComputeSymmetricEigensystem(information);
  Matrix root = eigen.vectors;
  Matrix whitening = eigen.vectors;
  for (int k = 0; k < root.row_count; ++k) {
    for (double& value : root.GetRow(k)) value *= std::sqrt(std::max(eigen.values[k], 0.0));
    for (double& value : whitening.GetRow(k)) value /= std::sqrt(std::max(eigen.values[k], floor));
  }
  const SymmetricEigensystem fractions = ComputeSymmetricEigensystem(
      MultiplyMatrix(MultiplyMatrix(whitening, noise), TransposeMatrix(whitening)));
  root = MultiplyMatrix(fractions.vectors, root);
  for (int k = 0; k < root.row_count; ++k) {
    const double fraction = std::max(0.0, fractions.values[k]);
    for (double& value : root.GetRow(k)) value *= fraction > kMaxNoiseFraction ? 0 : 1 - fraction;
  }
  return MultiplyMatrix(TransposeMatrix(root), root);
}

// In units of the unknowns' sizes.
Matrix ComputeInformation(const Estimate& estimate, const Matrix& noise, double variance) {
  Matrix information = ScaleMatrix(estimate.model.information, ComputeSizes(estimate));
  if (noise.row_count > 0)
    information = DiscountNoise(information, ScaleMatrix(noise, ComputeSizes(estimate)), variance);
  if (estimate.selection_weight == 0) return information;
  const Matrix gradient(1, information.row_count, estimate.selection_gradient);
  AddScaled(variance / (kSelectionDeviation * kSelectionDeviation),
            ScaleMatrix(MultiplyMatrix(TransposeMatrix(gradient), gradient), ComputeSizes(estimate))
                .values,
            information.values);
  return information;
}

// Combines the directions so that each has an unknown of its own, with power 1.
void SeparateDirections(std::vector<Vector>& directions) {
  for (size_t i = 0; i < directions.size(); ++i) {
    Vector& direction = directions[i];
    const auto magnitude = [](double x) { return std::abs(x); };
    const double largest = std::abs(std::ranges::max(direction, {}, magnitude));
    const int pivot =
        std::ranges::find_if(direction, [&](double x) { return std::abs(x) > 0.3 * largest; }) -
        direction.begin();
    const double power = direction[pivot];
    for (double& value : direction) value /= power;
    for (size_t j = 0; j < directions.size(); ++j) {
      if (j != i) AddScaled(-directions[j][pivot], direction, directions[j]);
    }
  }
}

}  // namespace

ResidualSummary SummarizeResiduals(const Problem& problem, const Estimate& estimate) {
  double squares = 0;
  double count = 0;
  double products = 0;
  double pairs = 0;
  double cell = 0;
  double weighted_squares = 0;
  for (size_t t = 0; t < problem.tiles.size(); ++t) {
    const Tile& tile = problem.tiles[t];
    cell += std::pow(std::numbers::pi / tile.wavenumber, 2) / problem.tiles.size();
    for (int v = 0; v < tile.data.row_count(); ++v) {
      if (!tile.IsObserved(v)) continue;
      Matrix errors = GetChannel(tile.data, v);
      AddScaled(-1, estimate.fields[t].GetRow(v), errors.values);
      const double variance = tile.deviations[v] * tile.deviations[v];
      const Moments moments = ComputeMoments(errors.values);
      weighted_squares +=
          moments.count * std::pow(std::hypot(moments.mean, moments.deviation) / tile.noise[v], 2);
      const auto add = [&](double product, double& sum, double& terms) {
        if (std::isnan(product)) return;
        sum += product / variance;
        ++terms;
      };
      for (int y = 0; y < errors.row_count; ++y) {
        for (int x = 0; x < errors.column_count; ++x) {
          add(errors(y, x) * errors(y, x), squares, count);
          if (x > 0) add(errors(y, x) * errors(y, x - 1), products, pairs);
          if (y > 0) add(errors(y, x) * errors(y - 1, x), products, pairs);
        }
      }
    }
  }
  const double shared = pairs > 0 ? std::max(0.0, products / pairs) : 0;
  const double correlation = shared > 0 ? std::min(0.999, shared * count / squares) : 0;
  // The area of a first-order autoregression in each direction, up to half a wavelength square.
  const double area = std::min(cell, std::pow((1 + correlation) / (1 - correlation), 2));
  return {
      .total = std::sqrt(squares / count),
      .structured = std::sqrt(shared),
      .unexplained = std::sqrt(shared + std::max(0.0, estimate.cost - weighted_squares) / count),
      .variance = area * estimate.cost / CountDegreesOfFreedom(problem)};
}

NoiseResponse ComputeNoiseResponse(const Problem& problem, const Estimate& estimate,
                                   Random random) {
  const double level = std::sqrt(estimate.cost / CountDegreesOfFreedom(problem));
  const int unknowns = std::ssize(estimate.unknowns);
  const size_t count = std::min<size_t>(kMaxNoiseTiles, problem.tiles.size());
  Matrix spurious(unknowns, unknowns);
  // Parts of the added noise's variance, in units of `level`: fitted, and expected in the residual.
  double fitted = 0;
  double expected_residual = 0;
  double added = 0;
  for (size_t i = 0; i < count && level > kMinAssumedNoise; ++i) {
    const size_t t = i * problem.tiles.size() / count;
    const Field& field = estimate.fields[t];
    Tile tile = problem.tiles[t];
    for (size_t j = 0; j < field.values.size(); ++j) {
      if (std::isnan(tile.data.values[j])) continue;
      tile.data.values[j] =
          field.values[j] + level * tile.noise[j / tile.pixel_count()] * random.DrawNormal();
    }
    TileFit fit(problem.equations, tile, estimate.stencil, estimate.penalty_weight);
    // This step is not checked, so hidden pixels have a higher damping than in the fit.
    const double damping = 100 * ComputeHiddenDamping(level * level);
    const auto baseline = fit.Linearize(field, estimate.unknowns, damping);
    if (!baseline) continue;
    fitted += (fit.ComputeCost(field, estimate.unknowns) - baseline->cost) / (level * level);
    expected_residual += CountDegreesOfFreedom(tile, problem.equations);
    added += ComputeMoments(tile.data.values).count;
    // Noise of both signs, so that its products with the pattern cancel.
    for (const Field& noisy : {fit.StepField(1), fit.StepField(-1)}) {
      const auto model = fit.Linearize(noisy, estimate.unknowns, damping);
      if (!model) continue;
      const double weight = 0.5 * problem.tiles.size() / count;
      AddScaled(weight, model->information.values, spurious.values);
      AddScaled(-weight, baseline->information.values, spurious.values);
    }
  }
  return {.information = spurious, .is_degenerate = added - fitted < 0.7 * expected_residual};
}

Uncertainty ComputeUncertainty(const Estimate& estimate, const ResidualSummary& residual,
                               const NoiseResponse& noise) {
  const Vector sizes = ComputeSizes(estimate);
  const int count = std::ssize(sizes);
  const double variance = std::max(residual.variance, kMinAssumedNoise * kMinAssumedNoise);
  const SymmetricEigensystem eigen =
      ComputeSymmetricEigensystem(ComputeInformation(estimate, noise.information, variance));

  // In units of the sizes, at that variance. An undetermined direction spans one size.
  Uncertainty uncertainty = {.correlations = Matrix(count, count)};
  Matrix covariance(count, count);
  Vector undetermined_variance(count);
  for (int k = 0; k < count; ++k) {
    const std::span<const double> direction = eigen.vectors.GetRow(k);
    const double direction_variance = variance / std::max(eigen.values[k], variance);
    for (int i = 0; i < count; ++i)
      AddScaled(direction_variance * direction[i], direction, covariance.GetRow(i));
    if (direction_variance <= kMaxRelativeError * kMaxRelativeError) continue;
    Vector& powers = uncertainty.undetermined.emplace_back();
    for (int i = 0; i < count; ++i) {
      undetermined_variance[i] += direction_variance * direction[i] * direction[i];
      powers.push_back(estimate.unknowns[i] < 0 ? -direction[i] : direction[i]);
    }
  }
  SeparateDirections(uncertainty.undetermined);
  // The remaining step of an unconverged fit adds to the error.
  Vector scaled_gradient(count);
  for (int i = 0; i < count && !estimate.has_converged; ++i)
    scaled_gradient[i] = estimate.model.gradient[i] * sizes[i] / variance;
  const Vector remaining = MultiplyMatrix(covariance, scaled_gradient);
  for (int i = 0; i < count; ++i) {
    // Undetermined directions are long and curved, so a small component makes an unknown
    // unidentifiable.
    const bool identifiable = undetermined_variance[i] <= std::max(1e-6, 0.05 * covariance(i, i));
    uncertainty.standard_errors.push_back(
        identifiable
            ? sizes[i] * std::hypot(std::sqrt(covariance(i, i) * residual.variance / variance),
                                    remaining[i])
            : std::numeric_limits<double>::infinity());
    for (int j = 0; j < count; ++j) {
      uncertainty.correlations(i, j) =
          covariance(i, j) / std::sqrt(covariance(i, i) * covariance(j, j));
    }
  }
  return uncertainty;
}

}  // namespace onset::inverse
