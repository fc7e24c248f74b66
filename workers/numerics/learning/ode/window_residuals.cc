#include "workers/numerics/learning/ode/window_residuals.h"

#include <algorithm>
#include <cmath>

#include "hwy/base.h"
#include "workers/numerics/execution/parallel.h"

namespace onset::learning {
namespace {

// Sums J'J a few rows of J at a time, while they are in cache.
class GramSum {
 public:
  explicit GramSum(int size) : rows_(kDepth, size), partial_(size, size), total_(size, size) {}

  // The caller fills in the row before asking for another.
  std::span<float> AppendRow() {
    if (depth_ == kDepth) AddRows();
    return {rows_.GetBlock(depth_++).data, static_cast<size_t>(total_.row_count)};
  }

  Matrix TakeLowerTriangle() && {
    AddRows();
    if (block_count_ > 0) FlushPartialSum();
    return std::move(total_);
  }

 private:
  static constexpr int kDepth = 128;
  // Rounding grows with the length of a sum in single precision.
  static constexpr int kBlocksPerSum = 16;
  static constexpr int kPanel = 64;

  void AddRows() {
    ParallelFor(hwy::DivCeil(total_.row_count, kPanel), [&](int64_t panel) {
      const int column = static_cast<int>(panel) * kPanel;
      neural::MultiplyBlocks({.rows = total_.row_count - column,
                              .columns = std::min(kPanel, total_.row_count - column),
                              .depth = depth_,
                              .a = rows_.GetBlock(0, column),
                              .b = rows_.GetBlock(0, column),
                              .c = partial_.GetBlock(column, column),
                              .is_transposed = true,
                              .accumulate = block_count_ > 0});
    });
    depth_ = 0;
    if (++block_count_ == kBlocksPerSum) FlushPartialSum();
  }

  void FlushPartialSum() {
    for (int i = 0; i < total_.row_count; ++i) {
      const float* partial = partial_.GetBlock(i).data;
      const std::span<double> total = total_.GetRow(i);
      for (int j = 0; j <= i; ++j) total[j] += partial[j];
    }
    block_count_ = 0;
  }

  neural::PaddedMatrix rows_, partial_;
  Matrix total_;
  int depth_ = 0;
  int block_count_ = 0;
};

constexpr int kRowsPerBlock = 72;

}  // namespace

WindowResiduals::WindowResiduals(const neural::Network& network, const Windows& windows)
    : windows_(windows),
      weight_count_(network.CountWeights()),
      block_size_(kRowsPerBlock / windows.node_count()),
      weights_(network),
      network_(weights_, kRowsPerBlock, kRowsPerBlock) {}

int WindowResiduals::RunForward(int first) {
  const int count = std::min(block_size_, windows_.count() - first);
  const int64_t inputs = windows_.inputs.shape[2];
  const float* next = windows_.inputs.GetRow(first).data();
  const neural::Block tape = network_.GetInputs(0);
  for (int row = 0; row < count * windows_.node_count(); ++row, next += inputs) {
    std::copy_n(next, inputs, tape[row]);
  }
  network_.RunForward(0, count * windows_.node_count());
  return count;
}

template <typename Factor>
void WindowResiduals::RunBackward(int first, int count, Factor factor) {
  const int node_count = windows_.node_count();
  const neural::Block gradient = network_.GetOutputGradient(0);
  for (int w = first; w < first + count; ++w) {
    const float* quadrature = windows_.quadrature.GetRow(w).data();
    for (int i = 0; i < windows_.state_count(); ++i) {
      const auto multiplier = static_cast<float>(kOutputGain * windows_.weights[w] *
                                                 windows_.state_weights[i] * factor(w, i));
      for (int node = 0; node < node_count; ++node)
        gradient[(w - first) * node_count + node][i] = multiplier * quadrature[node];
    }
  }
  network_.RunBackward(0, 0, count * node_count);
}

Matrix WindowResiduals::Evaluate(std::span<const float> weights) {
  weights_.Set(weights);
  const int node_count = windows_.node_count();
  Matrix residuals(windows_.count(), windows_.state_count());
  for (int w = 0; w < windows_.count(); ++w) {
    if (w % block_size_ == 0) RunForward(w);
    const float* quadrature = windows_.quadrature.GetRow(w).data();
    const neural::Block outputs = network_.GetOutputs(w % block_size_ * node_count);
    for (int i = 0; i < windows_.state_count(); ++i) {
      float mean = 0;
      for (int node = 0; node < node_count; ++node) mean += quadrature[node] * outputs[node][i];
      residuals(w, i) = windows_.weights[w] * windows_.state_weights[i] *
                        (kOutputGain * mean - windows_.derivatives(w, i));
    }
  }
  return residuals;
}

Vector WindowResiduals::ApplyTranspose(std::span<const float> weights, const Vector& robust_weights,
                                       const Matrix& y) {
  weights_.Set(weights);
  for (int first = 0; first < windows_.count(); first += block_size_) {
    const int count = RunForward(first);
    RunBackward(first, count, [&](int w, int i) { return robust_weights[w] * y(w, i); });
    network_.AddWeightGradient(0, 0, count * windows_.node_count());
  }
  std::vector<float> gradient(weight_count_);
  network_.TakeWeightGradient(gradient);
  return {gradient.begin(), gradient.end()};
}

Matrix WindowResiduals::ComputeCurvature(std::span<const float> weights,
                                         const Vector& robust_weights) {
  weights_.Set(weights);
  GramSum sum(weight_count_);
  for (int first = 0; first < windows_.count(); first += block_size_) {
    const int count = RunForward(first);
    for (int state = 0; state < windows_.state_count(); ++state) {
      RunBackward(first, count,
                  [&](int w, int i) { return i == state ? std::sqrt(robust_weights[w]) : 0; });
      for (int w = 0; w < count; ++w) {
        const int row = w * windows_.node_count();
        network_.AddWeightGradient(row, row, windows_.node_count());
        network_.TakeWeightGradient(sum.AppendRow());
      }
    }
  }
  return std::move(sum).TakeLowerTriangle();
}

}  // namespace onset::learning
