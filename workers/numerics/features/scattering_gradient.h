// The derivative of scattering coefficients with respect to the image.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "workers/numerics/features/filter_bank.h"

namespace onset {

// Reverse-mode differentiation of the cascade. Not thread-safe.
class ScatteringGradient {
 public:
  // The arguments must be valid for Scattering::Create.
  ScatteringGradient(const ScatteringOptions& options, std::span<const ScatteringPath> paths);

  // The gradient of the sum over paths of weights[i] * coefficient[i], of the image's shape.
  std::vector<float> Evaluate(std::span<const float> image, std::span<const float> weights);

 private:
  // Adds gain * bin `from` of the input's spectrum to bin `to` of the response's.
  struct Tap {
    int32_t from;
    int32_t to;
    float gain;
  };
  struct Level {
    Fft2d fft;
    // (row, column)
    std::vector<float> pooling;
  };
  struct Node {
    float weight = 0;
    std::set<Wavelet> children;
  };

  std::vector<Tap> ComputeTaps(const std::vector<float>& spectrum, int from, int to) const;
  // The gradient with respect to `modulus`, which is the cascade's output for `path`.
  std::vector<float> BackpropagatePath(const ScatteringPath& path,
                                       const std::vector<float>& modulus);

  int width_;
  FilterBank bank_;
  std::vector<ScatteringPath> paths_;
  std::vector<Level> levels_;
  // Every path and its prefixes.
  std::map<ScatteringPath, Node> nodes_;
  // By wavelet, and by the level of the spectrum that it filters.
  std::map<Wavelet, std::map<int, std::vector<Tap>>> taps_;
};

}  // namespace onset
