// The workloads of peers/inference.py, on a pattern of 50x50 that is simulated first.
#include <benchmark/benchmark.h>

#include <cmath>

#include "workers/numerics/inverse/design/growth.h"
#include "workers/numerics/inverse/inference.h"
#include "workers/numerics/inverse/pinn/trainer.h"

namespace onset::inverse {
namespace {

constexpr int kSide = 50;

const ReactionSystem& GetBvamSystem() {
  static const ReactionSystem system = *ReactionSystem::Create(
      {{"u", "alpha*u*(1 - r1*v^2) + v*(1 - r2*u)", "D1*D2"},
       {"v", "beta*v + alpha*r1*u*v^2 + u*(r2*v - alpha)", "D2"}},
      {{"D1", 0.516}, {"D2", 2}, {"alpha", 0.899}, {"beta", -0.91}, {"r1", 3.5}, {"r2", 0}});
  return system;
}

// D1, alpha and beta are unknown.
Problem MakeMazeProblem(int side, double noise) {
  const Vector& truth = GetBvamSystem().defaults();
  const std::vector<Moments> levels(2, {.deviation = 0.05});
  Field field = **GrowPattern(GetBvamSystem(), truth, MakeNoisyField(levels, side, side, Random(1)),
                              {.duration = 5000});
  Random random(2);
  for (double& value : field.values) value += 0.1 * noise * random.DrawNormal();
  const SteadyEquations equations(GetBvamSystem(), {0, 2, 3}, 1);
  const Pattern pattern = {field, equations.InsertUnknowns(truth, Vector(3, NAN))};
  return MakeProblem(equations, {&pattern, 1});
}

void RunGaussNewton(benchmark::State& state, int side, double noise) {
  const Problem problem = MakeMazeProblem(side, noise);
  for ([[maybe_unused]] auto iteration : state) {
    state.counters["D1"] = InferParameters(problem, {}, Random(1))->best.unknowns[0];
  }
}

// The loss at 25 pixels and its gradient's norm, with formulas for the weights and the data, by
// which the peer checks that it trains the same thing.
void ReportLoss(const Problem& problem, benchmark::State& state) {
  const Architecture architecture = MakeArchitecture(PinnOptions::MakePaperOptions(), 2);
  const Weights weights(architecture.weight_count());
  const Weights gradient(architecture.weight_count());
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    const neural::Block matrix = architecture.GetLayer(layer, weights.values().data());
    for (int i = 0; i <= architecture.CountInputs(layer); ++i) {
      for (int j = 0; j < architecture.CountOutputs(layer); ++j)
        matrix[i][j] = 0.2 * std::sin(layer + i * i + (i + 1) * j);
    }
  }
  Field targets({2, kSide, kSide});
  std::ranges::fill(targets.values, 0.1);
  std::vector<Collocation> points;
  for (int pixel = 0; pixel < kSide * kSide; pixel += 101) points.push_back({pixel, 0.04, 0.04, 0});
  FieldNetwork network(architecture);
  network.SetWeights(weights.values().data());
  const TileNetwork raw = {.offsets = {0, 0}, .scales = {1, 1}};
  LossGradient sum = {.gradient = Vector(3)};
  PinnLoss(problem.equations, problem.tiles[0], raw, /*is_relative=*/false)
      .AddPoints(points, targets, Vector{0.5, 0.9, -0.9}, 10, network, gradient.values().data(),
                 sum);
  state.counters["loss"] = sum.losses.ComputeTotal(10);
  state.counters["gradient"] =
      ComputeNorm(Vector(gradient.values().begin(), gradient.values().end()));
}

void TrainPaperPinn(benchmark::State& state) {
  const Problem problem = MakeMazeProblem(kSide, 0);
  PinnOptions options = PinnOptions::MakePaperOptions();
  options.epochs = 100;
  for ([[maybe_unused]] auto iteration : state) {
    PinnState training = *InitializePinn(problem, options, Random(1), IgnoreProgress);
    benchmark::DoNotOptimize(
        TrainPinn(problem, options, Random(1), IgnoreProgress, absl::OkStatus, training));
  }
  ReportLoss(problem, state);
}

BENCHMARK_CAPTURE(RunGaussNewton, clean_50, kSide, 0)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(RunGaussNewton, noisy_50, kSide, 0.05)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(RunGaussNewton, noisy_256, 256, 0.05)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(RunGaussNewton, noisy_512, 512, 0.05)->Unit(benchmark::kSecond);
BENCHMARK(TrainPaperPinn)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace onset::inverse
