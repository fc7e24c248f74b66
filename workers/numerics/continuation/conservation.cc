#include "workers/numerics/continuation/conservation.h"

#include <algorithm>

#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::continuation {

std::vector<Vector> FindConservedSums(const std::vector<Vector>& rates) {
  const int n = static_cast<int>(rates[0].size());
  // Every variable, and then every sample, is given the same weight.
  Vector units;
  for (int i = 0; i < n; ++i) {
    Vector sizes;
    for (const Vector& rate : rates) sizes.push_back(std::abs(rate[i]));
    const double median = statistics::ComputeMedian(sizes, statistics::Interpolation::kHigher);
    units.push_back(std::isnormal(median) ? median : 1);
  }
  Matrix samples(static_cast<int>(rates.size()), n);
  for (int k = 0; k < samples.row_count; ++k) {
    std::ranges::transform(rates[k], units, samples.GetRow(k).begin(), std::divides<>());
    const double size = std::max(1.0, ComputeNorm(samples.GetRow(k)));
    for (double& entry : samples.GetRow(k)) entry /= size;
  }
  const SingularSystem svd = ComputeSvd(samples);
  std::vector<Vector> sums;
  for (int k = n - 1; k >= 0 && svd.values[k] <= 1e-13; --k) {
    Vector sum(n);
    std::ranges::transform(svd.right.GetRow(k), units, sum.begin(), std::divides<>());
    for (const Vector& other : sums) AddScaled(-ComputeDot(sum, other), other, sum);
    const double length = ComputeNorm(sum);
    for (double& entry : sum) entry /= length;
    sums.push_back(std::move(sum));
  }
  return sums;
}

ConstrainedField::ConstrainedField(const VectorField& field, const std::vector<Vector>& sums,
                                   Vector initial_state, double rate)
    : field_(field),
      initial_state_(std::move(initial_state)),
      relaxation_(field.state_size(), field.state_size()) {
  for (const Vector& sum : sums) {
    for (int i = 0; i < relaxation_.row_count; ++i)
      AddScaled(-rate * sum[i], sum, relaxation_.GetRow(i));
  }
}

void ConstrainedField::AddRelaxation(std::span<const double> state, std::span<double> rate) const {
  for (int i = 0; i < relaxation_.row_count; ++i)
    rate[i] += ComputeDot(relaxation_.GetRow(i), state) -
               ComputeDot(relaxation_.GetRow(i), initial_state_);
}

void ConstrainedField::Evaluate(std::span<const double> state, std::span<const double> parameters,
                                std::span<double> rate) const {
  field_.Evaluate(state, parameters, rate);
  AddRelaxation(state, rate);
}

void ConstrainedField::Linearize(std::span<const double> state, std::span<const double> parameters,
                                 std::span<double> rate, std::span<double> jacobian) const {
  field_.Linearize(state, parameters, rate, jacobian);
  AddRelaxation(state, rate);
  const size_t width = state.size() + parameters.size();
  for (int i = 0; i < relaxation_.row_count; ++i)
    AddScaled(1, relaxation_.GetRow(i), jacobian.subspan(i * width));
}

}  // namespace onset::continuation
