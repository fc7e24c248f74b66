#include "workers/numerics/features/scattering.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <numeric>

#include "base/random.h"
#include "tests/unit/support.h"
#include "workers/numerics/features/scattering_gradient.h"

namespace onset {
namespace {

using ::testing::HasSubstr;

// The float32 values of an NPY file whose header takes 128 bytes.
std::vector<float> ReadReference(const std::string& name) {
  const auto path = std::filesystem::path(ONSET_TEST_DATA) / "scattering" / (name + ".npy");
  std::vector<float> values((std::filesystem::file_size(path) - 128) / sizeof(float));
  std::ifstream(path, std::ios::binary)
      .seekg(128)
      .read(reinterpret_cast<char*>(values.data()), std::ssize(values) * 4);
  return values;
}

std::vector<float> DrawNoise(const ScatteringOptions& options, uint64_t seed) {
  Random random(seed);
  std::vector<float> image(static_cast<size_t>(options.height) * options.width);
  for (float& pixel : image) pixel = static_cast<float>(random.DrawUniform());
  return image;
}

std::vector<float> ComputeCoefficients(const ScatteringOptions& options,
                                       std::span<const ScatteringPath> paths,
                                       std::span<const float> image) {
  std::vector<float> coefficients(paths.size());
  GetOrThrow(Scattering::Create(options, paths)).TransformImage(image, coefficients);
  return coefficients;
}

double ComputeInnerProduct(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The largest error, as a fraction of the largest expected coefficient of its order.
double ComputeMaxError(std::span<const ScatteringPath> paths, std::span<const float> actual,
                       std::span<const float> expected) {
  std::array<double, 3> largest{};
  for (size_t i = 0; i < paths.size(); ++i) {
    largest[paths[i].size()] = std::max<double>(largest[paths[i].size()], std::abs(expected[i]));
  }
  double max_error = 0;
  for (size_t i = 0; i < paths.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]) / largest[paths[i].size()];
    if (!(error <= max_error)) max_error = error;
    if (std::isnan(max_error)) break;
  }
  return max_error;
}

TEST(Scattering, MatchesKymatioOnEveryTarget) {
  const std::vector<std::pair<std::string, ScatteringOptions>> references = {
      {"periodic_32x64_J3_L4", {32, 64, Boundary::kPeriodic, 3, 4}},
      {"periodic_64x64_J6_L8", {64, 64, Boundary::kPeriodic, 6, 8}},
      {"reflect_50x37_J2_L6", {50, 37, Boundary::kReflect, 2, 6}},
      {"reflect_64x64_J3_L8", {64, 64, Boundary::kReflect, 3, 8}},
      {"reflect_64x64_J6_L8", {64, 64, Boundary::kReflect, 6, 8}}};
  for (const auto& reference : references) {
    const std::string& name = reference.first;
    const ScatteringOptions& options = reference.second;
    const std::vector<ScatteringPath> paths = ListPaths(options, 2);
    const std::vector<float> images = ReadReference(name + "_input");
    const std::vector<float> expected = ReadReference(name + "_mean");
    ASSERT_EQ(expected.size(), 3 * paths.size());
    ForEachSimdTarget([&] {
      Scattering scattering = GetOrThrow(Scattering::Create(options, paths));
      std::vector<float> actual(paths.size());
      for (size_t i = 0, size = images.size() / 3; i < 3; ++i) {
        scattering.TransformImage(std::span(images).subspan(i * size, size), actual);
        const double error =
            ComputeMaxError(paths, actual, std::span(expected).subspan(i * paths.size()));
        EXPECT_LT(error, 1e-6) << name << ", image " << i;
      }
    });
  }
}

TEST(Scattering, ChosenPathsEqualThoseOfTheWholeTransform) {
  const ScatteringOptions options{45, 45, Boundary::kReflect, 3, 8};
  const std::vector<ScatteringPath> paths = ListPaths(options, 2);
  const std::vector<float> image = DrawNoise(options, 1);
  const std::vector<float> all = ComputeCoefficients(options, paths, image);
  const std::vector<ScatteringPath> chosen = {paths[200], paths[3], paths[0], paths[200]};
  EXPECT_THAT(ComputeCoefficients(options, chosen, image),
              testing::ElementsAre(all[200], all[3], all[0], all[200]));
}

TEST(Scattering, ScalesWithTheImageFromTinyToHuge) {
  const ScatteringOptions options{32, 32, Boundary::kPeriodic, 5, 4};
  const std::vector<ScatteringPath> paths = ListPaths(options, 2);
  const std::vector<float> expected = ComputeCoefficients(options, paths, DrawNoise(options, 2));
  for (const float factor : {1e-28F, 1e28F}) {
    std::vector<float> image = DrawNoise(options, 2);
    for (float& pixel : image) pixel *= factor;
    std::vector<float> actual = ComputeCoefficients(options, paths, image);
    for (float& coefficient : actual) coefficient /= factor;
    EXPECT_LT(ComputeMaxError(paths, actual, expected), 1e-5);
  }
}

TEST(Scattering, FlatImageHasOnlyItsMean) {
  const ScatteringOptions options{16, 16, Boundary::kPeriodic, 1, 2};
  EXPECT_THAT(ComputeCoefficients(options, ListPaths(options, 2), std::vector<float>(256, 3)),
              testing::ElementsAre(3, 0, 0));
}

TEST(Scattering, StripesExciteTheWaveletOfTheirAngleAndWavelength) {
  const ScatteringOptions options{64, 64, Boundary::kPeriodic, 4, 8};
  const std::vector<ScatteringPath> paths = ListPaths(options, 1);
  std::vector<float> image;
  for (int y = 0; y < 64; ++y) {
    for (int x = 0; x < 64; ++x) image.push_back(std::sin(std::numbers::pi * (x + y) / 8));
  }
  const std::vector<float> actual = ComputeCoefficients(options, paths, image);
  const Wavelet best = paths[std::ranges::max_element(actual) - actual.begin()].at(0);
  EXPECT_EQ(best.scale, 2);
  EXPECT_DOUBLE_EQ(GetWaveletAngle(best.orientation, 8), std::numbers::pi / 4);
}

// The gradient runs on FFTW, so this also checks the SIMD transform at awkward sizes: a coefficient
// is homogeneous of degree 1, and so equals its gradient times the image.
TEST(ScatteringGradient, AgreesWithTheTransformAtAnySize) {
  Random random(5);
  for (int trial = 0; trial < 24; ++trial) {
    const auto draw = [&](int low, int count) {
      return low + static_cast<int>(random.DrawIndex(count));
    };
    const ScatteringOptions options{draw(3, 70), draw(8, 70),
                                    trial % 2 == 0 ? Boundary::kPeriodic : Boundary::kReflect,
                                    draw(1, 3), draw(1, 4)};
    const std::vector<ScatteringPath> paths = ListPaths(options, 2);
    const std::vector<float> image = DrawNoise(options, trial);
    std::vector<float> weights(paths.size());
    for (size_t i = 1; i < weights.size(); ++i)
      weights[i] = static_cast<float>(random.DrawUniform());
    const double expected =
        ComputeInnerProduct(ScatteringGradient(options, paths).Evaluate(image, weights), image);
    ForEachSimdTarget([&] {
      EXPECT_NEAR(ComputeInnerProduct(ComputeCoefficients(options, paths, image), weights),
                  expected, 2e-5 * expected)
          << options.height << "x" << options.width;
    });
  }
}

TEST(ScatteringGradient, MatchesFiniteDifferences) {
  for (const Boundary boundary : {Boundary::kPeriodic, Boundary::kReflect}) {
    const ScatteringOptions options{12, 18, boundary, 3, 4};
    const std::vector<ScatteringPath> paths = ListPaths(options, 2);
    const std::vector<float> image = DrawNoise(options, 6);
    Random random(7);
    std::vector<float> weights(paths.size());
    for (float& weight : weights) weight = static_cast<float>(random.DrawNormal());
    const std::vector<float> gradient = ScatteringGradient(options, paths).Evaluate(image, weights);
    const auto shifted = [&](size_t pixel, float step) {
      std::vector<float> moved = image;
      moved[pixel] += step;
      return ComputeInnerProduct(ComputeCoefficients(options, paths, moved), weights);
    };
    for (size_t pixel = 0; pixel < image.size(); pixel += 5) {
      EXPECT_NEAR((shifted(pixel, 0.004F) - shifted(pixel, -0.004F)) / 0.008, gradient[pixel],
                  0.01 * std::ranges::max(gradient));
    }
  }
}

TEST(Scattering, ErrorsNameTheCause) {
  EXPECT_THAT(ValidateOptions({32, 32, Boundary::kPeriodic, 6, 8}).message(),
              HasSubstr("at least 64"));
  EXPECT_THAT(ValidateOptions({32, 32, Boundary::kPeriodic, 2, 0}).message(),
              HasSubstr("orientations"));
  EXPECT_THAT(ValidateOptions({9000, 9000, Boundary::kPeriodic, 2, 8}).message(),
              HasSubstr("limit"));
  const std::vector<ScatteringPath> descending = {{{1, 0}, {0, 0}}};
  EXPECT_FALSE(Scattering::Create({32, 32}, descending).ok());
}

}  // namespace
}  // namespace onset
