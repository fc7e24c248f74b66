#include "workers/numerics/features/filter_bank.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

namespace onset {
namespace {

using std::numbers::pi;

// Kymatio normalises its filters with this value of pi.
constexpr double kRoundedPi = 3.1415;
// A filter is summed over five periods of the grid, from two before its centre.
constexpr int kPeriodsBefore = 2;
constexpr int kPeriodsAfter = 3;
// Past this many standard deviations a Gaussian is below 1e-9.
constexpr double kSupportRadius = 6.5;
constexpr float kNegligibleGain = 1e-6F;

int WrapIndex(int position, int size) { return (position % size + size) % size; }

// Mirrors about the centres of the first and last pixels.
int ReflectIndex(int position, int size) {
  const int wrapped = WrapIndex(position, std::max(2 * (size - 1), 1));
  return wrapped < size ? wrapped : 2 * (size - 1) - wrapped;
}

// The offsets from a filter's centre that count, from `first` up to but not including `last`.
struct Support {
  Support(double sigma, int size)
      : first(static_cast<int>(std::max<double>(-kSupportRadius * sigma, -kPeriodsBefore * size))),
        last(static_cast<int>(std::min<double>(kSupportRadius * sigma + 1, kPeriodsAfter * size))) {
  }

  int first;
  int last;
};

}  // namespace

int64_t GetPaddedSize(int pixels, const ScatteringOptions& options) {
  const int64_t stride = int64_t{1} << options.scale_count;
  return options.boundary == Boundary::kReflect ? (pixels / stride + 2) * stride : pixels;
}

double GetWaveletAngle(int orientation, int orientation_count) {
  const int first = std::max(orientation_count / 2 - 1, 0);
  return (first - orientation) * pi / orientation_count;
}

ScatteringAxis::ScatteringAxis(int pixels, const ScatteringOptions& options)
    : boundary_(options.boundary), sizes_{static_cast<int>(GetPaddedSize(pixels, options))} {
  for (int level = 1; level <= options.scale_count; ++level) {
    sizes_.push_back(sizes_.back() % 2 == 0 ? sizes_.back() / 2 : sizes_.back());
  }
  const int margin = (size(0) - pixels) / 2;
  for (int i = 0; i < size(0); ++i) pixels_.push_back(ReflectIndex(i - margin, pixels));
}

// Under reflection Kymatio blurs with a Gaussian, samples the last level and drops the sample at
// each end. The mean of the other samples is a sum of the Gaussian's shifts.
std::vector<float> ScatteringAxis::ComputePoolingWeights(int level) const {
  const int count = size(level);
  const int sample_count = sizes_.back();
  std::vector<float> weights(count, 1.0F / static_cast<float>(count));
  if (boundary_ == Boundary::kPeriodic || sample_count <= 2) return weights;

  const double sigma = 0.4 * size(0) / sample_count;
  Fft2d gaussian(1, size(0));
  std::ranges::fill(gaussian.values(), 0);
  const Support support(sigma, size(0));
  for (int x = support.first; x < support.last; ++x) {
    gaussian.values()[WrapIndex(x, size(0))] += static_cast<float>(
        std::exp(-0.5 * x * x / (sigma * sigma)) / (std::sqrt(2 * kRoundedPi) * sigma));
  }
  gaussian.RunForward();

  Fft2d comb(1, count);
  std::ranges::fill(comb.values(), 0);
  for (int sample = 1; sample < sample_count - 1; ++sample) {
    comb.values()[sample * (count / sample_count)] =
        1.0F / static_cast<float>(count * (sample_count - 2));
  }
  comb.RunForward();
  for (int bin = 0; bin < count; ++bin) {
    comb.values()[bin] *= gaussian.values()[GetFullBin(level, bin)].real();
  }
  comb.RunBackward();
  for (int i = 0; i < count; ++i) weights[i] = comb.values()[i].real();
  return weights;
}

FilterBank::FilterBank(const ScatteringOptions& options)
    : orientation_count_(options.orientation_count),
      rows_(options.height, options),
      columns_(options.width, options),
      fft_(rows_.size(0), columns_.size(0)) {}

// psi(r) = g(r) (exp(i xi.r) - beta), where g is a Gaussian that is 1 / slant times as wide across
// xi as along it, and beta makes the sum zero.
std::vector<float> FilterBank::ComputeSpectrum(const Wavelet& wavelet) {
  const int height = rows_.size(0);
  const int width = columns_.size(0);
  const double sigma = std::ldexp(0.8, wavelet.scale);
  const double xi = std::ldexp(0.75 * pi, -wavelet.scale);
  const double slant = 4.0 / orientation_count_;
  const double angle = GetWaveletAngle(wavelet.orientation, orientation_count_);
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  const Support down(sigma * std::hypot(cosine, sine / slant), height);
  const Support right(sigma * std::hypot(sine, cosine / slant), width);

  const std::span<std::complex<float>> psi = fft_.values();
  std::ranges::fill(psi, 0);
  std::vector<float> envelope(psi.size());
  std::complex<double> carrier_sum = 0;
  double envelope_sum = 0;
  const std::complex<double> phase_step = std::polar(1.0, xi * sine);
  for (int y = down.first; y < down.last; ++y) {
    std::complex<double> carrier = std::polar(1.0, xi * (y * cosine + right.first * sine));
    const size_t row = static_cast<size_t>(WrapIndex(y, height)) * width;
    for (int x = right.first; x < right.last; ++x, carrier *= phase_step) {
      const double along = (y * cosine + x * sine) / sigma;
      const double across = (x * cosine - y * sine) * slant / sigma;
      const double distance = along * along + across * across;
      if (distance > kSupportRadius * kSupportRadius) continue;
      const double g = std::exp(-0.5 * distance);
      psi[row + WrapIndex(x, width)] += std::complex<float>(g * carrier);
      envelope[row + WrapIndex(x, width)] += static_cast<float>(g);
      carrier_sum += g * carrier;
      envelope_sum += g;
    }
  }
  const std::complex<float> beta(carrier_sum / envelope_sum);
  for (size_t i = 0; i < psi.size(); ++i) psi[i] -= beta * envelope[i];
  fft_.RunForward();

  const auto norm = static_cast<float>(slant / (2 * kRoundedPi * sigma * sigma));
  float largest = 0;
  for (const std::complex<float> gain : psi) largest = std::max(largest, std::abs(gain.real()));
  std::vector<float> spectrum(psi.size());
  for (size_t i = 1; i < psi.size(); ++i) {
    if (std::abs(psi[i].real()) > kNegligibleGain * largest) spectrum[i] = psi[i].real() * norm;
  }
  return spectrum;
}

}  // namespace onset
