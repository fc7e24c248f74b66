#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "absl/strings/str_replace.h"
#include "tests/unit/support.h"
#include "workers/numerics/learning/forecast.h"
#include "workers/numerics/learning/ode/collocation.h"
#include "workers/numerics/learning/ode/polynomial.h"
#include "workers/numerics/learning/ode/shooting.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset::learning {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Runs of z' = (mu + i - |z|^2) z, whose solution is known, and whose Hopf point is at mu = 0.
// Their lengths differ, their times are uneven, and their second parameter is constant.
struct Oscillator {
  static Vector ComputeSolution(double mu, double radius, double phase, double time) {
    const double r = std::sqrt(mu / (1 + (mu / (radius * radius) - 1) * std::exp(-2 * mu * time)));
    return {r * std::cos(phase + time), r * std::sin(phase + time)};
  }

  Trajectories MakeRuns(int count) const {
    Random random(1);
    Trajectories runs(count);
    for (int i = 0; i < count; ++i) {
      const double mu = -0.5 + (i + 0.4) / count;
      const double radius = random.DrawUniform(0.2, 1);
      const double phase = random.DrawUniform(0, 6.3);
      runs[i].parameters = {mu * parameter_unit, 7};
      for (int frame = 0; frame < 51 + i % 2; ++frame) {
        const double time = 0.15 * (frame + random.DrawUniform(0, 0.6));
        runs[i].times.push_back(time * time_unit);
        for (const double value : measure(ComputeSolution(mu, radius, phase, time), random)) {
          runs[i].states.values.push_back(static_cast<float>(value * state_unit));
        }
      }
      runs[i].states.shape = {runs[i].frame_count(),
                              std::ssize(runs[i].states.values) / runs[i].frame_count()};
    }
    return runs;
  }

  double state_unit = 1, time_unit = 1, parameter_unit = 1;
  std::function<Vector(const Vector&, Random&)> measure = [](const Vector& z, Random&) {
    return z;
  };
};

ComplexVector ComputeFieldEigenvalues(const VectorField& field, const Vector& state,
                                      const Vector& parameters) {
  const int size = field.state_size();
  Vector rate(size);
  Matrix jacobian(size, size + field.parameter_count());
  field.Linearize(state, parameters, rate, jacobian.values);
  return ComputeEigenvalues(GetLeftColumns(jacobian, size));
}

ShootingOptions MakeShootingOptions() {
  return {.hidden = {24, 24},
          .segments = {4, 12},
          .steps = 1200,
          .batch = 16,
          .start_noise = 0.01,
          .learning_rate = 0.01};
}

TEST(ForecastStates, MatchesAKnownSolutionAndStopsAtDivergence) {
  // x' = x^2, so x = 1 / (1 - t).
  LearnedField field;
  field.layers = {Matrix(2, 1, {0, 1}), Matrix(2, 1, {0, 1})};
  field.monomials = {{2}};
  field.bypass = Matrix(2, 1);
  const Array<double> x = ForecastStates(field, Vector{1}, {}, Vector{0, 0.5, 0.9, 1.1}, Vector{1});
  EXPECT_NEAR(x.values[1], 2, 1e-6);
  EXPECT_NEAR(x.values[2], 10, 1e-4);
  EXPECT_TRUE(std::isnan(x.values[3]));
}

TEST(DataSummary, MeasuresNoiseAndTimeScale) {
  const Oscillator noisy{.measure = [](const Vector& z, Random& random) {
    return Vector{z[0] + 0.02 * random.DrawNormal(), z[1]};
  }};
  const DataSummary summary = SummarizeData(noisy.MakeRuns(60));
  EXPECT_NEAR(summary.noise[0], 0.02, 0.002);
  EXPECT_LT(summary.noise[1], 1e-4);
  // cos(t) falls to a half at t = pi / 3, which is 7 frames.
  EXPECT_NEAR(summary.correlation_lag, 7, 1.5);
}

TEST(Polynomial, RecoversTheEquations) {
  const Fit fit = GetOrThrow(FitPolynomial(Oscillator().MakeRuns(20), {}, Random(1)));
  Vector rate(2);
  fit.field.Evaluate(Vector{2, 1}, Vector{3, 7}, rate);
  EXPECT_NEAR(rate[0], -5, 0.01);
  EXPECT_NEAR(rate[1], 0, 0.01);
  const std::string number = "([0-9.]+\\*)?";
  const auto terms = [&](const std::string& pattern) {
    return ::testing::MatchesRegex(absl::StrReplaceAll(pattern, {{"#", number}}));
  };
  EXPECT_THAT(FormatEquations(fit.field, {"x", "y", "mu", "c"}),
              ElementsAre(terms(R"(-#y \+ #x\*mu - #x\*y\^2 - #x\^3)"),
                          terms(R"(#x \+ #y\*mu - #y\^3 - #x\^2\*y)")));
}

TEST(Training, IsAsAccurateInAnyUnits) {
  for (const Oscillator& system : {Oscillator{0.1, 1e4, 1e-5}, Oscillator{1e6, 1e-3, 1e5}}) {
    const Trajectories runs = system.MakeRuns(20);
    const std::pair<Fit, double> fits[] = {
        {GetOrThrow(FitPolynomial(runs, {}, Random(1))), 1e-3},
        {GetOrThrow(FitByCollocation(runs, {.hidden = {10, 10}, .steps = 60}, Random(1))), 0.01},
        {GetOrThrow(FitByShooting(runs, MakeShootingOptions(), Random(1))), 0.1}};
    for (const auto& [fit, tolerance] : fits) {
      const Complex value =
          ComputeFieldEigenvalues(fit.field, {0, 0}, {-0.2 * system.parameter_unit, 7})[0];
      EXPECT_LT(std::abs(value * system.time_unit - Complex(-0.2, 1)), tolerance);
    }
  }
}

TEST(Training, GivesRedundantConstantAndNoiseFeaturesStableEigenvalues) {
  const Oscillator padded{.measure = [](const Vector& z, Random& random) {
    return Vector{z[0], z[1], z[0] - 2 * z[1], 5, random.DrawNormal()};
  }};
  const Trajectories runs = padded.MakeRuns(20);
  for (const Fit& fit :
       {GetOrThrow(FitPolynomial(runs, {}, Random(1))),
        GetOrThrow(FitByCollocation(runs, {.hidden = {10, 10}, .steps = 60}, Random(1)))}) {
    const ComplexVector values = ComputeFieldEigenvalues(fit.field, {0, 0, 0, 5, 0}, {0.1, 7});
    EXPECT_LT(std::abs(values[0] - Complex(0.1, 1)), 0.02);
    EXPECT_LT(values[2].real(), -1);
  }
}

TEST(Training, GivesADependentFeatureAStableEigenvalue) {
  const Oscillator reported{.measure = [](const Vector& z, Random&) {
    return Vector{z[0], z[1], z[0] * z[1] + z[0] * z[0]};
  }};
  const Trajectories runs = reported.MakeRuns(20);
  const Fit fit = GetOrThrow(FitByCollocation(runs, {.hidden = {12, 12}, .steps = 60}, Random(1)));
  const ComplexVector values = ComputeFieldEigenvalues(fit.field, {0, 0, 0}, {0.1, 7});
  EXPECT_LT(std::abs(values[0] - Complex(0.1, 1)), 0.02);
  EXPECT_LT(values[2].real(), -1);
  const DataSummary summary = SummarizeData(runs);
  EXPECT_LT(ComputeRunError(MakeForecaster(fit.field, runs[15], summary), runs[15], summary), 0.02);
}

TEST(Training, FailsIfOnlyNoiseChanges) {
  const Oscillator noise{
      .measure = [](const Vector&, Random& random) { return Vector{random.DrawNormal(), 1}; }};
  EXPECT_THAT(FitByCollocation(noise.MakeRuns(20), {}, Random(1)).status().message(),
              HasSubstr("no feature changes smoothly"));
}

TEST(Training, ResumesFromEveryCheckpointToTheSameWeights) {
  const Trajectories runs = Oscillator().MakeRuns(6);
  const std::function<Fit(const FitMonitor&)> methods[] = {
      [&](const FitMonitor& monitor) {
        return GetOrThrow(FitByCollocation(runs, {.hidden = {6}, .steps = 5}, Random(1), monitor));
      },
      [&](const FitMonitor& monitor) {
        return GetOrThrow(
            FitByShooting(runs, {.hidden = {6}, .steps = 160, .batch = 4}, Random(1), monitor));
      }};
  for (const auto& method : methods) {
    std::vector<FitState> states;
    const Fit uninterrupted = method({.checkpoint = [&](const FitState& state) {
      states.push_back(state);
      return absl::OkStatus();
    }});
    ASSERT_GT(states.size(), 3);
    for (const FitState& state : states) {
      const Fit resumed = method({.resume = state});
      EXPECT_EQ(resumed.field.layers.back().values, uninterrupted.field.layers.back().values);
      EXPECT_EQ(resumed.losses.size(), uninterrupted.losses.size());
    }
  }
}

TEST(Training, StopsWhenCancelled) {
  const FitMonitor cancelled{.progress = [](double) { return false; }};
  EXPECT_TRUE(absl::IsCancelled(
      FitByCollocation(Oscillator().MakeRuns(4), {}, Random(1), cancelled).status()));
  EXPECT_TRUE(absl::IsCancelled(
      FitByShooting(Oscillator().MakeRuns(4), {}, Random(1), cancelled).status()));
}

TEST(Shooting, RecoversFromALearningRateFarTooHigh) {
  const Trajectories runs = Oscillator().MakeRuns(20);
  const DataSummary summary = SummarizeData(runs);
  ShootingOptions options = MakeShootingOptions();
  for (const double rate : {30.0, 1e6}) {
    options.learning_rate = rate;
    const Fit fit = GetOrThrow(FitByShooting(runs, options, Random(1)));
    EXPECT_LT(ComputeRunError(MakeForecaster(fit.field, runs[15], summary), runs[15], summary),
              0.2 * ComputeLastValueError(runs[15], summary));
  }
}

}  // namespace
}  // namespace onset::learning
