#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "tests/unit/support.h"
#include "workers/numerics/inverse/design/texture.h"
#include "workers/numerics/inverse/inference.h"
#include "workers/numerics/inverse/pinn/trainer.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset::inverse {
namespace {

template <typename Function>
Matrix DrawImage(int height, int width, Function function) {
  Matrix image(height, width);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) image(y, x) = function(x, y);
  }
  return image;
}

double EvaluateCosine(double wavelength, double angle, double x, double y) {
  return std::cos(2 * std::numbers::pi / wavelength * (x * std::cos(angle) + y * std::sin(angle)));
}

double EvaluateHexagons(double wavelength, double x, double y) {
  const double third = 2 * std::numbers::pi / 3;
  return EvaluateCosine(wavelength, 0.2, x, y) + EvaluateCosine(wavelength, 0.2 + third, x, y) +
         EvaluateCosine(wavelength, 0.2 - third, x, y);
}

// Only u diffuses. With b = 0, any sum of waves with k² = a/D is steady.
ReactionSystem MakeHelmholtzSystem() {
  return GetOrThrow(ReactionSystem::Create({{"u", "v", "D"}, {"v", "a*u - v + b*u^2"}},
                                           {{"D", 1}, {"a", 1}, {"b", 1}}));
}

constexpr double kWavelength = 11;

// Steady for a = 3, b = 0 and D = 3/k², in the continuum.
Problem MakeHexagonProblem(const ReactionSystem& system, int side) {
  Field field({2, side, side + 3});
  const Matrix u =
      DrawImage(side, side + 3, [](int x, int y) { return EvaluateHexagons(kWavelength, x, y); });
  AddScaled(1, u.values, field.GetRow(0));
  AddScaled(3, u.values, field.GetRow(1));
  const Pattern pattern = {field, Vector(3, NAN)};
  return MakeProblem(SteadyEquations(system, {0, 1, 2}, 1), {&pattern, 1});
}

TEST(BandMatrix, MatchesADenseSolver) {
  ForEachSimdTarget([] {
    for (const auto& [size, bandwidth] : {std::pair(1, 0), {7, 2}, {16, 8}, {61, 17}, {40, 39}}) {
      Random random(size);
      Matrix dense(size, size);
      BandMatrix band(size, bandwidth);
      for (int i = 0; i < size; ++i) {
        for (int j = std::max(0, i - bandwidth); j <= i; ++j) {
          band(i, j) = dense(i, j) = dense(j, i) =
              random.DrawUniform(-1, 1) + (i == j) * (bandwidth + 2);
        }
      }
      Matrix right_sides(3, band.padded_size());
      for (double& value : right_sides.values) value = random.DrawNormal();
      Matrix solved = right_sides;
      ASSERT_TRUE(band.Factor());
      band.Solve(solved.values);
      for (int k = 0; k < right_sides.row_count; ++k) {
        const Vector expected =
            *SolveLinearSystem(dense, {&right_sides(k, 0), &right_sides(k, 0) + size});
        for (int i = 0; i < size; ++i) EXPECT_NEAR(solved(k, i), expected[i], 1e-12);
      }
    }
  });
}

TEST(BandMatrix, RejectsAnIndefiniteMatrix) {
  BandMatrix band(2, 1);
  band(0, 0) = band(1, 1) = 1;
  band(1, 0) = 2;
  EXPECT_FALSE(band.Factor());
}

TEST(Stencil, HasTheExpectedOrderOfConvergence) {
  for (const Stencil stencil : kStencils) {
    const auto error = [&](double wavelength) {
      const double square = std::pow(2 * std::numbers::pi / wavelength, 2);
      const Matrix u = DrawImage(
          3, 3, [&](int x, int y) { return EvaluateCosine(wavelength, 0.3, x - 1, y - 1); });
      Vector source(9);
      Vector sums(9);
      AddScaled(square, u.values, source);
      ApplyTaps(MakeTaps(stencil, 3, true), u.values, source, sums);
      return sums[4] / square;
    };
    EXPECT_NEAR(std::log2(error(20) / error(40)), stencil == Stencil::kCompact ? 4 : 2, 0.05);
  }
}

TEST(Texture, IgnoresBrightnessContrastResponseAndLighting) {
  for (const double wavelength : {6.0, 13.0, 21.0}) {
    const auto photographed = [](double value, int x) {
      return 40 + 7 * std::exp(0.5 * value) + 0.05 * x;
    };
    const Texture stripes = MeasureTexture(DrawImage(90, 110, [&](int x, int y) {
      return photographed(EvaluateCosine(wavelength, 0.4, x, y), x);
    }));
    const Texture spots = MeasureTexture(DrawImage(90, 110, [&](int x, int y) {
      return photographed(EvaluateHexagons(wavelength, x, y), x);
    }));
    EXPECT_EQ(stripes.type, PatternType::kStripes);
    EXPECT_NEAR(stripes.wavelength, wavelength, 0.015 * wavelength);
    EXPECT_EQ(spots.type, PatternType::kSpots);
    EXPECT_NEAR(spots.wavelength, wavelength, 0.015 * wavelength);
    EXPECT_NEAR(spots.skewness, std::sqrt(2.0 / 3), 0.1);
  }
}

TEST(Texture, FindsNoPatternInNoiseOrAConstant) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const int side = 16 + 2 * seed;
    EXPECT_EQ(
        MeasureTexture(DrawImage(side, side, [&](int, int) { return random.DrawNormal(); })).type,
        PatternType::kNone)
        << side;
  }
  EXPECT_EQ(MeasureTexture(DrawImage(20, 20, [](int, int) { return 0.3; })).type,
            PatternType::kNone);
}

TEST(Texture, ScatteringSeparatesTypesButNotRotations) {
  const auto stripes = [](double angle) {
    return DrawImage(64, 64, [&](int x, int y) { return EvaluateCosine(10, angle, x, y); });
  };
  const Matrix spots = DrawImage(64, 64, [](int x, int y) { return EvaluateHexagons(10, x, y); });
  EXPECT_LT(3 * GetOrThrow(ComputeScatteringDistance(stripes(0.3), stripes(1.1))),
            GetOrThrow(ComputeScatteringDistance(stripes(0.3), spots)));
}

TEST(InferParameters, FitsTilesOfASystemWithAVariableThatDoesNotDiffuse) {
  const ReactionSystem system = MakeHelmholtzSystem();
  const Problem problem = MakeHexagonProblem(system, 66);
  ASSERT_EQ(problem.tiles.size(), 4);
  const Inference inference =
      GetOrThrow(InferParameters(problem, {.stencil = Stencil::kCompact}, Random(1)));
  ASSERT_EQ(inference.verdict, Verdict::kFitted);

  const double diffusion = 3 * std::pow(kWavelength / (2 * std::numbers::pi), 2);
  EXPECT_NEAR(inference.best.unknowns[0], diffusion, 1e-3 * diffusion);
  EXPECT_NEAR(inference.best.unknowns[1], 3, 1e-3);
  EXPECT_NEAR(inference.best.unknowns[2], 0, 1e-3);
}

TEST(InferParameters, StopsWhenCancelled) {
  const ReactionSystem system = MakeHelmholtzSystem();
  for (const double limit : {0.0, 0.1}) {
    const InferenceOptions options = {.progress = [&](double done) { return done <= limit; }};
    EXPECT_TRUE(absl::IsCancelled(
        InferParameters(MakeHexagonProblem(system, 30), options, Random(1)).status()));
  }
}

// The widths are not multiples of the SIMD width.
Architecture MakeSmallNetwork(Unit unit) {
  return {.hidden = {19, 5}, .first_unit = unit, .output_count = 2, .length = 6};
}

Weights MakeRandomWeights(const Architecture& architecture) {
  Weights weights(architecture.weight_count());
  Random random(3);
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    for (int i = 0; i <= architecture.CountInputs(layer); ++i) {
      std::generate_n(architecture.GetLayer(layer, weights.values().data())[i],
                      architecture.CountOutputs(layer), [&] { return 0.4 * random.DrawNormal(); });
    }
  }
  return weights;
}

// A scalar reference implementation, in double precision.
double EvaluateReferenceNetwork(const Architecture& architecture, const Weights& weights, double x,
                                double y) {
  Vector values = {x / architecture.length, y / architecture.length};
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    const neural::Block matrix = architecture.GetLayer(layer, weights.values().data());
    Vector next(matrix[0], matrix[0] + architecture.CountOutputs(layer));
    for (size_t j = 0; j < next.size(); ++j) {
      for (size_t i = 0; i < values.size(); ++i) next[j] += values[i] * matrix[i + 1][j];
      if (layer + 1 == architecture.layer_count()) continue;
      next[j] = layer == 0 && architecture.first_unit == Unit::kSine ? std::sin(next[j])
                                                                     : std::tanh(next[j]);
    }
    values = next;
  }
  return values[1];
}

TEST(FieldNetwork, JetsMatchFiniteDifferencesOfTheReferenceNetwork) {
  ForEachSimdTarget([] {
    for (const Unit unit : {Unit::kSine, Unit::kTanh}) {
      const Architecture architecture = MakeSmallNetwork(unit);
      const Weights weights = MakeRandomWeights(architecture);
      FieldNetwork network(architecture);
      network.SetWeights(weights.values().data());
      const std::vector<Position> positions = {{0, 0}, {3, -7}, {-11.5, 2}};
      const neural::Block jets = network.RunForward(positions);
      for (size_t i = 0; i < positions.size(); ++i) {
        constexpr double kStep = 1e-3;
        const auto at = [&](int x, int y) {
          return EvaluateReferenceNetwork(architecture, weights, positions[i].x + x * kStep,
                                          positions[i].y + y * kStep);
        };
        EXPECT_NEAR(jets[kJetSize * i][1], at(0, 0), 2e-6);
        EXPECT_NEAR(jets[kJetSize * i + 1][1], (at(1, 0) - at(-1, 0)) / (2 * kStep), 1e-6);
        EXPECT_NEAR(jets[kJetSize * i + 2][1], (at(0, 1) - at(0, -1)) / (2 * kStep), 1e-6);
        EXPECT_NEAR(jets[kJetSize * i + 3][1],
                    (at(1, 0) + at(-1, 0) + at(0, 1) + at(0, -1) - 4 * at(0, 0)) / (kStep * kStep),
                    1e-6);
      }
    }
  });
}

void ExpectGradientMatchesDifferences(Unit unit, bool relative) {
  const ReactionSystem system = MakeHelmholtzSystem();
  const Problem problem = MakeHexagonProblem(system, 24);
  const Architecture architecture = MakeSmallNetwork(unit);
  const Weights weights = MakeRandomWeights(architecture);
  const TileNetwork scales = {.offsets = {0.1, -0.2}, .scales = {1.5, 0.7}};
  std::vector<Collocation> points;
  for (int pixel = 0; pixel < 600; pixel += 13) points.push_back({pixel, 0.01, 0.02, 0.003});
  Vector unknowns = {8, 2, 0.5};
  const Weights gradient(architecture.weight_count());
  const auto evaluate = [&] {
    FieldNetwork network(architecture);
    network.SetWeights(weights.values().data());
    LossGradient sum = {.gradient = Vector(3)};
    std::ranges::fill(gradient.values(), 0);
    PinnLoss(problem.equations, problem.tiles[0], scales, relative)
        .AddPoints(points, problem.tiles[0].data, unknowns, 0.6, network, gradient.values().data(),
                   sum);
    return sum;
  };
  const auto difference = [&](auto& value) {
    constexpr float kStep = 0x1p-8;
    value += kStep;
    const double above = evaluate().losses.ComputeTotal(0.6);
    value -= 2 * kStep;
    const double below = evaluate().losses.ComputeTotal(0.6);
    value += kStep;
    return (above - below) / (2 * kStep);
  };
  const Vector derivatives = evaluate().gradient;
  const Vector exact(gradient.values().begin(), gradient.values().end());
  for (int j = 0; j < 3; ++j)
    EXPECT_NEAR(derivatives[j], difference(unknowns[j]), 1e-3 * ComputeNorm(derivatives));
  for (size_t i = 0; i < exact.size(); i += 3) {
    EXPECT_NEAR(exact[i], difference(weights.values()[i]), 1e-4 * ComputeNorm(exact)) << i;
  }
}

TEST(PinnLoss, GradientMatchesFiniteDifferences) {
  ForEachSimdTarget([] {
    ExpectGradientMatchesDifferences(Unit::kSine, /*relative=*/true);
    ExpectGradientMatchesDifferences(Unit::kTanh, /*relative=*/false);
  });
}

TEST(Pinn, ResumingFromACheckpointChangesNothing) {
  const ReactionSystem system = MakeHelmholtzSystem();
  const Problem problem = MakeHexagonProblem(system, 20);
  for (PinnOptions options : {PinnOptions(), PinnOptions::MakePaperOptions()}) {
    options.hidden = {8, 8};
    options.epochs = options.paper ? 150 : 650;
    PinnState uninterrupted =
        GetOrThrow(InitializePinn(problem, options, Random(1), IgnoreProgress));
    std::vector<PinnState> saved;
    const auto save = [&] {
      saved.push_back(uninterrupted);
      return absl::OkStatus();
    };
    ASSERT_TRUE(TrainPinn(problem, options, Random(1), IgnoreProgress, save, uninterrupted).ok());
    ASSERT_EQ(saved.size(), 2);
    PinnState resumed = saved[0];
    EXPECT_NE(resumed.networks[0].weights, uninterrupted.networks[0].weights);
    ASSERT_TRUE(TrainPinn(problem, options, Random(1), IgnoreProgress, save, resumed).ok());
    EXPECT_EQ(resumed.unknowns, uninterrupted.unknowns);
    EXPECT_EQ(resumed.networks[0].weights, uninterrupted.networks[0].weights);
  }
}

}  // namespace
}  // namespace onset::inverse
