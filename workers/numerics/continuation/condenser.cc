#include "workers/numerics/continuation/condenser.h"

#include <algorithm>

namespace onset::continuation {

Condenser::Condenser(const ContinuationProblem& problem)
    : problem_(problem),
      n_(problem.size()),
      width_(n_ + problem.field->parameter_count()),
      nodes_(size_t{1} * n_ * (kDegree + 1), Lanes::Zero()),
      states_((size_t{1} * n_ * kDegree + 1) * kLaneCount),
      entries_((size_t{1} * n_ * (1 + width_) * kDegree + 1) * kLaneCount),
      blocks_(size_t{1} * kDegree * n_ * ((kDegree + 1) * n_ + 3)) {}

Condenser::Lanes Condenser::CombineNodes(const NodeWeights& weights, int variable) const {
  const Lanes* const x = &nodes_[variable * (kDegree + 1)];
  return weights[4] * x[4] + weights[0] * x[0] + weights[1] * x[1] + weights[2] * x[2] +
         weights[3] * x[3];
}

Condenser::Lanes Condenser::GetEntry(int entry, int stage) const {
  return Lanes::Map(&entries_[(entry * kDegree + stage) * lane_count_]);
}

void Condenser::LoadIntervals(const Mesh& mesh, const Vector& z, int first,
                              const Vector& parameters) {
  lane_count_ = std::min(kLaneCount, mesh.interval_count() - first);
  durations_.setZero();
  for (int lane = 0; lane < lane_count_; ++lane) {
    durations_[lane] = mesh.GetWidth(first + lane);
    for (int k = 0; k <= kDegree; ++k) {
      const double* const node = &z[mesh.GetOffset(kDegree * (first + lane) + k)];
      for (int i = 0; i < n_; ++i) nodes_[i * (kDegree + 1) + k][lane] = node[i];
    }
  }
  durations_ *= std::exp(z[z.size() - 2]);
  for (int i = 0, index = 0; i < n_; ++i) {
    for (const GaussStage& stage : GetGaussStages()) {
      Lanes::Map(&states_[lane_count_ * index++]) = CombineNodes(stage.value, i);
    }
  }
  problem_.field->LinearizeBatch(kDegree * lane_count_, states_, parameters, entries_);
}

// At each stage, h T f(x) - dx/ds = 0, with h the interval's width, T the period and s in [0, 1].
double Condenser::FillBlocks(const Vector& scales, double parameter_scale) {
  Lanes divergence = Lanes::Zero();
  Lanes* later = blocks_.data();
  for (int i = 0; i < n_; ++i) {
    const Lanes factor = durations_ * (1 / scales[i]);
    const int jacobian_row = n_ + i * width_;
    for (int s = 0; s < kDegree; ++s, later += (kDegree + 1) * n_ + 3) {
      const GaussStage stage = GetGaussStages()[s];
      Lanes* const inputs = later + kDegree * n_;
      for (int m = 0; m < n_; ++m) {
        const Lanes scaled = factor * GetEntry(jacobian_row + m, s) * scales[m];
        inputs[m] = stage.value[0] * scaled;
        for (int k = 0; k < kDegree; ++k) later[kDegree * m + k] = -stage.value[k + 1] * scaled;
      }
      inputs[i] -= stage.derivative[0];
      for (int k = 0; k < kDegree; ++k) later[kDegree * i + k] += stage.derivative[k + 1];
      inputs[n_] = factor * GetEntry(i, s);
      inputs[n_ + 1] =
          factor * GetEntry(jacobian_row + n_ + problem_.axes[0].parameter, s) * parameter_scale;
      inputs[n_ + 2] = inputs[n_] - CombineNodes(stage.derivative, i) * (1 / scales[i]);
      divergence += stage.weight * durations_ * GetEntry(jacobian_row + i, s);
    }
  }
  return divergence.head(lane_count_).sum();
}

double Condenser::CondenseIntervals(const Mesh& mesh, const Vector& scales, double parameter_scale,
                                    const Vector& z, Matrix& responses) {
  const Vector parameters = problem_.GetParameters(z);
  const int size = kDegree * n_;
  const int inputs = n_ + 3;
  responses.row_count = mesh.interval_count() * size;
  responses.column_count = inputs;
  responses.values.resize(size_t{1} * responses.row_count * inputs);
  double divergence = 0;
  for (int first = 0; first < mesh.interval_count(); first += kLaneCount) {
    LoadIntervals(mesh, z, first, parameters);
    divergence += FillBlocks(scales, parameter_scale);
    SolveAugmented(size, size + inputs, blocks_[0].data());
    for (int row = 0; row < size; ++row) {
      const Lanes* const solved = &blocks_[row * (size + inputs) + size];
      double* response = &responses(first * size + row % kDegree * n_ + row / kDegree, 0);
      for (int lane = 0; lane < lane_count_; ++lane, response += size * inputs) {
        for (int k = 0; k < inputs; ++k) response[k] = solved[k][lane];
      }
    }
  }
  return divergence;
}

}  // namespace onset::continuation
