// The definition of the scattering transform: its grids, filters and pooling weights.
#pragma once

#include <vector>

#include "workers/numerics/features/scattering.h"
#include "workers/numerics/linalg/fft.h"

namespace onset {

// One axis of the padded image, at each level of subsampling. Level j holds the responses to the
// wavelets of scale j.
class ScatteringAxis {
 public:
  ScatteringAxis(int pixels, const ScatteringOptions& options);

  // Each level has half the size of the previous one, unless that is odd, as a periodic image's may
  // be.
  int size(int level) const { return sizes_[level]; }
  // The pixel that each position of level 0 copies.
  const std::vector<int>& pixels() const { return pixels_; }
  // The bin of level 0 that has the frequency of `bin` of `level`.
  int GetFullBin(int level, int bin) const {
    const int frequency = GetSignedFrequency(bin, size(level));
    return frequency < 0 ? frequency + size(0) : frequency;
  }
  // A coefficient is the sum of its response times the weights of both axes.
  std::vector<float> ComputePoolingWeights(int level) const;

 private:
  Boundary boundary_;
  std::vector<int> sizes_;
  std::vector<int> pixels_;
};

// The size of an axis at level 0.
int64_t GetPaddedSize(int pixels, const ScatteringOptions& options);

// The angle of a wavelet's wave vector in radians, from the image's downward axis to its rightward.
double GetWaveletAngle(int orientation, int orientation_count);

// Morlet wavelets in the Fourier domain, where they are real.
class FilterBank {
 public:
  explicit FilterBank(const ScatteringOptions& options);

  const ScatteringAxis& rows() const { return rows_; }
  const ScatteringAxis& columns() const { return columns_; }

  // The gain of `wavelet` at the frequencies of level 0: (rows, columns). Gains below 1e-6 of the
  // maximum are set to zero, so that coarse filters are sparse.
  std::vector<float> ComputeSpectrum(const Wavelet& wavelet);

  // The gain for bin (`row`, `column`) of `level`, including the inverse transform's normalisation.
  float GetGain(const std::vector<float>& spectrum, int level, int row, int column) const {
    const size_t bin = static_cast<size_t>(rows_.GetFullBin(level, row)) * columns_.size(0) +
                       columns_.GetFullBin(level, column);
    return spectrum[bin] / static_cast<float>(rows_.size(level) * columns_.size(level));
  }

 private:
  int orientation_count_;
  ScatteringAxis rows_;
  ScatteringAxis columns_;
  Fft2d fft_;
};

}  // namespace onset
