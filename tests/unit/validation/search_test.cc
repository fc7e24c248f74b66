#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "base/random.h"
#include "tests/unit/support.h"
#include "workers/numerics/model/reaction_system.h"
#include "workers/numerics/validation/model_search.h"

namespace onset::validation {
namespace {

using Signal = std::function<double(double dose, double time)>;

// Two runs at each of the doses 0, 0.1, ..., 1, each with its own gain and offset.
Ensemble RecordRuns(const Signal& signal, Random random, double gain_deviation = 0.1) {
  constexpr int kFrameCount = 160;
  Ensemble ensemble{.scale = {1, 1}, .duration = 0.4 * kFrameCount, .frame_interval = 0.4};
  for (int i = 0; i < 22; ++i) {
    learning::Trajectory run{.parameters = {std::floor(i / 2.0) / 10},
                             .states = Array<float>({kFrameCount, 1})};
    const double gain = std::exp(gain_deviation * random.DrawNormal());
    const double offset = 0.02 * random.DrawNormal();
    for (int frame = 0; frame < kFrameCount; ++frame) {
      run.times.push_back(0.4 * frame);
      run.states.values[frame] = static_cast<float>(
          offset + gain * signal(run.parameters[0], 0.4 * frame) + 0.003 * random.DrawNormal());
    }
    ensemble.runs.push_back({run.parameters, {0, 0}, {{0, 0}, {0, 0}}, MeasureRun(run, 0, false)});
  }
  return ensemble;
}

// The solution of z' = (growth + 1.5i - |z|^2) z, whose Hopf point is at the dose 0.55.
double EvaluateOscillator(double dose, double time) {
  const double growth = 0.8 * (dose - 0.55);
  const double decay = std::exp(-2 * growth * time);
  return std::sqrt(growth / (1 - decay + decay * growth / 0.09)) * std::cos(1.5 * time);
}

std::vector<BifurcationEstimate> ListSupportedPositions(const Ensemble& ensemble) {
  std::vector<BifurcationEstimate> positions =
      GetOrThrow(SearchModel(ensemble, {.scale = {1}}, {{0, 0, 1}}, {0}, {.follow_cycles = false}))
          .estimates;
  std::erase_if(positions, std::not_fn(&BifurcationEstimate::IsSupported));
  return positions;
}

// With three identical members, whose Hopf point is at `position`.
std::vector<BifurcationEstimate> ListModelPositions(Ensemble ensemble, double position) {
  const auto system = GetOrThrow(ReactionSystem::Create(
      {{"x", "y"}, {"y", fmt::format("-2.25*x + (p - {} - x^2)*y", position)}}, {{"p"}}));
  ensemble.members = {&system, &system, &system};
  return ListSupportedPositions(ensemble);
}

TEST(SearchModel, BracketsAndNamesAnOnsetWithoutAModel) {
  for (int seed = 0; seed < 10; ++seed) {
    const auto positions = ListSupportedPositions(RecordRuns(EvaluateOscillator, Random(seed)));
    ASSERT_EQ(positions.size(), 1);
    EXPECT_EQ(positions[0].status, PointStatus::kObserved);
    EXPECT_EQ(positions[0].solution.kind, Kind::kHopf);
    EXPECT_TRUE(positions[0].interval.ContainsValue(0.55));
    EXPECT_NEAR(positions[0].solution.frequency, 1.5, 0.03);
  }
}

TEST(SearchModel, PredictsAModelsPointOnlyWhereTheRunsAgree) {
  const Ensemble ensemble = RecordRuns(EvaluateOscillator, Random(1));
  const auto agreeing = ListModelPositions(ensemble, 0.55);
  ASSERT_EQ(agreeing.size(), 1);
  EXPECT_EQ(agreeing[0].status, PointStatus::kPredicted);
  for (const double position : {0.25, 0.95}) {
    const auto contradicted = ListModelPositions(ensemble, position);
    ASSERT_EQ(contradicted.size(), 1);
    EXPECT_EQ(contradicted[0].status, PointStatus::kObserved) << position;
  }
}

TEST(SearchModel, FindsNothingIfTheConditionsAreShuffled) {
  int supported_count = 0;
  for (int seed = 0; seed < 100; ++seed) {
    Ensemble ensemble = RecordRuns(EvaluateOscillator, Random(seed));
    Random random(1000 + seed);
    for (size_t i = ensemble.runs.size(); i > 1; --i) {
      std::swap(ensemble.runs[i - 1].parameters,
                ensemble.runs[random.DrawIndex(static_cast<int64_t>(i))].parameters);
    }
    supported_count += ListModelPositions(ensemble, 0.55).empty() ? 0 : 1;
  }
  EXPECT_LE(supported_count, 2);
}

TEST(SearchModel, TakesNoSmoothResponseForAJump) {
  int supported_count = 0;
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const double half = random.DrawUniform(0.3, 0.7), power = random.DrawUniform(1, 4);
    const auto hill = [&](double dose, double) {
      return 1 - 1 / (1 + std::pow(dose / half, power));
    };
    supported_count +=
        ListSupportedPositions(RecordRuns(hill, random, 0.1 * random.DrawUniform())).empty() ? 0
                                                                                             : 1;
  }
  EXPECT_LE(supported_count, 2);
}

TEST(SearchModel, BracketsAJumpInTheLevel) {
  const auto step = [](double dose, double) { return 0.2 * dose + (dose > 0.35 ? 1 : 0); };
  const auto positions = ListSupportedPositions(RecordRuns(step, Random(4), 0.03));
  ASSERT_EQ(positions.size(), 1);
  EXPECT_EQ(positions[0].solution.kind, Kind::kTransition);
  EXPECT_DOUBLE_EQ(positions[0].interval.low, 0.3);
  EXPECT_DOUBLE_EQ(positions[0].interval.high, 0.4);
}

TEST(FindExactMatch, RequiresANearPointOfACompatibleKind) {
  const Solution turing{.parameters = {7, 0.5}, .kind = Kind::kTuring};
  const auto find_match = [&](Kind kind, double position) {
    return FindExactMatch({.parameters = {position}, .kind = kind}, {{0, 0, 1}}, {&turing},
                          {{1, 0, 1}});
  };
  EXPECT_EQ(find_match(Kind::kFold, 0.6), &turing);
  EXPECT_EQ(find_match(Kind::kFold, 0.8), nullptr);
  EXPECT_EQ(find_match(Kind::kHopf, 0.5), nullptr);
}

TEST(CanHideChange, IsTrueForAWideInnerGapWithoutANarrowerEstimate) {
  const Axis axis{0, 0, 1};
  EXPECT_TRUE(CanHideChange({0.4, 0.6}, axis, {}));
  EXPECT_FALSE(CanHideChange({0.4, 0.44}, axis, {}));
  EXPECT_FALSE(CanHideChange({0, 0.2}, axis, {}));
  const BifurcationEstimate estimate{.solution = {.parameters = {0.5}}, .interval = {0.45, 0.55}};
  EXPECT_FALSE(CanHideChange({0.4, 0.6}, axis, {estimate}));
}

}  // namespace
}  // namespace onset::validation
