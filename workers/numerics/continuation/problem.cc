#include "workers/numerics/continuation/problem.h"

#include <algorithm>

#include "workers/numerics/model/equilibria.h"

namespace onset::continuation {

Vector ContinuationProblem::GetParameters(const Vector& z) const {
  Vector all = parameters;
  const auto varied = std::span(z).last(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) all[axes[i].parameter] = varied[i];
  return all;
}

// A range of several decades is stepped through geometrically, so that its small values are
// resolved too.
Vector ContinuationProblem::GetAxisScales(const Vector& z) const {
  Vector scales;
  const auto varied = std::span(z).last(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const double width = axes[i].width();
    const double min_scale = width * (axes[i].low * axes[i].high > 0 ? 1e-12 : 0.02);
    scales.push_back(std::clamp(2 * std::abs(varied[i]), min_scale, width / 5));
  }
  return scales;
}

std::vector<Limit> ContinuationProblem::GetAxisLimits(const Vector& z) const {
  std::vector<Limit> limits;
  const auto varied = std::span(z).last(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    limits.push_back({(varied[i] - axes[i].low) / axes[i].width(), TerminationReason::kRangeEdge});
    limits.push_back({(axes[i].high - varied[i]) / axes[i].width(), TerminationReason::kRangeEdge});
  }
  return limits;
}

Vector ContinuationProblem::MakePoint(const Solution& solution) const {
  Vector z = solution.state;
  for (const Axis& axis : axes) z.push_back(solution.parameters[axis.parameter]);
  return z;
}

Solution ContinuationProblem::MakeSolution(const Vector& z) const {
  return {.state = Vector(z.begin(), z.begin() + size()), .parameters = GetParameters(z)};
}

// The last factor keeps the number of steps from growing with the number of variables.
double ContinuationProblem::GetStateScale(int variable, double value) const {
  return std::max(std::abs(value - centre[variable]), magnitudes[variable] / 2) *
         std::sqrt(std::max(1.0, size() / 2.0));
}

Vector ContinuationProblem::GetScales(const Vector& z) const {
  Vector scales(z.size());
  for (int i = 0; i < size(); ++i) scales[i] = GetStateScale(i, z[i]);
  std::ranges::copy(GetAxisScales(z), scales.begin() + size());
  return scales;
}

double ContinuationProblem::ComputeMargin(std::span<const double> state) const {
  double margin = 1;
  for (int i = 0; i < size(); ++i) {
    const double clearance = std::min(state[i] - lower_bounds[i], upper_bounds[i] - state[i]);
    // The slack lets a branch run along a bound, as the trivial branch of a kinetic model does.
    margin = std::min(margin, clearance / GetStateScale(i, state[i]) + 1e-4);
  }
  return margin;
}

std::vector<Limit> ContinuationProblem::GetLimits(const Vector& z) const {
  std::vector<Limit> limits = GetAxisLimits(z);
  limits.push_back({ComputeMargin(z), TerminationReason::kOutOfBounds});
  return limits;
}

bool ContinuationProblem::ContainsPoint(const Vector& z) const {
  return std::ranges::all_of(GetLimits(z),
                             [](const Limit& limit) { return limit.margin > -1e-12; });
}

Matrix ContinuationProblem::Linearize(const Vector& z, Vector& rate) const {
  const int n = size();
  Matrix full_jacobian(n, n + field->parameter_count());
  rate.resize(n);
  field->Linearize(std::span(z).first(n), GetParameters(z), rate, full_jacobian.values);
  Matrix jacobian(n, static_cast<int>(z.size()));
  for (int i = 0; i < n; ++i) {
    std::copy_n(full_jacobian.GetRow(i).begin(), n, jacobian.GetRow(i).begin());
    for (int k = 0; k < std::ssize(axes); ++k)
      jacobian(i, n + k) = full_jacobian(i, n + axes[k].parameter);
  }
  return jacobian;
}

Matrix ContinuationProblem::ComputeJacobian(const Vector& z) const {
  return ComputeStateJacobian(*field, std::span(z).first(size()), GetParameters(z));
}

Dispersion ContinuationProblem::MakeDispersion(const Vector& z) const {
  return {ComputeJacobian(z), diffusion(GetParameters(z))};
}

double ContinuationProblem::ComputeRateScale(const Vector& z) const {
  Vector rate;
  const Matrix jacobian = Linearize(z, rate);
  const Vector scales = GetScales(z);
  double fastest = 0;
  for (int i = 0; i < jacobian.row_count; ++i) {
    for (int j = 0; j < jacobian.column_count; ++j) {
      fastest = std::max(fastest, std::abs(jacobian(i, j)) * scales[j] / scales[i]);
    }
  }
  return std::isnormal(fastest) ? fastest : 1;
}

void ContinuationProblem::AddBranch(Branch branch, Diagram& diagram) const {
  diagram.branches.push_back(std::move(branch));
  const std::vector<Solution>& solutions = diagram.branches.back().solutions;
  for (int i = 0; i < std::ssize(solutions); ++i) {
    const Solution& solution = solutions[i];
    if (!solution.kind) continue;
    const Vector z = MakePoint(solution);
    // Met from its side branch, a branch point of orbits is located less precisely than other
    // points.
    const double tolerance = solution.kind == Kind::kBranchPoint ? 1e-3 : 1e-5;
    const auto is_same = [&](SolutionIndex index) {
      const Solution& known = diagram.at(index);
      return known.kind == solution.kind && known.orbit.has_value() == solution.orbit.has_value() &&
             ComputeDistance(MakePoint(known), z, GetScales(z)) < tolerance;
    };
    if (std::ranges::any_of(diagram.points, is_same)) continue;
    diagram.points.push_back({static_cast<int>(diagram.branches.size()) - 1, i});
  }
}

void ContinuationProblem::ResolveBranchPoints(Diagram& diagram) const {
  const auto is_near_branch_point = [&](const Solution& solution, double distance) {
    const Vector z = MakePoint(solution);
    return std::ranges::any_of(diagram.points, [&](SolutionIndex index) {
      const Solution& point = diagram.at(index);
      return point.kind == Kind::kBranchPoint &&
             point.orbit.has_value() == solution.orbit.has_value() &&
             ComputeDistance(MakePoint(point), z, GetScales(z)) < distance;
    });
  };
  // The side branch of a pitchfork turns at the branch point, which is no fold.
  const auto is_spurious_fold = [&](const Solution& solution) {
    return (solution.kind == Kind::kFold || solution.kind == Kind::kCycleFold) &&
           is_near_branch_point(solution, 1e-3);
  };
  std::vector<SolutionIndex> points = diagram.points;
  std::erase_if(points, [&](SolutionIndex index) { return is_spurious_fold(diagram.at(index)); });
  diagram.points = std::move(points);
  for (Branch& branch : diagram.branches) {
    for (Solution& solution : branch.solutions) {
      if (is_spurious_fold(solution)) solution.kind = Kind::kBranchPoint;
    }
    for (const int end : {0, 1}) {
      if (branch.termination_reasons[end] == TerminationReason::kStalled &&
          is_near_branch_point(branch.GetEndpoint(end), 2e-2)) {
        branch.termination_reasons[end] = TerminationReason::kJoinsBranch;
      }
    }
  }
}

}  // namespace onset::continuation
