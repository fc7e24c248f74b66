#include "workers/numerics/inverse/design/texture.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>

#include "base/status.h"
#include "workers/numerics/features/scattering.h"
#include "workers/numerics/inverse/image.h"
#include "workers/numerics/linalg/fft.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::inverse {
namespace {

// A ring must have this many times the power of the noise. White noise on 16×16 pixels stays below.
constexpr double kMinContrast = 8;
// A standard deviation below this fraction of the mean is single-precision rounding error.
constexpr double kMinVariation = 1e-6;

// Tukey's window: flat over the middle half.
double ComputeTaper(int index, int size) {
  const double edge = std::min(index + 0.5, size - index - 0.5) / size;
  return edge >= 0.25 ? 1 : std::pow(std::sin(2 * std::numbers::pi * edge), 2);
}

struct PowerSums {
  void Add(double x) {
    squares += x * x;
    cubes += x * x * x;
    fourths += x * x * x * x;
  }

  double squares = 0;
  double cubes = 0;
  double fourths = 0;
};

// The spectrum of a tapered image, padded with zeros. Its rings are one bin of the longer side
// apart.
class Spectrum {
 public:
  Spectrum(const Matrix& image, const Moments& moments)
      : height_(PadSize(image.row_count)),
        width_(PadSize(image.column_count)),
        fft_(height_, width_) {
    std::ranges::fill(fft_.values(), 0);
    for (int y = 0; y < image.row_count; ++y) {
      for (int x = 0; x < image.column_count; ++x) {
        if (std::isnan(image(y, x))) continue;
        const double taper = ComputeTaper(y, image.row_count) * ComputeTaper(x, image.column_count);
        fft_.values()[y * width_ + x] = taper * (image(y, x) - moments.mean) / moments.deviation;
        taper_.Add(taper);
      }
    }
    fft_.RunForward();
  }

  // Ring r has a wavelength of side() / r pixels.
  int side() const { return std::max(height_, width_); }

  // The mean power on each ring.
  Vector ComputeRingPower() {
    Vector power(side() / 2);
    Vector counts(power.size());
    ForEachBin([&](double radius, std::complex<float>& value) {
      const size_t ring = std::lround(radius);
      if (ring >= power.size()) return;
      power[ring] += std::norm(value);
      ++counts[ring];
    });
    for (size_t ring = 0; ring < power.size(); ++ring) power[ring] /= counts[ring];
    return power;
  }

  // The centroid of the strongest bins near the radius `ring`.
  double FindCentroid(double ring) {
    double moment = 0;
    double weights = 0;
    ForEachBin([&](double radius, std::complex<float>& value) {
      const double offset = (radius / ring - 1) / 0.25;
      if (std::abs(offset) > 2) return;
      const double weight = std::pow(std::norm(value), 2) * std::exp(-std::pow(offset, 4));
      moment += weight * radius;
      weights += weight;
    });
    return moment / weights;
  }

  // The skewness and kurtosis of the image, filtered to `ring`. Overwrites the spectrum.
  std::pair<double, double> ComputeShapeMoments(double ring) {
    ForEachBin([&](double radius, std::complex<float>& value) {
      value *= radius > 2 * ring ? 0 : std::exp(-std::pow((radius / ring - 1.05) / 0.45, 6));
    });
    fft_.RunBackward();
    PowerSums sums;
    for (const std::complex<float> value : fft_.values()) sums.Add(value.real());
    const double variance = sums.squares / taper_.squares;
    return {sums.cubes / taper_.cubes / std::pow(variance, 1.5),
            sums.fourths / taper_.fourths / (variance * variance)};
  }

 private:
  static int PadSize(unsigned size) { return std::bit_ceil(size < 256 ? 2 * size : size); }

  template <typename Visit>
  void ForEachBin(Visit visit) {
    for (int y = 0; y < height_; ++y) {
      const double ky = GetSignedFrequency(y, height_) * 1.0 * side() / height_;
      for (int x = 0; x < width_; ++x) {
        const double kx = GetSignedFrequency(x, width_) * 1.0 * side() / width_;
        visit(std::sqrt(kx * kx + ky * ky), fft_.values()[y * width_ + x]);
      }
    }
  }

  int height_;
  int width_;
  Fft2d fft_;
  PowerSums taper_;
};

// The Gaussian mean of `values` around the ring `centre`, with the relative width `width`.
double ComputeLocalMean(const Vector& values, double centre, double width) {
  double sum = 0;
  double weights = 0;
  for (size_t ring = 1; ring < values.size(); ++ring) {
    const double weight = std::exp(-std::pow((ring / centre - 1) / width, 2) / 2);
    sum += weight * values[ring];
    weights += weight;
  }
  return sum / weights;
}

// The ring, from `first` on, with the most variance per octave: this weighting suppresses uneven
// lighting. It is refined to the centroid of its peak.
double FindStrongestRing(const Vector& power, double noise, int first) {
  Vector energy(power.size());
  for (size_t ring = 0; ring < power.size(); ++ring) energy[ring] = ring * (power[ring] - noise);
  double centre = first;
  double max_strength = 0;
  for (size_t ring = first; ring < power.size(); ++ring) {
    const double strength = ring * ComputeLocalMean(energy, ring, 0.1);
    if (strength > max_strength) std::tie(centre, max_strength) = std::pair(ring, strength);
  }
  if (max_strength == 0) return centre;
  Vector squares(power.size());
  Vector moments(power.size());
  for (size_t ring = 0; ring < power.size(); ++ring) {
    squares[ring] = std::pow(std::max(0.0, energy[ring]), 2);
    moments[ring] = ring * squares[ring];
  }
  for (int pass = 0; pass < 3; ++pass) {
    centre = ComputeLocalMean(moments, centre, 0.2) / ComputeLocalMean(squares, centre, 0.2);
  }
  return centre;
}

absl::StatusOr<Vector> ComputeInvariantScattering(const Matrix& image, int scales) {
  const ScatteringOptions options = {.height = image.row_count,
                                     .width = image.column_count,
                                     .boundary = Boundary::kReflect,
                                     .scale_count = scales};
  const std::vector<ScatteringPath> paths = ListPaths(options, 2);
  ONSET_ASSIGN_OR_RETURN(Scattering scattering, Scattering::Create(options, paths));
  const Moments moments = ComputeMoments(image.values);
  std::vector<float> standard;
  for (const double value : FillHiddenPixels(image).values) {
    standard.push_back(moments.deviation > 0 ? (value - moments.mean) / moments.deviation : 0);
  }
  std::vector<float> coefficients(paths.size());
  scattering.TransformImage(standard, coefficients);

  std::map<ScatteringPath, double> sums;
  for (size_t i = 0; i < paths.size(); ++i) {
    ScatteringPath path = paths[i];
    if (path.empty()) continue;
    const int turn = options.orientation_count - path[0].orientation;
    for (Wavelet& wavelet : path) {
      wavelet.orientation = (wavelet.orientation + turn) % options.orientation_count;
    }
    sums[path] += coefficients[i];
  }
  Vector invariants;
  for (const auto& [path, sum] : sums) invariants.push_back(sum);
  return invariants;
}

}  // namespace

std::string GetName(PatternType type) {
  if (type == PatternType::kNone) return "none";
  return type == PatternType::kSpots ? "spots" : "stripes";
}

Texture MeasureTexture(const Matrix& image) {
  const Moments moments = ComputeMoments(image.values);
  if (!(moments.deviation > kMinVariation * std::abs(moments.mean))) return {};
  Spectrum spectrum(image, moments);
  const Vector power = spectrum.ComputeRingPower();
  const Vector outer(power.begin() + power.size() * 3 / 4, power.end());
  const double noise = statistics::ComputeMedian(outer, statistics::Interpolation::kHigher);
  // Fewer than one and a half periods do not make a pattern.
  const int first =
      std::ceil(1.5 * spectrum.side() / std::max(image.row_count, image.column_count));
  const double ring = FindStrongestRing(power, noise, first);
  if (!(ComputeLocalMean(power, ring, 0.1) > kMinContrast * noise)) return {};
  const double centre = spectrum.FindCentroid(ring);
  const auto [skewness, kurtosis] = spectrum.ComputeShapeMoments(centre);
  return {.type = std::abs(skewness) > kSpotSkewness ? PatternType::kSpots : PatternType::kStripes,
          .wavelength = spectrum.side() / centre,
          .skewness = skewness,
          .kurtosis = kurtosis};
}

absl::StatusOr<double> ComputeScatteringDistance(const Matrix& a, const Matrix& b) {
  const int scales = std::min(ChooseScaleCount(a.row_count, a.column_count),
                              ChooseScaleCount(b.row_count, b.column_count));
  ONSET_ASSIGN_OR_RETURN(const Vector reference, ComputeInvariantScattering(a, scales));
  ONSET_ASSIGN_OR_RETURN(Vector difference, ComputeInvariantScattering(b, scales));
  AddScaled(-1, reference, difference);
  return ComputeNorm(difference) / ComputeNorm(reference);
}

}  // namespace onset::inverse
