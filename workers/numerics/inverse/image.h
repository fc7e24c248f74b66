// Operations on the channels of a pattern, in which NaN marks a hidden pixel.
#pragma once

#include <limits>
#include <span>

#include "base/array.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::inverse {

inline constexpr double kHidden = std::numeric_limits<double>::quiet_NaN();

// (variable, row, column).
using Field = Array<double>;

struct Window {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;
};

// Of the values that are not NaN; all zero if there are none.
struct Moments {
  int64_t count = 0;
  double mean = 0;
  double deviation = 0;
};
Moments ComputeMoments(std::span<const double> values);

Matrix GetChannel(const Field& field, int variable);
Field CropField(const Field& field, const Window& window);
// Copies `part` into `window` of `whole`.
void PasteField(const Field& part, const Window& window, Field& whole);
// The mean of the visible pixels of each block of `factor` by `factor`.
Field BinField(const Field& field, int factor);

// Gaussian weights of sum 1, out to 2.5 `sigma` on each side.
Vector MakeGaussianKernel(double sigma);
// Convolves with kernel ⊗ kernel at every `stride`th pixel, with zero padding.
Matrix ConvolveImage(std::span<const double> image, int width, std::span<const double> kernel,
                     int stride = 1);
// The Gaussian mean of the visible pixels around each pixel; NaN if the kernel covers none.
Matrix BlurImage(const Matrix& image, double sigma);
// Each hidden pixel takes the mean of the nearest visible ones, or 0 if none is visible.
Matrix FillHiddenPixels(Matrix image);

}  // namespace onset::inverse
