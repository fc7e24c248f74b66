// Euler runs of the workloads in peers/simulation.py. Each reports the mean square of its last
// frame.
#include <benchmark/benchmark.h>

#include <cmath>
#include <thread>

#include "tests/unit/simulation/forbid_code.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset::simulation {
namespace {

using Variables = std::vector<ReactionSystem::Variable>;

const Variables kGrayScott = {{"u", "F*(1 - u) - u*v^2", "0.25"},
                              {"v", "u*v^2 - (F + k)*v", "0.125"}};
const Variables kSaturating = {{"u", "F*(1 - u) - u*v^2/(1 + 0.1*v^2)", "0.25"},
                               {"v", "u*v^2/(1 + 0.1*v^2) - (F + k)*v", "0.125"}};
const Variables kArrhenius = {{"u", "F*(1 - u) - u*v^2*exp(-0.1*v)", "0.25"},
                              {"v", "u*v^2*exp(-0.1*v) - (F + k)*v", "0.125"}};
const Variables kThreeSpecies = {{"u", "F*(1 - u) - u*v^2", "0.25"},
                                 {"v", "u*v^2 - (F + k)*v - 0.01*v*w", "0.125"},
                                 {"w", "k*v - F*w", "0.2"}};

// u = 1, but for squares of side 8, every 24 pixels, in which u = 0.5 and the others are 0.25.
Array<float> MakeInitialState(int64_t species_count, int64_t height, int64_t width) {
  Array<float> initial_state({species_count, height, width});
  for (int64_t s = 0; s < species_count; ++s) {
    for (int64_t cell = 0; cell < height * width; ++cell) {
      const bool inside = cell / width % 24 < 8 && cell % width % 24 < 8;
      initial_state.GetRow(s)[cell] = s == 0 ? (inside ? 0.5F : 1) : (inside ? 0.25F : 0);
    }
  }
  return initial_state;
}

void RunEuler(benchmark::State& state, const Variables& variables, int64_t height, int64_t width,
              double step_count) {
  const ReactionSystem system = *ReactionSystem::Create(variables, {{"F", 0.05}, {"k", 0.061}});
  const Array<float> initial_state = MakeInitialState(system.state_size(), height, width);
  const Options options = {
      .spacing = 1.5, .duration = step_count, .method = Method::kEuler, .step = 1};
  Summary summary;
  for ([[maybe_unused]] auto iteration : state) {
    summary = *SimulateSystem(system, system.defaults(), initial_state, options);
  }
  double sum = 0;
  for (const double value : summary.last_frame.values) sum += value * value;
  state.counters["mean_square"] = sum / static_cast<double>(summary.last_frame.values.size());
}

// The 64x64 runs of RunEuler, in a thread that cannot generate machine code.
void InterpretEuler(benchmark::State& state, const Variables& variables) {
  std::thread([&] {
    if (!ForbidGeneratedCode()) return state.SkipWithError("seccomp filters are unavailable");
    RunEuler(state, variables, 64, 64, 4500);
  }).join();
}

BENCHMARK_CAPTURE(RunEuler, gray_scott_64x64, kGrayScott, 64, 64, 4500);
BENCHMARK_CAPTURE(RunEuler, gray_scott_50x50, kGrayScott, 50, 50, 4500);
BENCHMARK_CAPTURE(RunEuler, gray_scott_100x37, kGrayScott, 100, 37, 4500);
BENCHMARK_CAPTURE(RunEuler, gray_scott_1024x1024, kGrayScott, 1024, 1024, 200);
BENCHMARK_CAPTURE(RunEuler, saturating_64x64, kSaturating, 64, 64, 4500);
BENCHMARK_CAPTURE(RunEuler, arrhenius_64x64, kArrhenius, 64, 64, 4500);
BENCHMARK_CAPTURE(RunEuler, three_species_64x64, kThreeSpecies, 64, 64, 4500);
BENCHMARK_CAPTURE(InterpretEuler, gray_scott, kGrayScott);
BENCHMARK_CAPTURE(InterpretEuler, saturating, kSaturating);
BENCHMARK_CAPTURE(InterpretEuler, arrhenius, kArrhenius);
BENCHMARK_CAPTURE(InterpretEuler, three_species, kThreeSpecies);

}  // namespace
}  // namespace onset::simulation
