// Closed orbits as piecewise quartics in time, which runs from 0 to 1 over one period.
#pragma once

#include <array>
#include <span>

#include "workers/numerics/linalg/matrix.h"

namespace onset::continuation {

// Each interval has this many evenly spaced nodes, and ends at the next interval's first node.
inline constexpr int kDegree = 4;
inline constexpr int kMaxIntervals = 600;

// The weights of an interval's nodes in the value, and in the derivative, at `fraction` of its
// length.
using NodeWeights = std::array<double, kDegree + 1>;
NodeWeights ComputeValueWeights(double fraction);
NodeWeights ComputeDerivativeWeights(double fraction);

// A Gauss-Legendre collocation point of an interval.
struct GaussStage {
  double weight;
  NodeWeights value;
  NodeWeights derivative;
};
const std::array<GaussStage, kDegree>& GetGaussStages();

// An orbit on a mesh is an array (node, variable). TransferOrbit copies any trailing entries; the
// other methods ignore them.
class Mesh {
 public:
  // `edges` ascend from 0 to 1.
  Mesh(Vector edges, int variable_count)
      : edges_(std::move(edges)), variable_count_(variable_count) {}
  static Mesh CreateCoarsest(int variable_count);

  const Vector& edges() const { return edges_; }
  int interval_count() const { return static_cast<int>(edges_.size()) - 1; }
  int node_count() const { return kDegree * interval_count(); }
  int variable_count() const { return variable_count_; }
  double GetWidth(int interval) const { return edges_[interval + 1] - edges_[interval]; }
  double GetTime(int node) const;
  // The quadrature weight of `node` in an integral over the period.
  double GetWeight(int node) const;
  // The index of the first value of `node` in an orbit. Node indices are periodic.
  int GetOffset(int node) const {
    return (node < node_count() ? node : node - node_count()) * variable_count_;
  }

  double CombineNodes(std::span<const double> orbit, int interval, const NodeWeights& weights,
                      int variable) const {
    const int first = kDegree * interval;
    double sum = weights[kDegree] * orbit[GetOffset(first + kDegree) + variable];
    for (int k = 0; k < kDegree; ++k)
      sum += weights[k] * orbit[(first + k) * variable_count_ + variable];
    return sum;
  }
  // `time` is taken modulo 1.
  double InterpolateValue(std::span<const double> orbit, double time, int variable) const;
  Vector ComputeMean(std::span<const double> orbit) const;
  // Each variable's maximum if `sign` is 1, or its minimum if `sign` is -1.
  Vector FindExtremes(std::span<const double> orbit, double sign) const;

  // For each interval, the fractional number of intervals that gives an interpolation error of
  // about `accuracy` times the orbit's size. `scales` is (variable).
  Vector ComputeDemand(std::span<const double> orbit, const Vector& scales, double accuracy) const;
  // A mesh that equidistributes `demand`, with at most kMaxIntervals.
  Mesh MakeAdaptedMesh(const Vector& demand) const;
  // Two copies of this mesh, for an orbit of twice the period.
  Mesh MakeDoubledMesh() const;
  Vector TransferOrbit(std::span<const double> orbit, const Mesh& target) const;

 private:
  // Each interval's |d^5x/dt^5|^(1/5), with x in units of the orbit's size.
  Vector ComputeRoughness(std::span<const double> orbit, const Vector& scales) const;

  Vector edges_;
  int variable_count_;
};

}  // namespace onset::continuation
