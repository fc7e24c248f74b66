// The plan of an FFT along a vertical strip of an image, with one column per SIMD lane.
//
// Scattering's transforms are too small for FFTW to vectorise well, and its other steps run while a
// strip is in cache. strip_fft-inl.h executes the plan; scattering_bench compares it with FFTW.
#pragma once

#include <algorithm>
#include <complex>
#include <vector>

namespace onset {

// The widest vector that the kernels use, in floats.
inline constexpr int kMaxLanes = 16;

inline constexpr int RoundUp(int count, int unit) { return (count + unit - 1) / unit * unit; }

// Decimation in frequency, in place.
struct StripFft {
  // Splits each block of `radix` * `stride` rows into `radix` blocks of `stride` rows.
  struct Pass {
    int radix = 0;
    int stride = 0;
    // exp(-2 pi i k m / (radix * stride)), for k < stride and 0 < m < radix.
    std::vector<std::complex<float>> twiddles;
    // exp(2 pi i m / radix), for m < radix.
    std::vector<std::complex<float>> roots;
  };

  explicit StripFft(int row_count);

  int size;
  std::vector<Pass> passes;
  // The output row of each bin, zero-padded to a multiple of kMaxLanes.
  std::vector<int> row_of_bin;
};

// The workspace of a two-dimensional transform in either axis order, in floats.
inline size_t GetWorkSize(int height, int width) {
  const size_t side = RoundUp(std::max(height, width), kMaxLanes);
  const size_t area = size_t{1} * RoundUp(height, kMaxLanes) * RoundUp(width, kMaxLanes);
  return 2 * (area + side + 2 * side * kMaxLanes);
}

}  // namespace onset
