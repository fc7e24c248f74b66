#include "workers/numerics/features/occlusion.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace onset {

std::vector<float> DrawPolygonMask(int height, int width, Random random) {
  const int64_t side_count = 4 + random.DrawIndex(3);
  const double sector = 2 * std::numbers::pi / static_cast<double>(side_count);
  const double rotation = random.DrawUniform(0, sector);
  const double apothem = std::cos(sector / 2);
  std::vector<float> mask(static_cast<size_t>(height) * width, 1);
  for (int side = 0; side < side_count; ++side) {
    const double down = std::sin(rotation + side * sector) / height;
    const double right = std::cos(rotation + side * sector) / width;
    auto pixel = mask.begin();
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x, ++pixel) {
        if ((2 * y + 1 - height) * down + (2 * x + 1 - width) * right > apothem) *pixel = 0;
      }
    }
  }
  return mask;
}

std::vector<float> DrawSquaresMask(int height, int width, Random random) {
  const int min_side = std::min(height, width) / 8;
  const int max_side = std::min(height, width) * 5 / 16;
  std::vector<float> mask(static_cast<size_t>(height) * width, 1);
  for (int64_t squares = 3 + random.DrawIndex(4); squares > 0; --squares) {
    const int64_t side = min_side + random.DrawIndex(max_side - min_side + 1);
    const int64_t top = random.DrawIndex(height - side + 1);
    const int64_t left = random.DrawIndex(width - side + 1);
    for (int64_t y = top; y < top + side; ++y) std::fill_n(&mask[y * width + left], side, 0.0F);
  }
  return mask;
}

}  // namespace onset
