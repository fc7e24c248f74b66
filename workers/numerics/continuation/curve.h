// Pseudo-arclength continuation of a curve F(z) = 0, where z has one more entry than F. Branches of
// equilibria, branches of periodic orbits and two-parameter loci are all such curves.
//
// Lengths are in units of Curve::GetScales, so step sizes do not depend on the user's units.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "workers/numerics/continuation/diagram.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::continuation {

struct CurvePoint {
  Vector z;
  Vector tangent;
  // The values of the test functions. Empty at a singular initial point.
  Vector tests;
  // The eigenvalues or Floquet exponents from which `tests` were computed, if the curve has them.
  ComplexVector spectrum;
};

// A sign change of the test function with index `test`.
struct Zero {
  int test = 0;
  CurvePoint point;
  // False if the test function is discontinuous there.
  bool is_exact = false;
};

// The curve ends where `margin`, which is of order one, falls to zero.
struct Limit {
  double margin = 0;
  TerminationReason reason = TerminationReason::kRangeEdge;
};

// With A = dF/dz: A update = -F and border . update = 0; A tangent = 0 and border . tangent = 1.
struct NewtonStep {
  Vector update;
  Vector tangent;
};

class Curve {
 public:
  virtual ~Curve() = default;

  // The characteristic magnitude of each entry of `z`.
  virtual Vector GetScales(const Vector& z) const = 0;
  // Newton's method has converged when the scaled length of its update is less.
  virtual double tolerance() const = 0;
  // Returns false if F or `step` is not finite.
  virtual bool SolveNewtonStep(const Vector& z, const Vector& border, NewtonStep& step) = 0;
  // Sets the tests of `point`, which is that of the last SolveNewtonStep. They are of order one, or
  // NaN where undefined.
  virtual void EvaluateTests(CurvePoint& point) = 0;
  virtual std::vector<Limit> GetLimits(const Vector& z) const = 0;
  // Records the step, whose `zeros` are in order, or returns false to request a shorter one. May
  // re-express `to` on another mesh.
  virtual bool AcceptStep(const CurvePoint& from, const std::vector<Zero>& zeros,
                          CurvePoint& to) = 0;
  // Whether the step passes through the initial point of the trace.
  virtual bool IsClosingStep(const CurvePoint& /*from*/, const CurvePoint& /*to*/) const {
    return false;
  }
};

// The point of the curve on the plane through `guess` that is normal to `direction`. Its tangent
// has unit length and points along `direction`.
std::optional<CurvePoint> CorrectPoint(Curve& curve, Vector guess, const Vector& direction);

// Follows `curve` from `initial` along its tangent, and calls AcceptStep for each step.
TerminationReason TraceCurve(Curve& curve, CurvePoint initial, const Progress& progress);

// Whether the arc between the successive points `from` and `to` passes through `z`.
bool IsPointOnArc(const CurvePoint& from, const CurvePoint& to, const Vector& z,
                  const Vector& scales);

// |a - b|, and |a|, in units of `scales`.
double ComputeDistance(const Vector& a, const Vector& b, const Vector& scales);
double ComputeLength(const Vector& a, const Vector& scales);

}  // namespace onset::continuation
