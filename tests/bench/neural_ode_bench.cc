// The gradient of a neural ODE's loss over 1,024 runs of 100 Euler steps, in batches of 64.
// peers/neural_ode.py builds the same numbers, and compares the loss and the gradient's norm.
#include <benchmark/benchmark.h>

#include <cmath>
#include <numeric>

#include "workers/numerics/execution/denormals.h"
#include "workers/numerics/neural/rollout.h"

namespace onset::neural {
namespace {

constexpr int kRunCount = 1024;
constexpr int kBatchSize = 64;
constexpr int kStepCount = 100;

// Pseudo-random values that NumPy can reproduce. `count` continues between calls.
void FillPseudoRandom(std::vector<float>& values, double size, int64_t& count) {
  for (float& value : values) {
    value = static_cast<float>(size * std::sin(static_cast<double>(count * count % 100003)));
    ++count;
  }
}

void ComputeGradient(benchmark::State& state, Activation activation) {
  const ScopedDenormalFlush flush;
  const int width = static_cast<int>(state.range(0));
  const Network network(12, std::vector<int>(4, width), 10, activation);
  int64_t count = 0;
  std::vector<float> weights(network.CountWeights());
  FillPseudoRandom(weights, std::sqrt(3.0 / width), count);
  std::vector<Segments> batches(kRunCount / kBatchSize, Segments(network, kStepCount, kBatchSize));
  for (Segments& batch : batches) {
    FillPseudoRandom(batch.initial_states.values, 1, count);
    FillPseudoRandom(batch.targets.values, 1, count);
    std::ranges::fill(batch.steps.values, 0.01F);
    std::ranges::fill(batch.weights.values, 1.F / (kStepCount * kBatchSize));
  }

  Rollout rollout(network, {.integrator = Integrator::kEuler}, kStepCount);
  std::vector<float> gradient(weights.size());
  double loss = 0;
  while (state.KeepRunning()) {
    for (const Segments& batch : batches)
      loss = rollout.ComputeLossAndGradient(weights, batch, gradient);
  }
  state.counters["loss"] = loss;
  state.counters["norm"] =
      std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
}

BENCHMARK_CAPTURE(ComputeGradient, relu, Activation::kRelu)
    ->RangeMultiplier(2)
    ->Range(16, 256)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(ComputeGradient, tanh, Activation::kTanh)
    ->RangeMultiplier(2)
    ->Range(16, 256)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(ComputeGradient, smooth_relu, Activation::kSmoothRelu)
    ->Arg(64)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace onset::neural
