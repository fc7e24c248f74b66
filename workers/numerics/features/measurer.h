// Computes the features of a frame.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "workers/numerics/features/power_bands.h"
#include "workers/numerics/features/scattering.h"

namespace onset {

inline constexpr int kRegionCount = 9;

struct Feature {
  enum class Measure { kMean, kRegionMean, kScattering, kGradient, kBand };

  int channel = 0;
  Measure measure = Measure::kMean;
  // kScattering is the mean of these paths' coefficients.
  std::vector<ScatteringPath> paths;
  int band = 0;
  // kRegionMean averages one square of a 3 by 3 grid, whose sides are 1/16 of the image's and at
  // least 2 pixels.
  int region = 0;
};

struct MeasurerOptions {
  // Its size and boundary apply to every measure.
  ScatteringOptions scattering;
  // The side length of a pixel, by which gradients are divided.
  double spacing = 1;
  int band_count = 10;
  // Treat hidden pixels as zeros, rather than as unknown.
  bool zero_hidden = false;
};

// Hidden pixels are excluded from means and gradients. Before filtering they are set to the visible
// mean; Fourier power is then divided by the visible fraction, and scattering is pooled under the
// mask. Not thread-safe.
class Measurer {
 public:
  static absl::StatusOr<Measurer> Create(const MeasurerOptions& options,
                                         std::vector<Feature> features);

  // `frame` is (channel, row, column), and `mask` is as for MeasureVisible. `values` has one entry
  // for each feature; those of a channel with no visible pixel are NaN.
  void MeasureFrame(std::span<const float> frame, std::span<const float> mask,
                    std::span<float> values);

 private:
  struct Channel {
    std::vector<int> features;
    // The total over its features.
    size_t path_count = 0;
    bool has_bands = false;
  };

  Measurer() = default;
  void MeasureChannel(int index, std::span<const float> image, std::span<const float> mask,
                      std::span<float> values);

  void UpdateScatteringMask(std::span<const float> image, std::span<const float> mask,
                            bool is_all_visible);

  MeasurerOptions options_;
  std::vector<Feature> features_;
  std::vector<Channel> channels_;
  std::optional<Scattering> scattering_;
  std::optional<PowerBands> bands_;
  std::vector<float> filled_;
  std::vector<float> coefficients_;
  // The current mask of `scattering_`.
  std::vector<float> scattering_mask_;
};

}  // namespace onset
