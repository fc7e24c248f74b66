#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "tests/unit/support.h"
#include "workers/numerics/features/measure_queue.h"
#include "workers/numerics/features/occlusion.h"
#include "workers/numerics/features/pixels.h"
#include "workers/numerics/features/series.h"

namespace onset {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

TEST(Pixels, MatchPlainLoopsAtEveryLength) {
  Random random(1);
  for (const int size : {1, 3, 15, 16, 17, 511, 513, 1100}) {
    std::vector<float> image(size);
    for (float& pixel : image) pixel = static_cast<float>(random.DrawNormal());
    std::vector<float> incomplete = image;
    std::vector<float> mask(size, 1);
    std::vector<float> expected = image;
    double sum = image[0];
    double count = 1;
    for (int i = 1; i < size; ++i) {
      const int64_t kind = random.DrawIndex(6);
      if (kind == 0) mask[i] = 0;
      if (kind == 1) incomplete[i] = NAN;
      if (kind == 2) incomplete[i] = -INFINITY;
      if (kind <= 2) expected[i] = 7;
      sum += kind > 2 ? image[i] : 0;
      count += kind > 2 ? 1 : 0;
    }
    ForEachSimdTarget([&] {
      EXPECT_EQ(ComputePixelRange(image).low, std::ranges::min(image));
      EXPECT_EQ(ComputePixelRange(image).high, std::ranges::max(image));
      EXPECT_NEAR(MeasureVisible(incomplete, mask).mean, sum / count, 1e-6);
      EXPECT_EQ(MeasureVisible(incomplete, mask).fraction, count / size);
      std::vector<float> filled(size);
      FillHidden(incomplete, mask, 7, filled);
      EXPECT_EQ(filled, expected);
    });
  }
}

TEST(MeasureQueue, GivesTheSameValuesOnSeveralCores) {
  constexpr int kSide = 48;
  const MeasurerOptions options = {
      .scattering = {.height = kSide, .width = kSide, .scale_count = 3}};
  const std::vector<Feature> features = {
      {.measure = Feature::Measure::kScattering, .paths = {{{0, 1}, {2, 3}}}},
      {.measure = Feature::Measure::kGradient},
      {.measure = Feature::Measure::kBand, .band = 2}};
  const std::vector<float> mask = DrawSquaresMask(kSide, kSide, Random(1));
  ExpectSameOnSeveralCores([&] {
    MeasureQueue queue(GetOrThrow(Measurer::Create(options, features)), int64_t{kSide} * kSide);
    Array<float> values({151, std::ssize(features)});
    std::vector<float> frame(mask.size());
    Random random(2);
    for (int i = 0; i < values.row_count(); ++i) {
      for (float& pixel : frame) pixel = static_cast<float>(random.DrawNormal());
      queue.AddFrame(frame, i % 3 == 0 ? mask : std::span<const float>(), values.GetRow(i));
    }
    queue.Flush();
    EXPECT_THAT(values.values, testing::Each(testing::Gt(0)));
    return values.values;
  });
}

TEST(Occlusion, PolygonsHaveTheAreaOfFourToSixSides) {
  const auto has_area = [](int side_count) {
    return testing::DoubleNear(side_count / 8.0 * std::sin(2 * std::numbers::pi / side_count),
                               0.005);
  };
  for (int seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(ComputePixelRange(DrawPolygonMask(120, 200, Random(seed))).mean,
                testing::AnyOf(has_area(4), has_area(5), has_area(6)));
  }
}

TEST(Occlusion, SquaresHidePartOfTheImage) {
  for (int seed = 0; seed < 50; ++seed) {
    const int64_t hidden = std::ranges::count(DrawSquaresMask(64, 64, Random(seed)), 0.0F);
    EXPECT_GE(hidden, 8 * 8);
    EXPECT_LE(hidden, 6 * 20 * 20);
  }
}

TEST(SmoothSeries, KeepsLinesAndSpreadsSpikes) {
  Array<float> series({7, 2}, {0, 0, 1, 0, 2, 0, 3, 8, 4, 0, 5, 0, 6, 0});
  SmoothSeries(series, 2);
  EXPECT_THAT(series.values, ElementsAre(0, 0, 1, 0, 2, 2, 3, 4, 4, 2, 5, 0, 6, 0));
  SmoothSeries(series, 99);
  EXPECT_THAT(series.GetRow(3)[1], FloatEq(8.0F / 7));
}

}  // namespace
}  // namespace onset
