// Reductions over the pixels of a non-empty image.
#pragma once

#include <span>

namespace onset {

struct PixelRange {
  float low = 0;
  float high = 0;
  double mean = 0;
};

// `image` must be finite.
PixelRange ComputePixelRange(std::span<const float> image);

struct VisiblePixels {
  // NaN if no pixel is visible.
  double mean = 0;
  double fraction = 0;
};

// A pixel is visible if it is finite, and `mask` is empty or non-zero there.
VisiblePixels MeasureVisible(std::span<const float> image, std::span<const float> mask);

// Copies `image` to `out`, with `value` in each pixel that is not visible.
void FillHidden(std::span<const float> image, std::span<const float> mask, float value,
                std::span<float> out);

struct GradientSum {
  double sum = 0;
  double count = 0;
};

// Accumulates the norm of (below - pixel, right - pixel) over `pixels`, skipping NaN.
void AddGradients(std::span<const float> pixels, const float* below, const float* right,
                  GradientSum& gradients);

}  // namespace onset
