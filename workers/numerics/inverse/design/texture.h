// Descriptors of a pattern that are invariant to brightness, contrast, translation and rotation.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::inverse {

// Mazes count as stripes, and holes as spots.
enum class PatternType { kNone, kStripes, kSpots };

std::string GetName(PatternType type);

struct Texture {
  // kNone, with the other fields zero, if no ring of the spectrum exceeds the noise.
  PatternType type = PatternType::kNone;
  // The centre of the strongest ring of the spectrum, in pixels.
  double wavelength = 0;
  // Of the image filtered to that ring, which drops the harmonics that a camera's response adds:
  // 0 for stripes, 0.82 for a hexagonal lattice of bright spots, and -0.82 for dark ones.
  double skewness = 0;
  // Of the filtered image: 1.5 for stripes, and 2.25 for a square lattice, whose skewness is also
  // 0.
  double kurtosis = 0;
};

// The type is kSpots if |skewness| exceeds this.
inline constexpr double kSpotSkewness = 0.35;

// NaN marks a hidden pixel, here and below.
Texture MeasureTexture(const Matrix& image);

// |a - b| / |a| for the scattering coefficients of orders 1 and 2 of the standardised images,
// summed over rotations. The images may differ in size.
absl::StatusOr<double> ComputeScatteringDistance(const Matrix& a, const Matrix& b);

}  // namespace onset::inverse
