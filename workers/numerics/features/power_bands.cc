#include "workers/numerics/features/power_bands.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "workers/numerics/features/pixels.h"

namespace onset {

PowerBands::PowerBands(int height, int width, Boundary boundary, int band_count)
    : height_(height),
      width_(width),
      band_count_(band_count),
      copy_count_(boundary == Boundary::kReflect ? 2 : 1),
      fft_(copy_count_ * height, copy_count_ * width) {
  // In cycles per pixel.
  const double lowest = 1.0 / std::max({height, width, 3});
  const auto frequency = [](int bin, int size) {
    return 1.0 * GetSignedFrequency(bin, size) / size;
  };
  for (int y = 0; 2 * y <= copy_count_ * height; ++y) {
    const int weight = 2 * y % (copy_count_ * height) == 0 ? 1 : 2;
    for (int x = 0; x < copy_count_ * width; ++x) {
      const double k =
          std::hypot(frequency(y, copy_count_ * height), frequency(x, copy_count_ * width));
      const auto nearest = std::lround((k - lowest) / (0.5 - lowest) * (band_count - 1));
      const int band = std::clamp(static_cast<int>(nearest), 0, band_count - 1);
      if (x == 0 || band != runs_.back().band) runs_.push_back({band, 0, weight});
      ++runs_.back().length;
    }
  }
}

std::vector<double> PowerBands::ComputePowers(std::span<const float> image) {
  std::vector<double> powers(band_count_);
  const PixelRange range = ComputePixelRange(image);
  if (range.low == range.high) return powers;
  const auto mirror = [](int i, int size) { return i < size ? i : 2 * size - 1 - i; };
  const std::span<std::complex<float>> modes = fft_.values();
  const auto mean = static_cast<float>(range.mean);
  auto out = modes.begin();
  for (int y = 0; y < copy_count_ * height_; ++y) {
    const float* row = &image[static_cast<size_t>(mirror(y, height_)) * width_];
    out = std::transform(row, row + width_, out, [mean](float pixel) { return pixel - mean; });
    if (copy_count_ == 2) out = std::reverse_copy(out - width_, out, out);
  }
  fft_.RunForward();
  modes[0] = 0;
  const double scale = 1.0 / static_cast<double>(modes.size());
  const auto power = [](std::complex<double> z) {
    return z.real() * z.real() + z.imag() * z.imag();
  };
  for (auto mode = modes.begin(); const auto [band, length, weight] : runs_) {
    powers[band] += weight * scale * scale *
                    std::transform_reduce(mode, mode + length, 0.0, std::plus(), power);
    mode += length;
  }
  return powers;
}

}  // namespace onset
