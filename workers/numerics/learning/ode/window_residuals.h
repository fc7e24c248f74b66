// A network's residuals on windows, and their derivatives with respect to its weights.
#pragma once

#include <span>

#include "workers/numerics/learning/ode/windows.h"
#include "workers/numerics/neural/batched_network.h"

namespace onset::learning {

// The unit of the network's outputs, in typical rates, so that small weights suffice.
inline constexpr double kOutputGain = 3;

// J is the Jacobian of the residuals, which is never stored whole. W is the diagonal matrix of
// `robust_weights`, which has an entry for each window.
class WindowResiduals {
 public:
  // `windows` must outlive it.
  WindowResiduals(const neural::Network& network, const Windows& windows);

  // (window, state).
  Matrix Evaluate(std::span<const float> weights);
  // J' W y, for a y shaped like the residuals.
  Vector ApplyTranspose(std::span<const float> weights, const Vector& robust_weights,
                        const Matrix& y);
  // The lower triangle of J' W J.
  Matrix ComputeCurvature(std::span<const float> weights, const Vector& robust_weights);

 private:
  // Evaluates the block of windows from index `first`, and returns its size.
  int RunForward(int first);
  // Backpropagates factor(window, state) times each residual of that block.
  template <typename Factor>
  void RunBackward(int first, int count, Factor factor);

  const Windows& windows_;
  int weight_count_, block_size_;
  neural::PackedWeights weights_;
  neural::BatchedNetwork network_;
};

}  // namespace onset::learning
