// An image's variance, split by wavenumber.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/linalg/fft.h"
#include "workers/numerics/model/boundary.h"

namespace onset {

// The band centres are evenly spaced from one cycle along the longer side to the Nyquist frequency.
// Each Fourier mode is assigned to the nearest, so the powers sum to the variance. With kReflect
// the image is mirrored first, so that its edges add no power.
class PowerBands {
 public:
  PowerBands(int height, int width, Boundary boundary, int band_count);

  // `image` is (height, width).
  std::vector<double> ComputePowers(std::span<const float> image);

 private:
  int height_;
  int width_;
  int band_count_;
  // 2 if mirrored, else 1.
  int copy_count_;
  Fft2d fft_;
  // The band of each mode, run-length encoded, for the rows up to the Nyquist frequency. `weight`
  // accounts for their conjugate rows.
  struct Run {
    int band;
    int length;
    int weight;
  };
  std::vector<Run> runs_;
};

}  // namespace onset
