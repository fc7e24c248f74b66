#include "workers/numerics/learning/latent/likelihood.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>

namespace onset::learning {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr double kDegreesOfFreedom = 6;
constexpr double kDifferenceStep = 1e-7;

}  // namespace

Vector ComputeRunCoefficients(const LatentModel& model, const Recording& recording,
                              std::span<const double> effects) {
  Vector parameters = recording.parameters;
  AddScaled(1, effects.subspan(kInstrumentEffectCount), parameters);
  Vector coefficients = MultiplyMatrix(model.coefficients, model.EvaluateBasis(parameters));
  AddScaled(1, effects.first(kInstrumentEffectCount), coefficients);
  return coefficients;
}

double ComputeNegativeLogLikelihood(const LatentModel& model, const Recording& recording,
                                    const Vector& run_coefficients) {
  const FilterOutput output = RunFilters(model.dimension, model.degree, recording,
                                         Matrix(1, model.coefficients.row_count, run_coefficients));
  double sum = 0;
  for (int frame = 0; frame < output.states.row_count; ++frame) {
    if (!recording.is_scored[frame]) continue;
    const double variance = output.variances(frame, 0);
    const double score = output.innovations(frame, 0) * output.innovations(frame, 0) / variance;
    sum += std::log(variance) + (kDegreesOfFreedom + 1) * std::log1p(score / kDegreesOfFreedom);
  }
  return std::isnan(sum) ? std::numeric_limits<double>::infinity() : sum / 2;
}

int CountLikelihoodTerms(const Recording& recording) {
  return static_cast<int>(std::ranges::count(recording.is_scored, true));
}

// Variant 0 is the run itself, and variant 1 + i has coefficient i moved by a forward difference.
// Each frame gives two rows of a matrix J, for the innovation and for its log variance, so that
// the information is J'J and the gradient is J' residuals.
LikelihoodDerivatives DifferentiateLikelihood(const LatentModel& model, const Recording& recording,
                                              const Vector& run_coefficients) {
  const int count = model.coefficients.row_count;
  Matrix variants(1 + count, count);
  for (int i = 0; i <= count; ++i) std::ranges::copy(run_coefficients, variants.GetRow(i).begin());
  for (int i = 0; i < count; ++i) variants(1 + i, i) += kDifferenceStep;
  const FilterOutput output = RunFilters(model.dimension, model.degree, recording, variants);

  const double variance_weight = std::sqrt(kDegreesOfFreedom / (2 * (kDegreesOfFreedom + 3)));
  RowMajor jacobian(2 * CountLikelihoodTerms(recording), count);
  Eigen::VectorXd residuals(jacobian.rows());
  for (int frame = 0, row = 0; frame < output.states.row_count; ++frame) {
    if (!recording.is_scored[frame]) continue;
    const Eigen::Map<const Eigen::ArrayXd> innovations(output.innovations.GetRow(frame).data(),
                                                       1 + count);
    const Eigen::Map<const Eigen::ArrayXd> variances(output.variances.GetRow(frame).data(),
                                                     1 + count);
    const double score = innovations[0] * innovations[0] / variances[0];
    const double weight = (kDegreesOfFreedom + 1) / (kDegreesOfFreedom + score);
    const double factor = std::sqrt(weight / variances[0]);
    jacobian.row(row) = (innovations.tail(count) - innovations[0]) * (factor / kDifferenceStep);
    residuals[row++] = factor * innovations[0];
    jacobian.row(row) = (variances.tail(count) - variances[0]) *
                        (variance_weight / (variances[0] * kDifferenceStep));
    residuals[row++] = (1 - weight * score) / (2 * variance_weight);
  }
  LikelihoodDerivatives derivatives{Vector(count), Matrix(count, count)};
  Eigen::Map<Eigen::VectorXd>(derivatives.gradient.data(), count) =
      jacobian.transpose() * residuals;
  Eigen::MatrixXd lower = Eigen::MatrixXd::Zero(count, count);
  lower.selfadjointView<Eigen::Lower>().rankUpdate(jacobian.transpose());
  Eigen::Map<RowMajor>(derivatives.information.values.data(), count, count) =
      lower.selfadjointView<Eigen::Lower>();
  return derivatives;
}

}  // namespace onset::learning
