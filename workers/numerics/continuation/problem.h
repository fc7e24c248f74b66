// A vector field with one or two varied parameters. A point is z = (state, varied parameters).
#pragma once

#include <functional>
#include <vector>

#include "workers/numerics/continuation/curve.h"
#include "workers/numerics/continuation/dispersion.h"
#include "workers/numerics/model/vector_field.h"

namespace onset::continuation {

struct Axis {
  double width() const { return high - low; }

  int parameter = 0;
  double low = 0;
  double high = 0;
};

struct ContinuationProblem {
  int size() const { return field->state_size(); }

  // These read the varied parameters from the end of `z`.
  Vector GetParameters(const Vector& z) const;
  Vector GetAxisScales(const Vector& z) const;
  std::vector<Limit> GetAxisLimits(const Vector& z) const;

  Vector MakePoint(const Solution& solution) const;
  Solution MakeSolution(const Vector& z) const;
  double GetStateScale(int variable, double value) const;
  Vector GetScales(const Vector& z) const;
  std::vector<Limit> GetLimits(const Vector& z) const;
  bool ContainsPoint(const Vector& z) const;
  // The least scaled distance from `state` to its bounds, at most 1; negative outside them.
  double ComputeMargin(std::span<const double> state) const;

  // Returns df/dz, of shape (state, z).
  Matrix Linearize(const Vector& z, Vector& rate) const;
  Matrix ComputeJacobian(const Vector& z) const;
  // Requires `diffusion`.
  Dispersion MakeDispersion(const Vector& z) const;
  // The largest modulus in the scaled df/dz at `z`, or 1 if that is 0.
  double ComputeRateScale(const Vector& z) const;

  // Adds `branch` to `diagram`, and those of its bifurcation points that are new.
  void AddBranch(Branch branch, Diagram& diagram) const;

  // Corrects artefacts at branch points: a fold on the side branch of a pitchfork becomes
  // kBranchPoint, and a stall where several branches meet becomes kJoinsBranch.
  void ResolveBranchPoints(Diagram& diagram) const;

  const VectorField* field = nullptr;
  // The values of all parameters; those of the varied ones are ignored.
  Vector parameters;
  std::vector<Axis> axes;
  // (variable): the centre and magnitude of its values, and the bounds at which a branch ends.
  Vector centre;
  Vector magnitudes;
  Vector lower_bounds;
  Vector upper_bounds;
  // Returns each variable's diffusion coefficient. Null without diffusion.
  std::function<Vector(const Vector& parameters)> diffusion;
  Progress progress = IgnoreProgress;
};

}  // namespace onset::continuation
