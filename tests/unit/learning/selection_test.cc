#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "workers/numerics/learning/ensemble_forecast.h"
#include "workers/numerics/learning/method_selection.h"
#include "workers/numerics/learning/resampling.h"

namespace onset::learning {
namespace {

using enum Method;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pointwise;

// Its score is `error` + 0.003.
Trial MakeTrial(Method method, double error, int dimension = 0, double loss = 0) {
  return {.method = method,
          .dimension = dimension,
          .negative_log_likelihood = loss,
          .run_errors = {error},
          .interval_errors = {error}};
}

TEST(MethodSelectionTest, FailedTrialsRankLast) {
  Trial failed = MakeTrial(kCollocation, 0);
  failed.failure = "diverged";
  const auto ranked =
      RankTrials({failed, MakeTrial(kShooting, 0.2), MakeTrial(kPolynomial, 0.1)}, 2);
  ASSERT_EQ(ranked.size(), 3);
  EXPECT_EQ(ranked[0].method, kPolynomial);
  EXPECT_NEAR(ranked[0].ComputeScore(), 0.103, 1e-12);
  EXPECT_EQ(ranked[2].method, kCollocation);
}

TEST(MethodSelectionTest, AnExtraDimensionMustExceedItsPenalty) {
  const auto select_dimension = [](double loss) {
    const auto ranked =
        RankTrials({MakeTrial(kLatent, 0.1, 2, loss), MakeTrial(kLatent, 0.1, 1)}, 1);
    EXPECT_EQ(ranked.size(), 1);
    return ranked[0].dimension;
  };
  EXPECT_EQ(select_dimension(-0.04), 1);
  EXPECT_EQ(select_dimension(-0.06), 2);
  EXPECT_EQ(select_dimension(ComputeLatentTrialLoss(0.5, /*is_overdamped=*/false)), 2);
  EXPECT_EQ(select_dimension(ComputeLatentTrialLoss(0.5, /*is_overdamped=*/true)), 1);
}

TEST(MethodSelectionTest, AHiddenStateOutranksABetterScore) {
  const std::vector trials = {MakeTrial(kPolynomial, 0.1), MakeTrial(kLatent, 0.9, 2)};
  EXPECT_EQ(RankTrials(trials, /*independent_count=*/1)[0].method, kLatent);
  EXPECT_EQ(RankTrials(trials, /*independent_count=*/2)[0].method, kPolynomial);
}

TEST(MethodSelectionTest, TiedMethodsShareTheEnsembleWithNetworksFirst) {
  EXPECT_THAT(ChooseMethods({MakeTrial(kPolynomial, 0.1), MakeTrial(kCollocation, 0.104),
                             MakeTrial(kShooting, 0.11)}),
              ElementsAre(kCollocation, kPolynomial));
}

TEST(MethodSelectionTest, ALatentModelWinsWithinAFactorOfTwo) {
  EXPECT_THAT(ChooseMethods({MakeTrial(kPolynomial, 0.1), MakeTrial(kLatent, 0.19, 1)}),
              ElementsAre(kLatent));
  EXPECT_THAT(ChooseMethods({MakeTrial(kPolynomial, 0.1), MakeTrial(kLatent, 0.21, 1)}),
              ElementsAre(kPolynomial));
}

TEST(MethodSelectionTest, SlowMethodsAreTriedOnlyAfterInaccurateTrials) {
  const std::vector candidates = {kPolynomial, kCollocation, kShooting, kLatent};
  const TrainingSetSize size{.training_count = 40, .independent_count = 2};
  EXPECT_THAT(ChooseMethodsToTry(candidates, {}, size), ElementsAre(kPolynomial, kLatent));
  EXPECT_THAT(ChooseMethodsToTry(candidates, {MakeTrial(kPolynomial, 0.001)}, size), IsEmpty());
  std::vector trials = {MakeTrial(kPolynomial, 0.2), MakeTrial(kLatent, 0.3, 1)};
  EXPECT_THAT(ChooseMethodsToTry(candidates, trials, size), ElementsAre(kCollocation));
  trials.push_back(MakeTrial(kCollocation, 0.4));
  EXPECT_THAT(ChooseMethodsToTry(candidates, trials, size), ElementsAre(kShooting));
  EXPECT_THAT(ChooseMethodsToTry(candidates, trials, {39, 0, 2}), IsEmpty());
}

TEST(MethodSelectionTest, OneCandidateNeedsATrialOnlyWithoutHeldOutRuns) {
  EXPECT_THAT(ChooseMethodsToTry({kShooting}, {}, {10, 0, 2}), ElementsAre(kShooting));
  EXPECT_THAT(ChooseMethodsToTry({kShooting}, {}, {10, 1, 2}), IsEmpty());
}

TEST(ResamplingTest, FoldsAreDisjointAndKeepReplicatesTogether) {
  RunList runs(20);
  std::iota(runs.begin(), runs.end(), 0);
  std::vector<Vector> parameters(runs.size());
  for (const int run : runs) parameters[run] = {static_cast<double>(run % 10)};
  const std::vector<Split> folds = MakeValidationFolds(runs, parameters, Random(1));
  ASSERT_EQ(folds.size(), 3);
  std::set<int> scored;
  for (const Split& fold : folds) {
    ASSERT_EQ(fold.scored.size(), 2);
    EXPECT_EQ(fold.scored[0] + 10, fold.scored[1]);
    RunList all = fold.training;
    all.insert(all.end(), fold.scored.begin(), fold.scored.end());
    EXPECT_THAT(all, testing::UnorderedElementsAreArray(runs));
    scored.insert(fold.scored.begin(), fold.scored.end());
  }
  EXPECT_EQ(scored.size(), 6);
}

TEST(ResamplingTest, BootstrapWeightsArePositiveWithUnitMean) {
  Trajectories runs(10'000);
  AssignBootstrapWeights(runs, Random(1));
  double sum = 0;
  for (const Trajectory& run : runs) sum += run.weight;
  const auto [lightest, heaviest] = std::ranges::minmax_element(runs, {}, &Trajectory::weight);
  EXPECT_GE(lightest->weight, 1e-3);
  EXPECT_GT(heaviest->weight, 5);
  // Five standard errors.
  EXPECT_NEAR(sum / 10'000, 1, 0.05);
}

TEST(EnsembleForecastTest, DivergenceTruncatesBandsAndIsExcludedFromTheMedian) {
  const std::vector<Array<double>> forecasts = {Array<double>({2, 1}, {1, 7}),
                                                Array<double>({2, 1}, {2, NAN}),
                                                Array<double>({2, 1}, {3, 5})};
  const Array<double> bands = ComputeForecastBands(forecasts);
  EXPECT_THAT(bands.shape, ElementsAre(1, 1, 3));
  EXPECT_THAT(bands.values, Pointwise(DoubleNear(1e-12), Vector{2, 0, 4}));
  EXPECT_EQ(ComputeMedianFinalState(forecasts), Vector{7});
  EXPECT_EQ(ComputeMedianFinalState(std::span(forecasts).subspan(1, 1)), std::nullopt);
}

}  // namespace
}  // namespace onset::learning
