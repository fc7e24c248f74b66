#include "workers/numerics/validation/ensemble.h"

namespace onset::validation {

TailStatistics ComputeTailStatistics(const Matrix& trajectory) {
  const int count = std::max(1, trajectory.row_count / 4);
  return ComputeWindowStatistics(trajectory, trajectory.row_count - count, count);
}

TailStatistics ComputeWindowStatistics(const Matrix& trajectory, int first, int count) {
  TailStatistics tail{Vector(trajectory.column_count), Vector(trajectory.column_count)};
  for (int t = first; t < first + count; ++t) {
    AddScaled(1.0 / count, trajectory.GetRow(t), tail.mean);
  }
  for (int i = 0; i < trajectory.column_count; ++i) {
    for (int t = first; t < first + count; ++t) {
      tail.standard_deviation[i] += std::pow(trajectory(t, i) - tail.mean[i], 2) / count;
    }
    tail.standard_deviation[i] = std::sqrt(tail.standard_deviation[i]);
  }
  return tail;
}

double Ensemble::ComputeDistance(const Vector& a, const Vector& b) const {
  return ComputeDistance(TailStatistics{a, Vector(a.size())}, b);
}

double Ensemble::ComputeDistance(const TailStatistics& tail, const Vector& state) const {
  double sum = 0;
  for (size_t i = 0; i < scale.size(); ++i) {
    const double beyond = std::abs(tail.mean[i] - state[i]) - 2 * tail.standard_deviation[i];
    sum += beyond < 0 ? 0 : std::pow(beyond / scale[i], 2);
  }
  return std::sqrt(sum / std::ssize(scale));
}

void MeanField::Evaluate(std::span<const double> state, std::span<const double> parameters,
                         std::span<double> rate) const {
  Vector one(rate.size());
  std::ranges::fill(rate, 0);
  for (const VectorField* member : members_) {
    member->Evaluate(state, parameters, one);
    AddScaled(1.0 / std::ssize(members_), one, rate);
  }
}

void MeanField::Linearize(std::span<const double> state, std::span<const double> parameters,
                          std::span<double> rate, std::span<double> jacobian) const {
  Vector one_rate(rate.size());
  Vector one_jacobian(jacobian.size());
  std::ranges::fill(rate, 0);
  std::ranges::fill(jacobian, 0);
  for (const VectorField* member : members_) {
    member->Linearize(state, parameters, one_rate, one_jacobian);
    AddScaled(1.0 / std::ssize(members_), one_rate, rate);
    AddScaled(1.0 / std::ssize(members_), one_jacobian, jacobian);
  }
}

}  // namespace onset::validation
