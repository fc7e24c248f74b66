// Newton's method for a periodic orbit, by Gauss-Legendre collocation of order eight.
//
// The unknowns are z = (the orbit's nodes, log period, the varied parameter). Eliminating each
// interval's inner nodes leaves a linear map from edge to edge. The cyclic system of those maps is
// solved by Householder reflections, at a cost linear in the interval count and with no loss of
// accuracy for unstable orbits.
#pragma once

#include <vector>

#include "workers/numerics/continuation/condenser.h"
#include "workers/numerics/continuation/mesh.h"
#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

class Collocation {
 public:
  explicit Collocation(const ContinuationProblem& problem)
      : problem_(problem), condenser_(problem) {}

  // As Curve::SolveNewtonStep, with the phase condition `phase` . z = 0. `scales` is (variable).
  bool SolveNewtonStep(const Mesh& mesh, const Vector& scales, const Vector& z, const Vector& phase,
                       const Vector& border, NewtonStep& step);

  // The logarithms of the nontrivial Floquet multipliers at the last SolveNewtonStep, by descending
  // modulus.
  ComplexVector ComputeFloquetExponents(const Vector& z) const;
  // The nodes of the perturbation whose multiplier is nearest -1, over one period.
  Vector ComputeFlipMode() const;

  // The row whose product with an orbit is its integral against the velocity of `reference`.
  static Vector ComputePhaseRow(const Mesh& mesh, const Vector& scales, const Vector& reference);

 private:
  void AddBorder(const Mesh& mesh, int interval, const Vector& row, std::span<double> target) const;
  // Computes the updates of the `nodes` of `interval` from its scaled `inputs`.
  void ExpandNodes(int interval, std::span<const double> inputs, std::span<double> nodes) const;
  // Maps each row of `before`, a scaled perturbation, across `interval`.
  void PropagateRows(int interval, const Matrix& before, Matrix& after) const;
  std::span<const double> GetResponse(int interval, int node, int variable) const {
    return responses_.GetRow((kDegree * interval + node - 1) * scales_.size() + variable);
  }

  const ContinuationProblem& problem_;
  Condenser condenser_;
  Vector scales_;
  double parameter_scale_ = 1;
  int interval_count_ = 0;
  // The output of Condenser::CondenseIntervals.
  Matrix responses_;
  double divergence_ = 0;
};

}  // namespace onset::continuation
