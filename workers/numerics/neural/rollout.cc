#include "workers/numerics/neural/rollout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "hwy/base.h"
#include "workers/numerics/execution/parallel.h"

namespace onset::neural {
namespace {

constexpr int kShardSize = 16;
// The weights' gradient is summed over this many stages at a time.
constexpr int kStagesPerSum = 4;

// Stage s is evaluated at y + offset_s h k_(s-1), and the step ends at y + h sum(weight_s k_s).
struct Stage {
  float offset, weight;
};

std::span<const Stage> GetStages(Integrator integrator) {
  static constexpr Stage kEuler[] = {{0, 1}};
  static constexpr Stage kMidpoint[] = {{0, 0}, {0.5F, 1}};
  static constexpr Stage kRk4[] = {{0, 1.F / 6}, {0.5F, 1.F / 3}, {0.5F, 1.F / 3}, {1, 1.F / 6}};
  if (integrator == Integrator::kEuler) return kEuler;
  if (integrator == Integrator::kMidpoint) return kMidpoint;
  return kRk4;
}

int64_t CountTapeRows(const RolloutOptions& options, int64_t frame_count, int batch_size) {
  return (frame_count * options.substep_count * std::ssize(GetStages(options.integrator)) + 1) *
         batch_size;
}

// sqrt(|x|² + 1e-4), which is differentiable at zero.
template <typename Entry>
float ComputeSoftNorm(int size, Entry entry) {
  float sum = 1e-4F;
  for (int i = 0; i < size; ++i) sum += entry(i) * entry(i);
  return std::sqrt(sum);
}

}  // namespace

Segments::Segments(const Network& network, int frame_count, int batch_size)
    : initial_states({batch_size, network.input_count()}),
      targets({1 + frame_count, batch_size, network.output_count()}),
      steps({frame_count, batch_size}),
      weights({frame_count, batch_size}) {}

// Runs one shard forward and back.
class Rollout::Tape {
 public:
  Tape(const PackedWeights& weights, const RolloutOptions& options, int frame_count)
      : options_(options),
        input_count_(weights.network.input_count()),
        state_count_(weights.network.output_count()),
        network_(weights, CountTapeRows(options, frame_count, kShardSize),
                 kStagesPerSum * kShardSize),
        adjoint_(kShardSize, state_count_),
        earlier_adjoint_(kShardSize, state_count_),
        carried_adjoint_(kShardSize, state_count_),
        zeros_(kShardSize, state_count_),
        ones_(kShardSize, 1),
        gradient_(weights.network.CountWeights()) {}

  // For the segments from `first` on.
  void Run(const Segments& segments, int first);
  double loss() const { return loss_; }
  std::span<const float> gradient() const { return gradient_; }

 private:
  // The first tape row of a step's stage. The inputs of stage 0 are the state before the step.
  int64_t GetTapeRow(int64_t step, int stage = 0) const {
    return (step * std::ssize(GetStages(options_.integrator)) + stage) * row_count_;
  }
  int GetSlot(int64_t row) const { return static_cast<int>(row) % (kStagesPerSum * row_count_); }
  // The shard's part of a frame's steps or weights.
  std::span<const float> GetShard(const Array<float>& values, int frame) const {
    return values.GetRow(frame).subspan(first_, row_count_);
  }
  void StepForward(int64_t step, std::span<const float> intervals);
  void StepBackward(int64_t step, std::span<const float> intervals);
  double AddFrameLoss(const Segments& segments, int frame);

  RolloutOptions options_;
  int input_count_, state_count_;
  BatchedNetwork network_;
  // (segment, state): the gradient of the loss with respect to the state after a step and before
  // it, and the derivative term's contribution to the previous frame.
  PaddedMatrix adjoint_, earlier_adjoint_, carried_adjoint_, zeros_;
  std::vector<float> ones_, gradient_;
  double loss_ = 0;
  // The shard's segments, and the tape rows from which on the weights' gradient has been summed.
  int first_ = 0;
  int row_count_ = 0;
  int64_t summed_ = 0;
};

// The parameters stay constant in the inputs, since their rates are the zeros after the outputs.
void Rollout::Tape::StepForward(int64_t step, std::span<const float> intervals) {
  const std::span<const Stage> stages = GetStages(options_.integrator);
  const float fraction = 1.F / options_.substep_count;
  const Block before = network_.GetInputs(GetTapeRow(step));
  const Block after = network_.GetInputs(GetTapeRow(step + 1));
  for (int s = 0; s < std::ssize(stages); ++s) {
    const int64_t row = GetTapeRow(step, s);
    if (s > 0) {
      AddSteps(input_count_, before, fraction * stages[s].offset, intervals,
               network_.GetOutputs(row - row_count_), network_.GetInputs(row));
    }
    network_.RunForward(row, row_count_);
    AddSteps(input_count_, s == 0 ? before : after, fraction * stages[s].weight, intervals,
             network_.GetOutputs(row), after);
  }
}

void Rollout::Tape::StepBackward(int64_t step, std::span<const float> intervals) {
  const std::span<const Stage> stages = GetStages(options_.integrator);
  const float fraction = 1.F / options_.substep_count;
  const Block after = adjoint_.GetBlock(0);
  const Block before = earlier_adjoint_.GetBlock(0);
  const int last = static_cast<int>(stages.size()) - 1;
  for (int s = last; s >= 0; --s) {
    const int64_t row = GetTapeRow(step, s);
    const Block rate = network_.GetOutputGradient(GetSlot(row));
    AddSteps(state_count_, zeros_.GetBlock(0), fraction * stages[s].weight, intervals, after, rate);
    if (s < last) {
      AddSteps(state_count_, rate, fraction * stages[s + 1].offset, intervals,
               network_.GetInputGradient(GetSlot(row + row_count_)), rate);
    }
    network_.RunBackward(row, GetSlot(row), row_count_);
    AddSteps(state_count_, s == last ? after : before, 1, std::span(ones_).first(row_count_),
             network_.GetInputGradient(GetSlot(row)), before);
    if (GetSlot(row) != 0) continue;
    network_.AddWeightGradient(row, 0, static_cast<int>(std::exchange(summed_, row) - row));
  }
  std::swap(adjoint_, earlier_adjoint_);
}

// `frame` counts from 1. Adds the loss's derivative to `adjoint_`.
double Rollout::Tape::AddFrameLoss(const Segments& segments, int frame) {
  const Block states = network_.GetInputs(GetTapeRow(int64_t{frame} * options_.substep_count));
  const Block earlier_states =
      network_.GetInputs(GetTapeRow(int64_t{frame - 1} * options_.substep_count));
  const float* target = segments.targets.GetRow(frame).data() + first_ * state_count_;
  const float* earlier_target = segments.targets.GetRow(frame - 1).data() + first_ * state_count_;
  const std::span<const float> weights = GetShard(segments.weights, frame - 1);
  const std::span<const float> steps = GetShard(segments.steps, frame - 1);
  double loss = 0;
  for (int row = 0; row < row_count_;
       ++row, target += state_count_, earlier_target += state_count_) {
    float* adjoint = adjoint_.GetBlock(row).data;
    const auto error = [&](int i) { return states[row][i] - target[i]; };
    const float norm = ComputeSoftNorm(state_count_, error);
    const float factor = weights[row] / norm;
    loss += weights[row] * norm;
    for (int i = 0; i < state_count_; ++i) adjoint[i] += factor * error(i);
    if (options_.derivative_weight == 0 || steps[row] == 0) continue;

    const auto drift = [&](int i) {
      return (error(i) - earlier_states[row][i] + earlier_target[i]) / steps[row];
    };
    const float drift_norm = ComputeSoftNorm(state_count_, drift);
    const auto weight = static_cast<float>(options_.derivative_weight * weights[row]);
    loss += weight * drift_norm;
    float* carried = carried_adjoint_.GetBlock(row).data;
    for (int i = 0; i < state_count_; ++i) {
      const float derivative = weight * drift(i) / (drift_norm * steps[row]);
      adjoint[i] += derivative - carried[i];
      carried[i] = derivative;
    }
  }
  return loss;
}

void Rollout::Tape::Run(const Segments& segments, int first) {
  first_ = first;
  row_count_ = std::min(kShardSize, static_cast<int>(segments.initial_states.row_count()) - first);
  for (int row = 0; row < row_count_; ++row) {
    std::ranges::copy(segments.initial_states.GetRow(first + row), network_.GetInputs(row).data);
    std::fill_n(adjoint_.GetBlock(row).data, PadWidth(state_count_), 0.F);
    std::fill_n(carried_adjoint_.GetBlock(row).data, state_count_, 0.F);
  }
  const int substeps = options_.substep_count;
  const int steps = static_cast<int>(segments.steps.row_count()) * substeps;
  for (int step = 0; step < steps; ++step)
    StepForward(step, GetShard(segments.steps, step / substeps));

  loss_ = 0;
  summed_ = GetTapeRow(steps);
  for (int step = steps - 1; step >= 0; --step) {
    if ((step + 1) % substeps == 0) loss_ += AddFrameLoss(segments, (step + 1) / substeps);
    StepBackward(step, GetShard(segments.steps, step / substeps));
  }
  network_.TakeWeightGradient(gradient_);
}

Rollout::Rollout(const Network& network, const RolloutOptions& options, int frame_count)
    : options_(options), frame_count_(frame_count), weights_(network) {}

Rollout::~Rollout() = default;

int64_t Rollout::CountBytes(const Network& network, const RolloutOptions& options, int frame_count,
                            int batch_size) {
  return CountTapeRows(options, frame_count, batch_size) *
         BatchedNetwork::CountTapeRowBytes(network);
}

double Rollout::ComputeLossAndGradient(std::span<const float> weights, const Segments& segments,
                                       std::span<float> gradient) {
  weights_.Set(weights);
  std::ranges::fill(gradient, 0.F);
  double loss = 0;
  const int shard_count =
      hwy::DivCeil(static_cast<int>(segments.initial_states.row_count()), kShardSize);
  for (int done = 0; done < shard_count;) {
    const int count = std::min(shard_count - done, GetCoreCount());
    while (std::ssize(tapes_) < count) {
      tapes_.push_back(std::make_unique<Tape>(weights_, options_, frame_count_));
    }
    ParallelFor(count, [&](int64_t i) {
      tapes_[i]->Run(segments, static_cast<int>(done + i) * kShardSize);
    });
    for (int i = 0; i < count; ++i, ++done) {
      loss += tapes_[i]->loss();
      AddValues(tapes_[i]->gradient(), gradient);
    }
  }
  return loss;
}

}  // namespace onset::neural
