#include "workers/numerics/continuation/steady_curve.h"

#include <algorithm>

namespace onset::continuation {
namespace {

// Entries of order one that no symmetry of a system makes orthogonal to a given vector.
Vector MakeGenericVector(size_t size) {
  Vector entries(size);
  for (size_t i = 0; i < size; ++i) entries[i] = 1.5 + std::sin(1.0 + i * i);
  return entries;
}

}  // namespace

bool SteadyCurve::SolveNewtonStep(const Vector& z, const Vector& border, NewtonStep& step) {
  Matrix matrix = EvaluateEquations(z, step.update);
  const Vector scales = GetScales(z);
  const int last = matrix.row_count++;
  matrix.values.insert(matrix.values.end(), border.begin(), border.end());
  step.update.push_back(0);
  // Pivots are chosen in scaled units, so that they do not depend on the user's.
  for (int i = 0; i <= last; ++i) {
    const double unit = i < problem_.size() ? scales[i] * rate_scale_ : 1;
    for (int j = 0; j <= last; ++j) matrix(i, j) *= scales[j] / unit;
    step.update[i] /= -unit;
  }
  factors_ = Lu(std::move(matrix));
  step.tangent.assign(z.size(), 0);
  step.tangent[last] = 1;
  for (Vector* solution : {&step.update, &step.tangent}) {
    factors_.Solve(*solution);
    for (int j = 0; j <= last; ++j) (*solution)[j] *= scales[j];
  }
  return std::isfinite(ComputeNorm(step.update) + ComputeNorm(step.tangent));
}

double SteadyCurve::ComputeRegularity() const {
  Vector probe = MakeGenericVector(problem_.size() + problem_.axes.size());
  const double length = ComputeNorm(probe);
  factors_.Solve(probe);
  return factors_.GetDeterminantSign() * length / ComputeNorm(probe);
}

double SteadyCurve::EvaluateTuringTest(const Vector& z) const {
  if (!problem_.diffusion) return kAbsent;
  const std::optional<Mode> peak = problem_.MakeDispersion(z).FindPeak();
  // Counting a missing peak as stable catches one that appears and passes zero within a step.
  return peak ? peak->growth / rate_scale_ : -1;
}

// Along an asymptote the parameter soon changes by less than its rounding, and would seem to fold.
std::vector<Limit> SteadyCurve::GetLimits(const Vector& z) const {
  std::vector<Limit> limits = problem_.GetLimits(z);
  limits.push_back({0.05 - stationary_length_, TerminationReason::kOutOfBounds});
  return limits;
}

bool SteadyCurve::AcceptStep(const CurvePoint& from, const std::vector<Zero>& zeros,
                             CurvePoint& to) {
  const std::optional<std::vector<Solution>> points = ClassifyZeros(from, zeros, to);
  if (!points) return false;
  solutions_.insert(solutions_.end(), points->begin(), points->end());
  solutions_.push_back(MakeSolution(to));
  paths_.back().push_back(to);
  const Vector scales = GetScales(from.z);
  const double step = ComputeDistance(from.z, to.z, scales);
  double drift = 0;
  for (size_t k = problem_.size(); k < scales.size(); ++k)
    drift += std::abs(to.z[k] - from.z[k]) / scales[k];
  stationary_length_ = drift < 1e-7 * step ? stationary_length_ + step : 0;
  SetReference(to);
  return true;
}

bool SteadyCurve::IsClosingStep(const CurvePoint& from, const CurvePoint& to) const {
  const std::vector<CurvePoint>& path = paths_.back();
  constexpr size_t kMinStepCount = 8;
  return path.size() > kMinStepCount && IsPointOnArc(from, to, path[0].z, GetScales(path[0].z));
}

bool SteadyCurve::IsVisited(const Vector& z) const {
  const Vector scales = GetScales(z);
  return std::ranges::any_of(paths_, [&](const std::vector<CurvePoint>& path) {
    const auto through = [&](const CurvePoint& from, const CurvePoint& to) {
      return IsPointOnArc(from, to, z, scales);
    };
    return std::ranges::adjacent_find(path, through) != path.end();
  });
}

std::optional<CurvePoint> SteadyCurve::CorrectSeed(CurvePoint seed, const Vector& direction) {
  SetReference(seed);
  return CorrectPoint(*this, seed.z, direction);
}

TerminationReason SteadyCurve::FollowHalfBranch(const CurvePoint& initial) {
  paths_.push_back({initial});
  solutions_.clear();
  stationary_length_ = 0;
  return TraceCurve(*this, initial, problem_.progress);
}

std::optional<Branch> SteadyCurve::FollowBranch(const Vector& seed) {
  if (!problem_.ContainsPoint(seed) || IsVisited(seed)) return std::nullopt;
  rate_scale_ = problem_.ComputeRateScale(seed);
  Vector direction = MakeGenericVector(seed.size());
  std::ranges::transform(direction, GetScales(seed), direction.begin(), std::multiplies<>());
  std::optional<CurvePoint> initial = CorrectSeed({.z = seed}, direction);
  if (!initial) return std::nullopt;

  // The half that sets out towards lower values comes first, and is reversed.
  Branch branch;
  for (const int half : {0, 1}) {
    direction = initial->tangent;
    if (half == 1 || direction.back() > 0) {
      for (double& entry : direction) entry = -entry;
    }
    initial = CorrectSeed({.z = seed, .tangent = direction}, direction);
    if (!initial) return std::nullopt;
    if (half == 0) branch.solutions = {MakeSolution(*initial)};
    branch.termination_reasons[half] = FollowHalfBranch(*initial);
    branch.solutions.insert(branch.solutions.end(), solutions_.begin(), solutions_.end());
    if (branch.termination_reasons[half] == TerminationReason::kClosed) {
      branch.termination_reasons.fill(TerminationReason::kClosed);
      branch.solutions.back() = branch.solutions.front();
      break;
    }
    if (half == 0) std::ranges::reverse(branch.solutions);
  }
  return branch;
}

}  // namespace onset::continuation
