#include "workers/numerics/simulation/simulator.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/unit/simulation/systems.h"
#include "tests/unit/support.h"
#include "workers/numerics/simulation/initial_state.h"
#include "workers/numerics/simulation/ising.h"

namespace onset::simulation {
namespace {

using std::numbers::pi;
using testing::DoubleNear;
using testing::ElementsAre;

// The right-hand side, cell by cell, in double precision.
std::vector<double> ComputeReferenceRates(const ReactionSystem& system,
                                          const std::vector<double>& field, const Shape& shape,
                                          const Options& options) {
  const auto wrap = [&](int64_t i, int64_t size) {
    return options.boundary == Boundary::kPeriodic ? (i + size) % size
                                                   : std::clamp<int64_t>(i, 0, size - 1);
  };
  const auto at = [&](int64_t s, int64_t y, int64_t x) {
    return (s * shape[1] + wrap(y, shape[1])) * shape[2] + wrap(x, shape[2]);
  };
  std::vector<double> rates(field.size());
  std::vector<double> state(shape[0]);
  std::vector<double> reaction(shape[0]);
  std::vector<double> parameters = system.defaults();
  const std::vector<double> diffusion = system.ComputeDiffusion(parameters);
  for (int64_t cell = 0; cell < shape[1] * shape[2]; ++cell) {
    const auto [y, x] = std::div(cell, shape[2]);
    for (int s = 0; s < shape[0]; ++s) state[s] = field[at(s, y, x)];
    for (const auto& [index, values] : options.parameter_fields) parameters[index] = values[cell];
    system.Evaluate(state, parameters, reaction);
    for (int s = 0; s < shape[0]; ++s) {
      const double sum = field[at(s, y - 1, x)] + field[at(s, y + 1, x)] + field[at(s, y, x - 1)] +
                         field[at(s, y, x + 1)] - 4 * state[s];
      rates[at(s, y, x)] = reaction[s] + diffusion[s] * sum / std::pow(options.spacing, 2);
    }
  }
  return rates;
}

// By the methods' Butcher tables.
std::vector<double> RunReference(const ReactionSystem& system, const Array<float>& initial_state,
                                 const Options& options) {
  using Stages = std::vector<std::pair<double, double>>;  // the node, and the weight
  const Stages table[] = {
      {{0, 1}}, {{0, 0}, {0.5, 1}}, {{0, 1 / 6.}, {0.5, 1 / 3.}, {0.5, 1 / 3.}, {1, 1 / 6.}}};
  std::vector<double> field(initial_state.values.begin(), initial_state.values.end());
  for (int64_t step = 0; step < std::llround(options.duration / options.step); ++step) {
    const std::vector<double> before = field;
    std::vector<double> derivative(field.size());
    for (const auto& [node, weight] : table[static_cast<int>(options.method)]) {
      std::vector<double> point = before;
      for (size_t i = 0; i < field.size(); ++i) point[i] += node * options.step * derivative[i];
      derivative = ComputeReferenceRates(system, point, initial_state.shape, options);
      for (size_t i = 0; i < field.size(); ++i) field[i] += weight * options.step * derivative[i];
    }
  }
  return field;
}

void ExpectMatchesReference(const Variables& variables, const Array<float>& initial_state,
                            const Options& options) {
  const std::vector<double> expected = RunReference(MakeSystem(variables), initial_state, options);
  ForEachSimdTarget([&] {
    const Summary summary = RunSimulation(variables, initial_state, options);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(summary.last_frame.values[i], expected[i], 2e-6 * (1 + std::abs(expected[i])))
          << variables[0].rate << " at " << i;
    }
    const int64_t cell_count = initial_state.row_size();
    EXPECT_NEAR(summary.means.GetRow(1)[0],
                std::accumulate(expected.begin(), expected.begin() + cell_count, 0.0) / cell_count,
                1e-5);
  });
}

TEST(SimulateSystem, MatchesTheReferenceOnEveryMethodBoundaryAndShape) {
  const Shape grids[] = {{1, 1},  {1, 19}, {5, 1},    {7, 14},  {3, 16}, {70, 37},
                         {4, 15}, {50, 5}, {2, 1100}, {18, 18}, {33, 1}};
  int trial = 0;
  for (const Variables& variables : kReactions) {
    for (const Method method : {Method::kEuler, Method::kMidpoint, Method::kRk4}) {
      for (const Boundary boundary : {Boundary::kPeriodic, Boundary::kReflect}) {
        const Shape& grid = grids[++trial % std::size(grids)];
        ExpectMatchesReference(variables,
                               DrawField({std::ssize(variables), grid[0], grid[1]}, Random(trial)),
                               {.spacing = 1.5,
                                .boundary = boundary,
                                .duration = 0.2,
                                .method = method,
                                .step = 0.05});
      }
    }
  }
}

TEST(SimulateSystem, RandomFormulasWithAParameterFieldMatchTheReference) {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Variables variables = {{"u", DrawFormula(random, 4), "1"}, {"v", DrawFormula(random, 3)}};
    ExpectMatchesReference(variables, DrawField({2, 3, 11}, random),
                           {.parameter_fields = {{0, DrawField({33}, random.Fork(1)).values}},
                            .duration = 0.1,
                            .method = Method::kEuler,
                            .step = 0.1});
  }
}

TEST(SimulateSystem, ShiftedPolynomialsAvoidCancellation) {
  const Summary summary = RunSimulation({{"u", "-(u - 300)^3"}, {"v", "0"}},
                                        Array<float>({2, 1, 1}, {301, 0}), {.duration = 4});
  EXPECT_NEAR(summary.last_frame.values[0], 300 + 1 / 3.0, 1e-3);
}

TEST(SimulateSystem, FunctionsOutsideTheirDomainsAreNotHidden) {
  const auto run = [](const std::string& rate, float value) {
    return RunSimulation({{"u", rate}}, Array<float>({1, 1, 1}, {value}),
                         {.method = Method::kEuler, .step = 1});
  };
  ForEachSimdTarget([&] {
    for (const char* rate : {"exp(-1e4*u)", "log(u)", "log(u + 1)", "u^a", "exp(sqrt(u))",
                             "tanh(log(u))", "sin(log(u))", "min(log(u), 1)", "max(1, log(u))"}) {
      EXPECT_EQ(run(rate, -1).termination_reason, TerminationReason::kDiverged) << rate;
    }
    EXPECT_EQ(run("u^a + exp(u - 1e4) + exp(log(u))", 0).last_frame.values[0], 0);
    EXPECT_NEAR(run("u^(u + 5)", -2).last_frame.values[0], -10, 1e-5);
    EXPECT_EQ(run("if(u > 0, log(u), 4) + (u <= -1) + floor(u/2)", -1).last_frame.values[0], 3);
  });
}

TEST(SimulateSystem, AdaptiveStepsDoNotBiasGrowthRatesAtAnyAmplitudeOrTimeScale) {
  // A neutral oscillation about 1, recorded only after ten periods.
  for (const Method method : {Method::kEuler, Method::kMidpoint, Method::kRk4}) {
    for (const auto& [amplitude, frequency] : {std::pair{1e4, 1e-3}, {1.0, 1e3}, {0.1, 1.0}}) {
      if (method == Method::kEuler && amplitude < 1) continue;
      const std::string w = std::to_string(frequency);
      const Summary summary =
          RunSimulation({{"u", "-" + w + "*(v - 1)"}, {"v", w + "*(u - 1)"}},
                        Array<float>({2, 1, 1}, {static_cast<float>(1 + amplitude), 1}),
                        {.duration = 20 * pi / frequency, .method = method});
      const double u = (summary.last_frame.values[0] - 1) / amplitude;
      const double v = (summary.last_frame.values[1] - 1) / amplitude;
      EXPECT_LT(std::hypot(u - 1, v) / (20 * pi), method == Method::kEuler ? 1e-3 : 2e-4);
    }
  }
}

TEST(SimulateSystem, AdaptiveStepsFollowSpeciesThatStartAtZero) {
  const Summary summary = RunSimulation({{"u", "1"}, {"v", "u"}, {"w", "v"}, {"z", "w"}},
                                        Array<float>({4, 1, 1}), {.duration = 2});
  EXPECT_NEAR(summary.last_frame.values[3], 16 / 24.0, 1e-5);
  EXPECT_LT(summary.step_count, 300);
}

TEST(SimulateSystem, ACosineDecaysAtTheStencilsRateWithZeroFlux) {
  Array<float> initial_state({1, 3, 20});
  for (int i = 0; i < 60; ++i) initial_state.values[i] = std::cos(3 * pi * (i % 20 + 0.5) / 20);
  const Summary summary =
      RunSimulation({{"u", "0", "a"}}, initial_state,
                    {.spacing = 0.5, .boundary = Boundary::kReflect, .duration = 2});
  const double decay = std::exp(-2 * 0.7 * (2 - 2 * std::cos(3 * pi / 20)) / 0.25);
  for (int i = 0; i < 60; ++i)
    EXPECT_NEAR(summary.last_frame.values[i], decay * initial_state.values[i], 2e-5);
}

TEST(SimulateSystem, TheStableStepSeparatesDecayFromDivergence) {
  const ReactionSystem system = MakeSystem({{"u", "-3*u", "a"}});
  for (const Method method : {Method::kEuler, Method::kMidpoint, Method::kRk4}) {
    for (const double fraction : {0.98, 1.02}) {
      Options options = {.spacing = 0.8, .method = method};
      options.step =
          fraction * ComputeStableStep(system, system.defaults(), std::vector{0.0}, 8, 8, options);
      options.duration = 4000 * options.step;
      EXPECT_EQ(RunSimulation({{"u", "-3*u", "a"}}, DrawField({1, 8, 8}, Random(1)), options)
                    .termination_reason,
                fraction < 1 ? TerminationReason::kFinished : TerminationReason::kDiverged);
    }
  }
}

TEST(SimulateSystem, DivergenceKeepsItsTimeAndLastFiniteFrame) {
  const Summary summary = RunSimulation({{"u", "u^2"}}, Array<float>({1, 1, 1}, {0.4F}),
                                        {.duration = 5, .frame_count = 6});
  EXPECT_EQ(summary.termination_reason, TerminationReason::kDiverged);
  EXPECT_NEAR(summary.time, 2.5, 1e-3);
  EXPECT_EQ(summary.frame_count, 3);
  EXPECT_NEAR(summary.last_frame.values[0], 2, 1e-3);
}

TEST(SimulateSystem, ChatterStallsRatherThanHangs) {
  const Summary summary =
      RunSimulation({{"u", "-sign(u - 0.1)"}}, Array<float>({1, 1, 1}, {1}), {.duration = 1e4});
  EXPECT_EQ(summary.termination_reason, TerminationReason::kStalled);
}

TEST(SimulateSystem, SteadyStatesAreDistinguishedFromSlowGrowthAndOscillation) {
  const auto get_reason = [](const Variables& variables) {
    Array<float> initial_state = DrawField({std::ssize(variables), 8, 8}, Random(3));
    for (float& value : initial_state.values) value *= 1e-3F;
    return RunSimulation(variables, initial_state,
                         {.duration = 200, .frame_count = 101, .steady_tolerance = 0.01})
        .termination_reason;
  };
  EXPECT_EQ(get_reason({{"u", "u - u^3", "1"}}), TerminationReason::kSteady);
  EXPECT_EQ(get_reason({{"u", "-u", "1"}}), TerminationReason::kSteady);
  EXPECT_EQ(get_reason({{"u", "0.001*u", "1"}}), TerminationReason::kFinished);
  EXPECT_EQ(get_reason({{"u", "-v", "1"}, {"v", "u", "1"}}), TerminationReason::kFinished);
}

TEST(SimulateSystem, ErrorsGiveTheValueAndTheRule) {
  const ReactionSystem system = MakeSystem(kReactions[0]);
  const auto get_error = [&](const Shape& shape, const Options& options) {
    return std::string(
        SimulateSystem(system, system.defaults(), Array<float>(shape), options).status().message());
  };
  EXPECT_EQ(get_error({2, 4, 4}, {.duration = -1}), "duration is -1; expected > 0");
  EXPECT_EQ(get_error({2, 4, 4}, {.frame_count = 1}), "frame_count is 1; expected >= 2");
  EXPECT_EQ(get_error({3, 4}, {}),
            "initial_state has shape (3, 4); expected (2, height > 0, width > 0)");
}

TEST(SimulateSystem, StopsWhenCancelled) {
  const ReactionSystem system = MakeSystem(kReactions[0]);
  const auto summary = SimulateSystem(system, system.defaults(), DrawField({2, 8, 8}, Random(1)),
                                      {.duration = 1e7, .progress = [](double) { return false; }});
  EXPECT_TRUE(absl::IsCancelled(summary.status()));
}

TEST(FindUniformState, PrefersAPositiveStateWhateverTheUnits) {
  const auto state = [](const Variables& variables) {
    return FindUniformState(MakeSystem(variables), std::vector{0.7});
  };
  EXPECT_THAT(state(kReactions[1]), ElementsAre(DoubleNear(0.7, 1e-9), DoubleNear(2 / 0.7, 1e-9)));
  EXPECT_THAT(state({{"u", "1e-9*u*(500 - u)"}}), ElementsAre(DoubleNear(500, 1e-6)));
  EXPECT_THAT(state({{"u", "-u - u^3"}}), ElementsAre(0));
}

// The energy per spin and the magnetisation, after settling, at J = 1.
std::pair<double, double> ComputeIsingAverages(double temperature) {
  constexpr int kSide = 48;
  constexpr int kBurnIn = 200;
  constexpr int kSweeps = 3000;
  double energy = 0;
  double magnetisation = 0;
  const auto visit = [&](int64_t frame, std::span<const float> spins) {
    for (int i = 0; frame > kBurnIn && i < kSide * kSide; ++i) {
      const int right = i - i % kSide + (i + 1) % kSide;
      energy -= spins[i] * (spins[right] + spins[(i + kSide) % (kSide * kSide)]);
      magnetisation += spins[i];
    }
    return absl::OkStatus();
  };
  GetOrThrow(SimulateIsing(temperature, 1, Array<float>({1, kSide, kSide}),
                           {.duration = kBurnIn + kSweeps, .frame_count = kBurnIn + kSweeps + 1},
                           Random(5), visit));
  return {energy / (kSweeps * kSide * kSide), magnetisation / (kSweeps * kSide * kSide)};
}

TEST(Ising, MatchesOnsagerAwayFromTheCriticalPoint) {
  for (const double temperature : {1.5, 2.0, 3.0, 4.0}) {
    const double k = 2 / temperature;
    const double elliptic = std::comp_ellint_1(2 * std::sinh(k) / std::pow(std::cosh(k), 2));
    const double energy =
        -(1 + 2 / pi * (2 * std::pow(std::tanh(k), 2) - 1) * elliptic) / std::tanh(k);
    const double order = std::pow(std::max(0.0, 1 - std::pow(std::sinh(k), -4)), 0.125);
    const auto [simulated_energy, magnetisation] = ComputeIsingAverages(temperature);
    EXPECT_NEAR(simulated_energy, energy, 0.008) << temperature;
    EXPECT_NEAR(magnetisation, order, order > 0 ? 0.005 : 0.02) << temperature;
  }
}

}  // namespace
}  // namespace onset::simulation
