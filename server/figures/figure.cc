#include "server/figures/figure.h"

#include <algorithm>
#include <cmath>

namespace onset::figures {

void Series::AddPoint(double at, double value) { AddPoint(at, value, value, value); }

void Series::AddPoint(double at, double value, double from, double to) {
  x.push_back(at);
  y.push_back(value);
  low.push_back(from);
  high.push_back(to);
}

void Series::AddGap() { AddPoint(NAN, NAN); }

Series& Panel::AddSeries(Mark mark, int colour, const std::string& title) {
  return series.emplace_back(Series{.mark = mark, .colour = colour, .title = title});
}

Series& Panel::AddNextSeries(Mark mark, const std::string& title) {
  const auto colour = static_cast<int>(series.size());
  return AddSeries(mark, colour, colour < kColourCount ? title : "");
}

std::optional<Interval> ComputeRange(std::span<const float> values, std::optional<Interval> known) {
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    known = known ? Interval{std::min(known->low, value), std::max(known->high, value)}
                  : Interval{value, value};
  }
  return known;
}

Image MakeImage(std::span<const float> pixels, int64_t height, int64_t width, double spacing,
                int64_t side) {
  const int64_t y_factor = (height + side - 1) / side, x_factor = (width + side - 1) / side;
  Image image{.pixels = Array<float>({height / y_factor, width / x_factor})};
  const Shape& shape = image.pixels.shape;
  const auto weight = 1 / static_cast<float>(y_factor * x_factor);
  for (int64_t y = 0; y < shape[0] * y_factor; ++y) {
    const std::span<float> row = image.pixels.GetRow(y / y_factor);
    for (int64_t x = 0; x < shape[1] * x_factor; ++x)
      row[x / x_factor] += weight * pixels[y * width + x];
  }
  image.right = static_cast<double>(shape[1] * x_factor) * spacing;
  image.bottom = static_cast<double>(shape[0] * y_factor) * spacing;
  image.scale = ComputeRange(image.pixels.values).value_or(Interval());
  return image;
}

void FitImages(Figure& figure, double side) {
  const Image& first = *figure.panels[0].image;
  // The aspect ratio is clamped, so that a thin strip is visible.
  const double aspect =
      std::clamp(std::abs((first.bottom - first.top) / (first.right - first.left)), 0.2, 5.0);
  figure.width = side * std::min(1.0, 1 / aspect);
  figure.height = side * std::min(1.0, aspect);
}

}  // namespace onset::figures
