// The loss of a neural ODE along a batch of trajectory segments, and its exact gradient.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/array.h"
#include "workers/numerics/neural/batched_network.h"

namespace onset::neural {

enum class Integrator { kEuler, kMidpoint, kRk4 };

// The network's inputs are the state and then the parameters; its outputs are the state's rate.
struct Segments {
  Segments(const Network& network, int frame_count, int batch_size);

  // (batch, input).
  Array<float> initial_states;
  // (1 + frame, batch, state): the observations at the initial and each later frame.
  Array<float> targets;
  // (frame, batch): the time since the frame before, and the frame's weight in the loss. Both are
  // zero past the end of a short segment.
  Array<float> steps, weights;
};

struct RolloutOptions {
  Integrator integrator = Integrator::kMidpoint;
  // Steps between frames.
  int substep_count = 1;
  // With e the state's error and |e| = sqrt(e.e + 1e-4), a frame's loss is
  // |e| + derivative_weight * |de/dt|.
  double derivative_weight = 0;
};

// The batch is split into shards of 16 segments, independently of the core count. A thread
// processes one shard at a time, so its tape stays small.
class Rollout {
 public:
  // For segments of up to `frame_count` frames.
  Rollout(const Network& network, const RolloutOptions& options, int frame_count);
  ~Rollout();

  // The maximum memory of the tapes, reached with a core for each shard.
  static int64_t CountBytes(const Network& network, const RolloutOptions& options, int frame_count,
                            int batch_size);

  // Returns the weighted sum of the frames' losses.
  double ComputeLossAndGradient(std::span<const float> weights, const Segments& segments,
                                std::span<float> gradient);

 private:
  class Tape;

  RolloutOptions options_;
  int frame_count_;
  PackedWeights weights_;
  std::vector<std::unique_ptr<Tape>> tapes_;
};

}  // namespace onset::neural
