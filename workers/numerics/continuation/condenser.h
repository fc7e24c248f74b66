// Eliminates the inner nodes of each interval from Newton's equations for a periodic orbit.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "workers/numerics/continuation/mesh.h"
#include "workers/numerics/continuation/problem.h"
#include "workers/numerics/linalg/block_elimination.h"

namespace onset::continuation {

class Condenser {
 public:
  explicit Condenser(const ContinuationProblem& problem);

  // `responses` becomes (interval, node 1 to 4, variable) by (variables + 3): the change of each
  // node in terms of its interval's inputs (change of its first node, of log period, of the
  // parameter, 1). All are scaled. Returns the integral of the divergence over one period.
  double CondenseIntervals(const Mesh& mesh, const Vector& scales, double parameter_scale,
                           const Vector& z, Matrix& responses);

 private:
  // One value per interval of a SIMD batch.
  using Lanes = Eigen::Array<double, kLaneCount, 1>;

  // Loads `lane_count_` intervals from `first`, and evaluates the field at their stages.
  void LoadIntervals(const Mesh& mesh, const Vector& z, int first, const Vector& parameters);
  Lanes CombineNodes(const NodeWeights& weights, int variable) const;
  // `entry` < `n_` indexes the rate; larger values index the Jacobian.
  Lanes GetEntry(int entry, int stage) const;
  // Returns the loaded intervals' contribution to the integral of the divergence.
  double FillBlocks(const Vector& scales, double parameter_scale);

  const ContinuationProblem& problem_;
  int n_;
  int width_;
  int lane_count_ = 0;
  // The duration of each interval; 0 in unused lanes.
  Lanes durations_;
  // (variable, node).
  std::vector<Lanes> nodes_;
  // (variable or entry, stage, interval), padded by one vector.
  Vector states_, entries_;
  // (variable, stage) by the coefficients of (variable, later node) and then of the inputs. This
  // order keeps the band of a banded Jacobian.
  std::vector<Lanes> blocks_;
};

}  // namespace onset::continuation
