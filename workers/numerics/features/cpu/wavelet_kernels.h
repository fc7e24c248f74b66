// The SIMD steps of the scattering cascade, and the layouts that they work on.
#pragma once

#include <cstdint>
#include <vector>

#include "workers/numerics/features/cpu/strip_fft.h"

namespace onset {

// One level of the cascade.
//
// Its images are (height, image_pitch). Its spectra are transposed, (width, spectrum_pitch), and
// each of their rows holds the real parts and then, from `imaginary_offset`, the imaginary parts.
// The padding of both must be finite.
struct CascadeGrid {
  CascadeGrid(std::vector<float> weights_of_rows, std::vector<float> weights_of_columns);

  int height;
  int width;
  ptrdiff_t image_pitch;
  ptrdiff_t imaginary_offset;
  ptrdiff_t spectrum_pitch;
  StripFft vertical;
  StripFft horizontal;
  // The pooling weights: (height) and (image_pitch).
  std::vector<float> row_weights;
  std::vector<float> column_weights;
};

// Multiplies a spectrum by a wavelet and folds it onto a smaller grid, which subsamples the
// response. Each vector of the output is a sum of terms, gains times a vector of the input.
struct FoldedFilter {
  // The number of terms of each output vector: (strip, row of the spectrum).
  std::vector<int32_t> term_counts;
  // Each term's offset in the input, and its gains: (term) and (term, lane).
  std::vector<int32_t> offsets;
  std::vector<float> gains;
  // CascadeGrid::imaginary_offset of the input.
  ptrdiff_t imaginary_offset = 0;
};

// The kernels of one SIMD target. `work` holds GetWorkSize floats.
struct WaveletKernels {
  int lane_count;
  void (*compute_spectrum)(const CascadeGrid& grid, const float* image, float* spectrum,
                           float* work);
  // Returns the pooled modulus of the response, which lies on `grid`, and stores that modulus as
  // an image unless `modulus` is null. The image `mask`, unless null, multiplies what is pooled.
  float (*compute_response)(const CascadeGrid& grid, const FoldedFilter& filter,
                            const float* spectrum, const float* mask, float* modulus, float* work);
};

// The kernels of the best SIMD target that this processor supports.
WaveletKernels GetWaveletKernels();

}  // namespace onset
