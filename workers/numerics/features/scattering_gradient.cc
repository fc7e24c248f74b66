#include "workers/numerics/features/scattering_gradient.h"

#include <algorithm>
#include <cmath>

namespace onset {
namespace {

using Spectrum = std::vector<std::complex<float>>;

int GetLevel(const ScatteringPath& path) { return path.empty() ? 0 : path.back().scale; }

}  // namespace

ScatteringGradient::ScatteringGradient(const ScatteringOptions& options,
                                       std::span<const ScatteringPath> paths)
    : width_(options.width), bank_(options), paths_(paths.begin(), paths.end()) {
  for (int level = 0; level < options.scale_count; ++level) {
    const std::vector<float> across = bank_.columns().ComputePoolingWeights(level);
    std::vector<float> pooling;
    for (const float row : bank_.rows().ComputePoolingWeights(level)) {
      for (const float column : across) pooling.push_back(row * column);
    }
    levels_.push_back({{bank_.rows().size(level), bank_.columns().size(level)}, pooling});
  }
  for (const ScatteringPath& path : paths) {
    ScatteringPath prefix;
    for (const Wavelet& wavelet : path) {
      nodes_[prefix].children.insert(wavelet);
      taps_[wavelet].try_emplace(GetLevel(prefix));
      prefix.push_back(wavelet);
    }
  }
  for (auto& [wavelet, by_level] : taps_) {
    const std::vector<float> spectrum = bank_.ComputeSpectrum(wavelet);
    for (auto& [level, taps] : by_level) taps = ComputeTaps(spectrum, level, wavelet.scale);
  }
}

std::vector<ScatteringGradient::Tap> ScatteringGradient::ComputeTaps(
    const std::vector<float>& spectrum, int from, int to) const {
  const ScatteringAxis& rows = bank_.rows();
  const ScatteringAxis& columns = bank_.columns();
  std::vector<Tap> taps;
  for (int y = 0; y < rows.size(from); ++y) {
    for (int x = 0; x < columns.size(from); ++x) {
      const float gain = bank_.GetGain(spectrum, from, y, x);
      if (gain == 0) continue;
      taps.push_back({.from = y * columns.size(from) + x,
                      .to = y % rows.size(to) * columns.size(to) + x % columns.size(to),
                      .gain = gain});
    }
  }
  return taps;
}

std::vector<float> ScatteringGradient::Evaluate(std::span<const float> image,
                                                std::span<const float> weights) {
  for (auto& [path, node] : nodes_) node.weight = 0;
  for (size_t i = 0; i < paths_.size(); ++i) nodes_[paths_[i]].weight += weights[i];
  std::vector<size_t> pixels;
  std::vector<float> padded;
  for (const size_t y : bank_.rows().pixels()) {
    for (const int x : bank_.columns().pixels()) {
      padded.push_back(image[pixels.emplace_back(y * width_ + x)]);
    }
  }
  const std::vector<float> padded_gradient = BackpropagatePath({}, padded);
  std::vector<float> gradient(image.size());
  for (size_t i = 0; i < pixels.size(); ++i) gradient[pixels[i]] += padded_gradient[i];
  return gradient;
}

std::vector<float> ScatteringGradient::BackpropagatePath(const ScatteringPath& path,
                                                         const std::vector<float>& modulus) {
  const Node& node = nodes_[path];
  Level& level = levels_[GetLevel(path)];
  std::vector<float> gradient = level.pooling;
  for (float& derivative : gradient) derivative *= node.weight;
  if (node.children.empty()) return gradient;

  std::ranges::copy(modulus, level.fft.values().begin());
  level.fft.RunForward();
  const Spectrum spectrum(level.fft.values().begin(), level.fft.values().end());
  Spectrum spectrum_gradient(spectrum.size());
  for (const Wavelet& wavelet : node.children) {
    const std::vector<Tap>& taps = taps_[wavelet][GetLevel(path)];
    Fft2d& fft = levels_[wavelet.scale].fft;
    const std::span<std::complex<float>> values = fft.values();
    std::ranges::fill(values, 0);
    for (const Tap& tap : taps) values[tap.to] += tap.gain * spectrum[tap.from];
    fft.RunBackward();
    const Spectrum response(values.begin(), values.end());
    std::vector<float> moduli(response.size());
    std::ranges::transform(response, moduli.begin(), [](std::complex<float> z) {
      return std::sqrt(z.real() * z.real() + z.imag() * z.imag());
    });

    ScatteringPath child_path = path;
    child_path.push_back(wavelet);
    const std::vector<float> derivatives = BackpropagatePath(child_path, moduli);
    // The gradient of |z| is z / |z|, and each transform is the other's adjoint.
    for (size_t i = 0; i < moduli.size(); ++i) {
      values[i] = moduli[i] > 0 ? response[i] * (derivatives[i] / moduli[i]) : 0;
    }
    fft.RunForward();
    for (const Tap& tap : taps) spectrum_gradient[tap.from] += tap.gain * values[tap.to];
  }
  std::ranges::copy(spectrum_gradient, level.fft.values().begin());
  level.fft.RunBackward();
  for (size_t i = 0; i < gradient.size(); ++i) gradient[i] += level.fft.values()[i].real();
  return gradient;
}

}  // namespace onset
