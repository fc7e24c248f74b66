// The base of equilibrium branches and two-parameter loci: z is a point of a ContinuationProblem,
// the linear systems are dense, and a trace runs in both directions from a regular point.
#pragma once

#include <optional>
#include <vector>

#include "workers/numerics/continuation/curve.h"
#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

class SteadyCurve : public Curve {
 public:
  explicit SteadyCurve(const ContinuationProblem& problem) : problem_(problem) {}

  // The branch through `seed`, which must lie on the curve. Returns nullopt if `seed` is singular,
  // out of range, or on a branch that this object has already followed.
  std::optional<Branch> FollowBranch(const Vector& seed);

  Vector GetScales(const Vector& z) const final { return problem_.GetScales(z); }
  double tolerance() const final { return 1e-11; }
  bool SolveNewtonStep(const Vector& z, const Vector& border, NewtonStep& step) final;
  std::vector<Limit> GetLimits(const Vector& z) const override;
  bool AcceptStep(const CurvePoint& from, const std::vector<Zero>& zeros, CurvePoint& to) final;
  bool IsClosingStep(const CurvePoint& from, const CurvePoint& to) const final;

 protected:
  // Returns dF/dz. The first rows of F are the field's; any others are already of order one.
  virtual Matrix EvaluateEquations(const Vector& z, Vector& residual) const = 0;
  virtual Solution MakeSolution(const CurvePoint& point) const = 0;
  // The bifurcation points among `zeros`, or nullopt if the step jumped to another branch.
  virtual std::optional<std::vector<Solution>> ClassifyZeros(const CurvePoint& from,
                                                             const std::vector<Zero>& zeros,
                                                             const CurvePoint& to) const = 0;
  // Called after each step, and before each half of a branch with the seed, which has no tests.
  virtual void SetReference(CurvePoint& /*point*/) {}

  const ContinuationProblem& problem() const { return problem_; }
  double rate_scale() const { return rate_scale_; }
  // For the matrix of the last SolveNewtonStep: an estimate of its least singular value, with the
  // sign of its determinant.
  double ComputeRegularity() const;
  // Zero at a Turing point, and NaN without diffusion.
  double EvaluateTuringTest(const Vector& z) const;

 private:
  bool IsVisited(const Vector& z) const;
  std::optional<CurvePoint> CorrectSeed(CurvePoint seed, const Vector& direction);
  TerminationReason FollowHalfBranch(const CurvePoint& initial);

  const ContinuationProblem& problem_;
  double rate_scale_ = 1;
  // The arclength since the parameters last changed.
  double stationary_length_ = 0;
  Lu factors_;
  // The steps of every half branch so far, and the solutions of the latest.
  std::vector<std::vector<CurvePoint>> paths_;
  std::vector<Solution> solutions_;
};

}  // namespace onset::continuation
