#include "workers/numerics/inverse/image.h"

#include <algorithm>
#include <cmath>

namespace onset::inverse {
namespace {

// Convolves down the columns, keeps every `stride`th row, and transposes.
Matrix ConvolveColumns(std::span<const double> image, int width, std::span<const double> kernel,
                       int stride) {
  const int height = image.size() / width;
  const int radius = kernel.size() / 2;
  Matrix result(width, (height + stride - 1) / stride);
  Vector sums(width);
  for (int row = 0; row < height; row += stride) {
    std::ranges::fill(sums, 0);
    for (int y = std::max(0, row - radius); y <= std::min(height - 1, row + radius); ++y) {
      AddScaled(kernel[y - row + radius], image.subspan(y * width, width), sums);
    }
    const int kept = row / stride;
    for (int x = 0; x < width; ++x) result(x, kept) = sums[x];
  }
  return result;
}

int64_t GetOffset(const Field& field, int64_t variable, int64_t row, int64_t column) {
  return (variable * field.shape[1] + row) * field.shape[2] + column;
}

}  // namespace

Moments ComputeMoments(std::span<const double> values) {
  Moments moments;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    ++moments.count;
    moments.mean += value;
  }
  if (moments.count == 0) return moments;
  moments.mean /= moments.count;
  double squares = 0;
  for (const double value : values) {
    if (!std::isnan(value)) squares += (value - moments.mean) * (value - moments.mean);
  }
  moments.deviation = std::sqrt(squares / moments.count);
  return moments;
}

Matrix GetChannel(const Field& field, int variable) {
  const std::span<const double> values = field.GetRow(variable);
  return Matrix(field.shape[1], field.shape[2], {values.begin(), values.end()});
}

Field CropField(const Field& field, const Window& window) {
  Field part({field.row_count(), window.height, window.width});
  for (int v = 0; v < field.row_count(); ++v) {
    for (int y = 0; y < window.height; ++y) {
      std::copy_n(&field.values[GetOffset(field, v, window.top + y, window.left)], window.width,
                  &part.values[GetOffset(part, v, y, 0)]);
    }
  }
  return part;
}

void PasteField(const Field& part, const Window& window, Field& whole) {
  for (int v = 0; v < part.row_count(); ++v) {
    for (int y = 0; y < window.height; ++y) {
      std::copy_n(&part.values[GetOffset(part, v, y, 0)], window.width,
                  &whole.values[GetOffset(whole, v, window.top + y, window.left)]);
    }
  }
}

Field BinField(const Field& field, int factor) {
  if (factor == 1) return field;
  Field binned({field.row_count(), field.shape[1] / factor, field.shape[2] / factor});
  for (int y = 0; y < binned.shape[1]; ++y) {
    for (int x = 0; x < binned.shape[2]; ++x) {
      const Field block = CropField(field, {y * factor, x * factor, factor, factor});
      for (int v = 0; v < field.row_count(); ++v) {
        const Moments moments = ComputeMoments(block.GetRow(v));
        binned.values[GetOffset(binned, v, y, x)] = moments.count > 0 ? moments.mean : kHidden;
      }
    }
  }
  return binned;
}

Vector MakeGaussianKernel(double sigma) {
  const int radius = std::ceil(2.5 * sigma);
  Vector kernel;
  for (int i = -radius; i <= radius; ++i) kernel.push_back(std::exp(-i * i / (2 * sigma * sigma)));
  const double sum = std::reduce(kernel.begin(), kernel.end());
  for (double& weight : kernel) weight /= sum;
  return kernel;
}

Matrix ConvolveImage(std::span<const double> image, int width, std::span<const double> kernel,
                     int stride) {
  const Matrix half = ConvolveColumns(image, width, kernel, stride);
  return ConvolveColumns(half.values, half.column_count, kernel, stride);
}

Matrix BlurImage(const Matrix& image, double sigma) {
  Vector values = image.values;
  Vector visible(values.size(), 1);
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) values[i] = visible[i] = 0;
  }
  const Vector kernel = MakeGaussianKernel(sigma);
  Matrix blurred = ConvolveImage(values, image.column_count, kernel);
  const Matrix weights = ConvolveImage(visible, image.column_count, kernel);
  for (size_t i = 0; i < values.size(); ++i) blurred.values[i] /= weights.values[i];
  return blurred;
}

Matrix FillHiddenPixels(Matrix image) {
  if (ComputeMoments(image.values).count == 0) return {image.row_count, image.column_count};
  const auto hidden = [](double value) { return std::isnan(value); };
  for (double sigma = 0.6; std::ranges::any_of(image.values, hidden); sigma *= 2) {
    const Matrix blurred = BlurImage(image, sigma);
    for (size_t i = 0; i < image.values.size(); ++i) {
      if (hidden(image.values[i])) image.values[i] = blurred.values[i];
    }
  }
  return image;
}

}  // namespace onset::inverse
