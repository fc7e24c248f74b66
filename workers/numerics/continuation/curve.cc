#include "workers/numerics/continuation/curve.h"

#include <algorithm>
#include <limits>

#include "workers/numerics/solvers/scalar.h"

namespace onset::continuation {
namespace {

constexpr double kInitialStep = 0.01;
constexpr double kMaxStep = 0.15;
constexpr double kMinStep = 1e-9;
// Below this, a step that still turns sharply is taken to cross a corner of the field.
constexpr double kCornerStep = 1e-6;
// How closely two zeros of one test may lie and both be found.
constexpr double kResolution = 1e-4;
// The target rotation of the tangent in one step, in radians. A step with twice as much is
// rejected.
constexpr double kTargetAngle = 0.15;
constexpr int kMaxStepCount = 5000;
// This many steps must cover at least the length of the first.
constexpr int kStallStepCount = 150;

double ComputeScaledDot(const Vector& a, const Vector& b, const Vector& scales) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i] / (scales[i] * scales[i]);
  return sum;
}

void NormalizeDirection(Vector& direction, const Vector& scales) {
  const double length = ComputeLength(direction, scales);
  for (double& entry : direction) entry /= length;
}

// The cubic Hermite interpolant at `fraction` of the step.
Vector InterpolateHermite(const CurvePoint& from, const CurvePoint& to, double fraction,
                          const Vector& scales) {
  const double chord = ComputeDistance(from.z, to.z, scales);
  const double rest = 1 - fraction;
  Vector z = from.z;
  const double blend = fraction * fraction * (3 - 2 * fraction);
  for (size_t i = 0; i < z.size(); ++i) z[i] += blend * (to.z[i] - from.z[i]);
  AddScaled(chord * fraction * rest * rest / ComputeLength(from.tangent, scales), from.tangent, z);
  AddScaled(-chord * fraction * fraction * rest / ComputeLength(to.tangent, scales), to.tangent, z);
  return z;
}

std::optional<CurvePoint> RunNewton(Curve& curve, Vector z, const Vector& direction,
                                    const Vector& scales, double tolerance) {
  Vector border = direction;
  for (size_t i = 0; i < z.size(); ++i) border[i] /= scales[i] * scales[i];
  NewtonStep step;
  double previous = 1;
  constexpr int kMaxIterations = 10;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    if (!curve.SolveNewtonStep(z, border, step)) break;
    const double length = ComputeLength(step.update, scales);
    const bool at_rounding_level = length < 1e-8 && length > previous / 2;
    if (!(length < previous) && !at_rounding_level) break;
    AddScaled(1, step.update, z);
    // Convergence is quadratic, so the update leaves little error, but the tests come from before
    // it. They will do unless one is so near zero that its sign is in doubt.
    const bool converged = length < tolerance || at_rounding_level;
    const double remaining_error =
        iteration == 0 ? length : length * std::pow(length / previous, 2);
    if (converged || (length < 1000 * tolerance && remaining_error < tolerance)) {
      CurvePoint point{z, step.tangent};
      NormalizeDirection(point.tangent, scales);
      curve.EvaluateTests(point);
      const auto is_sign_uncertain = [&](double test) { return std::abs(test) < 30 * length; };
      if (converged || std::ranges::none_of(point.tests, is_sign_uncertain)) return point;
    }
    previous = length;
  }
  return std::nullopt;
}

class Tracer {
 public:
  Tracer(Curve& curve, CurvePoint initial) : curve_(curve), current_(std::move(initial)) {}

  TerminationReason Run(const Progress& progress) {
    double arclength = 0;
    for (int step_count = 0; step_count < kMaxStepCount; ++step_count) {
      if (!progress(0)) return TerminationReason::kStalled;
      scales_ = curve_.GetScales(current_.z);
      NormalizeDirection(current_.tangent, scales_);
      for (bool first = true; !TryStep(); first = false) {
        if (first) ReprojectPoint();
        step_ /= 2;
        if (step_ < kMinStep) return ClassifyStall();
      }
      if (reason_) return *reason_;
      arclength += step_;
      if (step_count % kStallStepCount == kStallStepCount - 1 &&
          std::exchange(arclength, 0) < kInitialStep) {
        return TerminationReason::kStalled;
      }
    }
    return TerminationReason::kStepLimit;
  }

 private:
  // A point that has been moved to another mesh lies a little off the curve, which short steps
  // would take for a sharp turn.
  void ReprojectPoint() {
    if (current_.tests.empty()) return;
    const std::optional<CurvePoint> projected =
        RunNewton(curve_, current_.z, current_.tangent, scales_, curve_.tolerance());
    if (!projected) return;
    current_.z = projected->z;
    current_.tangent = projected->tangent;
  }

  bool TryStep() {
    Vector guess = current_.z;
    AddScaled(step_, current_.tangent, guess);
    std::optional<CurvePoint> next =
        RunNewton(curve_, guess, current_.tangent, scales_, curve_.tolerance());
    if (!next) return false;
    // A large correction with a small turn is a jump to a parallel branch.
    const double angle = std::max(ComputeDistance(current_.tangent, next->tangent, scales_),
                                  2 * ComputeDistance(guess, next->z, scales_) / step_);
    if (angle > 2 * kTargetAngle && step_ > kCornerStep) return false;

    std::optional<TerminationReason> reason = CutAtLimit(*next);
    if (reason && next->z == current_.z) {
      reason_ = reason;
      return true;
    }
    if (!reason && curve_.IsClosingStep(current_, *next)) reason = TerminationReason::kClosed;
    const double next_step = ChooseNextStep(*next, angle);
    if (!curve_.AcceptStep(current_, FindZeros(*next), *next)) return false;
    current_ = *std::move(next);
    step_ = next_step;
    reason_ = reason;
    return true;
  }

  // A test that is heading for zero shortens the step to land just past it. Otherwise one step
  // could hold two zeros, and show no change of sign.
  double ChooseNextStep(const CurvePoint& next, double angle) const {
    double step = std::min(kMaxStep, step_ * std::clamp(kTargetAngle / angle, 0.5, 2.0));
    for (size_t i = 0; i < current_.tests.size(); ++i) {
      const double steps_to_zero = next.tests[i] / (current_.tests[i] - next.tests[i]);
      if (steps_to_zero > 0 && std::abs(next.tests[i]) > GetNoiseLevel()) {
        step = std::min(step, std::max(1.3 * steps_to_zero * step_, kResolution));
      }
    }
    return step;
  }

  // Moves `next` back to the first limit that the step crosses, if any.
  std::optional<TerminationReason> CutAtLimit(CurvePoint& next) {
    std::optional<TerminationReason> reason;
    std::vector<Limit> limits = curve_.GetLimits(next.z);
    for (size_t i = 0; i < limits.size(); ++i) {
      if (!(limits[i].margin < 0)) continue;
      reason = limits[i].reason;
      const auto margin = [&](const CurvePoint& point) {
        return curve_.GetLimits(point.z)[i].margin;
      };
      if (!(margin(current_) > 1e-12)) {
        next = current_;
        break;
      }
      next = LocateZero(next, margin).point;
      limits = curve_.GetLimits(next.z);
    }
    return reason;
  }

  std::vector<Zero> FindZeros(const CurvePoint& next) {
    std::vector<Zero> zeros;
    for (size_t i = 0; i < current_.tests.size(); ++i) {
      const double before = current_.tests[i];
      const double after = next.tests[i];
      if ((before < 0) == (after < 0) || !(std::abs(before - after) > GetNoiseLevel())) continue;
      // The two eigenvalues of a complex pair give the same test.
      if (i > 0 && before == current_.tests[i - 1] && after == next.tests[i - 1]) continue;
      zeros.push_back(LocateZero(next, [i](const CurvePoint& point) { return point.tests[i]; }));
      zeros.back().test = static_cast<int>(i);
    }
    std::ranges::sort(zeros, {}, [&](const Zero& zero) {
      return ComputeDistance(current_.z, zero.point.z, scales_);
    });
    return zeros;
  }

  // The point of the step at which `function` changes sign.
  Zero LocateZero(const CurvePoint& next,
                  const std::function<double(const CurvePoint&)>& function) {
    const double before = function(current_);
    const double after = function(next);
    const double change = std::abs(after - before);
    Zero zero{.point = std::abs(before) < std::abs(after) ? current_ : next};
    bool regular = true;
    const auto evaluate = [&](double fraction) {
      Vector guess = InterpolateHermite(current_, next, fraction, scales_);
      std::optional<CurvePoint> point =
          RunNewton(curve_, guess, current_.tangent, scales_, curve_.tolerance() / 100);
      const double value = point ? function(*point) : std::numeric_limits<double>::quiet_NaN();
      regular = std::isfinite(value);
      if (!regular) {
        zero.point.z = std::move(guess);
        return 0.0;
      }
      zero.point = *std::move(point);
      return std::abs(value) < 1e-2 * curve_.tolerance() * change ? 0 : value;
    };
    FindZero(evaluate, 0, 1, before, after);
    // Newton's method fails right at a branch point, and the last value then comes from beside it.
    const double allowed = (regular ? 1e-4 : 2e-2) * change;
    zero.is_exact = std::abs(function(zero.point)) <= std::max(allowed, GetNoiseLevel());
    return zero;
  }

  // A field that is undefined past a limit stops the steps just short of it.
  TerminationReason ClassifyStall() const {
    for (const Limit& limit : curve_.GetLimits(current_.z)) {
      if (limit.margin < 1e-5) return limit.reason;
    }
    return TerminationReason::kStalled;
  }

  // A test that changes by less than this may be zero all along.
  double GetNoiseLevel() const { return curve_.tolerance(); }

  Curve& curve_;
  CurvePoint current_;
  Vector scales_;
  double step_ = kInitialStep;
  std::optional<TerminationReason> reason_;
};

}  // namespace

double ComputeLength(const Vector& a, const Vector& scales) {
  return std::sqrt(ComputeScaledDot(a, a, scales));
}

double ComputeDistance(const Vector& a, const Vector& b, const Vector& scales) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow((a[i] - b[i]) / scales[i], 2);
  return std::sqrt(sum);
}

bool IsPointOnArc(const CurvePoint& from, const CurvePoint& to, const Vector& z,
                  const Vector& scales) {
  const double chord = ComputeDistance(from.z, to.z, scales);
  if (!(ComputeDistance(from.z, z, scales) <= 1.1 * chord + 1e-7)) return false;
  const auto objective = [&](double fraction) {
    return -std::pow(ComputeDistance(InterpolateHermite(from, to, fraction, scales), z, scales), 2);
  };
  return std::sqrt(-FindMaximum(objective, 0, 1).value) < 4e-3 * chord + 1e-7;
}

std::optional<CurvePoint> CorrectPoint(Curve& curve, Vector guess, const Vector& direction) {
  const Vector scales = curve.GetScales(guess);
  return RunNewton(curve, std::move(guess), direction, scales, curve.tolerance());
}

TerminationReason TraceCurve(Curve& curve, CurvePoint initial, const Progress& progress) {
  return Tracer(curve, std::move(initial)).Run(progress);
}

}  // namespace onset::continuation
