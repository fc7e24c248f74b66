#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "hwy/targets.h"
#include "tests/unit/support.h"
#include "workers/numerics/features/bad_frames.h"
#include "workers/numerics/learning/latent/fit.h"
#include "workers/numerics/learning/latent/likelihood.h"

namespace onset::learning {
namespace {

constexpr double kInterval = 0.4;

// x'' = -2.25 x + 2 growth x' - x^2 x', where growth = 0.3 (dose - 0.5), through a camera with
// its own gain and with bleaching.
Trajectory RecordVanDerPol(double dose, Random random) {
  constexpr int kFrameCount = 120;
  constexpr int kSubstepCount = 2000;
  Trajectory run{.parameters = {dose}, .states = Array<float>({kFrameCount, 1})};
  const double gain = 100 * std::exp(0.15 * random.DrawNormal());
  double x = random.DrawUniform(0.4, 0.8), rate = 0;
  for (int frame = 0; frame < kFrameCount; ++frame) {
    run.times.push_back(frame * kInterval);
    run.states.values[frame] = static_cast<float>(
        50 + gain * std::exp(-0.3 * frame / kFrameCount) * (3 + x) + 0.5 * random.DrawNormal());
    for (int i = 0; i < kSubstepCount; ++i) {
      rate += kInterval / kSubstepCount * (-2.25 * x + (0.6 * (dose - 0.5) - x * x) * rate);
      x += kInterval / kSubstepCount * rate;
    }
  }
  return run;
}

Trajectories RecordDoses() {
  Trajectories runs;
  for (int i = 0; i < 12; ++i) runs.push_back(RecordVanDerPol(std::floor(i / 2.0) / 5, Random(i)));
  return runs;
}

LatentModel MakeRandomModel(int dimension) {
  LatentModel model = MakeInitialModel(RecordDoses(), {.dimension = dimension});
  Random random(3);
  for (double& value : model.coefficients.values) value += 0.01 * random.DrawNormal();
  return model;
}

TEST(RepairBadFrames, FindsDarkAndSaturatedFramesAndNoOthers) {
  for (int seed = 0; seed < 20; ++seed) {
    Vector series = ExtractColumn(RecordVanDerPol(seed / 19.0, Random(seed)).states, 0);
    Vector clean = series;
    EXPECT_THAT(RepairBadFrames(clean), testing::IsEmpty());
    series[20 + seed] = 0;
    series[80] = series[81] = 65'535;
    EXPECT_THAT(RepairBadFrames(series), testing::IsSupersetOf({20 + seed, 80, 81}));
    EXPECT_NEAR(series[20 + seed], clean[20 + seed], 5);
  }
}

TEST(LatentModel, HasTheJacobianOfItsRate) {
  for (int dimension = 1; dimension <= kMaxLatentDimension; ++dimension) {
    LatentModel model = MakeRandomModel(dimension);
    model.parameter_scales[0].knee = 0.3;
    Vector inputs = {320, 25, -14};
    inputs.resize(dimension);
    inputs.push_back(0.2);
    const auto evaluate = [&](const Vector& at) {
      Vector rate(dimension);
      model.Evaluate(std::span(at).first(dimension), std::span(at).last(1), rate);
      return rate;
    };
    Vector rate(dimension), jacobian(dimension * inputs.size());
    model.Linearize(std::span(inputs).first(dimension), std::span(inputs).last(1), rate, jacobian);
    for (size_t j = 0; j < inputs.size(); ++j) {
      Vector above = inputs, below = inputs;
      above[j] += 1e-5;
      below[j] -= 1e-5;
      for (int i = 0; i < dimension; ++i) {
        const double expected = (evaluate(above)[i] - evaluate(below)[i]) / 2e-5;
        EXPECT_NEAR(jacobian[i * inputs.size() + j], expected, 1e-6 * (1 + std::abs(expected)));
      }
    }
  }
}

// For x' = -x / 2 plus noise, the stationary one-step variance solves a scalar Riccati equation.
TEST(RunFilters, IsTheKalmanFilterOfALinearSystemOnEveryTarget) {
  constexpr double kStep = 0.05, kProcess = 0.04, kObservation = 0.01;
  Recording recording{.values = Vector(400), .restarts = std::vector<bool>(400)};
  for (int i = 0; i < 400; ++i) recording.times.push_back(i * kStep);
  Matrix variants(11, kFirstDriftTerm + 2);
  for (int i = 0; i < variants.row_count; ++i) {
    for (int row = kSignalNoise; row < kFirstDriftTerm; ++row) variants(i, row) = -60;
    variants(i, kObservationNoise) = std::log(kObservation);
    variants(i, kDriftNoise) = std::log(kProcess * (1 + i));
    variants(i, kFirstDriftTerm) = -0.5;
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const FilterOutput output = RunFilters(1, 1, recording, variants);
    for (int i = 0; i < variants.row_count; ++i) {
      const double decay = std::exp(-kStep);
      double variance = 1;
      for (int step = 0; step < 400; ++step) {
        variance = decay * variance * kObservation / (variance + kObservation) +
                   kProcess * (1 + i) * (1 - decay);
      }
      EXPECT_NEAR(output.variances(399, i) / (variance + kObservation), 1, 1e-3)
          << hwy::TargetName(target);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(DifferentiateLikelihood, MatchesCentralDifferences) {
  const LatentModel model = MakeRandomModel(2);
  const Recording recording = MakeRecording(model, RecordVanDerPol(0.8, Random(1)));
  const Vector local =
      ComputeRunCoefficients(model, recording, Vector(model.effect_deviations.size()));
  const Vector gradient = DifferentiateLikelihood(model, recording, local).gradient;
  for (size_t i = 0; i < local.size(); ++i) {
    Vector above = local, below = local;
    above[i] += 1e-5;
    below[i] -= 1e-5;
    const double expected = (ComputeNegativeLogLikelihood(model, recording, above) -
                             ComputeNegativeLogLikelihood(model, recording, below)) /
                            2e-5;
    EXPECT_NEAR(gradient[i], expected, 1e-3 * (1 + std::abs(expected))) << "coefficient " << i;
  }
}

TEST(FitLatentModel, RecoversGrowthRateAndFrequencyFromOneBleachingChannel) {
  const LatentModel model = GetOrThrow(FitLatentModel(RecordDoses(), {})).model;
  for (const double dose : {0.3, 0.5, 0.7}) {
    const Vector parameters = {dose};
    const Vector local = MultiplyMatrix(model.coefficients,
                                        model.EvaluateBasis(model.NormalizeParameters(parameters)));
    Vector rate(2), jacobian(6);
    model.Linearize(Vector{model.signal_centre + model.signal_scale * local[kCentre], 0},
                    parameters, rate, jacobian);
    EXPECT_NEAR(jacobian[4] / 2, 0.3 * (dose - 0.5), 0.003);
    EXPECT_NEAR(jacobian[3], -2.25, 0.02);
  }
}

TEST(FitLatentModel, ResumesFromAnyCheckpointToTheSameBits) {
  const Trajectories runs = RecordDoses();
  std::vector<FitState> checkpoints;
  FitMonitor monitor{.checkpoint = [&](const FitState& state) {
    checkpoints.push_back(state);
    return absl::OkStatus();
  }};
  const LatentModel uninterrupted = GetOrThrow(FitLatentModel(runs, {}, monitor)).model;
  for (const size_t index : {size_t{4}, checkpoints.size() - 3}) {
    int step_count = 0;
    const Progress count_steps = [&](double) { return ++step_count > 0; };
    const LatentModel resumed =
        GetOrThrow(FitLatentModel(runs, {}, {checkpoints[index], count_steps})).model;
    EXPECT_EQ(resumed.coefficients.values, uninterrupted.coefficients.values);
    EXPECT_LE(step_count, checkpoints.size() - index);
  }
}

}  // namespace
}  // namespace onset::learning
