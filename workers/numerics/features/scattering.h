// The two-dimensional wavelet scattering transform (Bruna and Mallat, 2013), pooled over the image.
//
// A coefficient is the spatial mean of x, of |x * psi1| or of ||x * psi1| * psi2|. The Morlet
// filters, the subsampling and the padding are Kymatio's. Under reflection the mean is that of
// Kymatio's output map, which weighs the middle of the image a little more than its edges.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/model/boundary.h"

namespace onset {

struct ScatteringOptions {
  int height = 0;
  int width = 0;
  Boundary boundary = Boundary::kPeriodic;
  // J. Scale j = 0 .. J - 1 has a wavelength of 8/3 * 2^j pixels. 2^J may not exceed the longer
  // side.
  int scale_count = 4;
  // L.
  int orientation_count = 8;
};

struct Wavelet {
  int scale = 0;
  int orientation = 0;

  auto operator<=>(const Wavelet&) const = default;
};

// Up to two wavelets, of increasing scale. Their number is the coefficient's order.
using ScatteringPath = std::vector<Wavelet>;

// Every path of order 0 to `order`, in Kymatio's sequence.
std::vector<ScatteringPath> ListPaths(const ScatteringOptions& options, int order);

// From 1 to 6 scales, with 2^J at most a quarter of the shorter side.
int ChooseScaleCount(int height, int width);

absl::Status ValidateOptions(const ScatteringOptions& options);

// The approximate peak memory of a Scattering.
int64_t EstimateScatteringBytes(const ScatteringOptions& options);

// The number of threads for images of `pixels` pixels: the core count, limited so that the
// additional workspaces total at most 250 MB.
int64_t GetMaxThreads(int64_t pixels);

// Computes the coefficients of the given paths only. Not thread-safe; copies have their own
// workspace and common filters.
class Scattering {
 public:
  static absl::StatusOr<Scattering> Create(const ScatteringOptions& options,
                                           std::span<const ScatteringPath> paths);
  // For several sets of paths, such as one per channel, with common filters and workspace.
  static absl::StatusOr<Scattering> CreateShared(
      const ScatteringOptions& options, const std::vector<std::vector<ScatteringPath>>& path_sets);
  Scattering(const Scattering& other);
  Scattering(Scattering&&) noexcept;
  Scattering& operator=(Scattering&&) noexcept;
  ~Scattering();

  // Applies to subsequent images. `mask` (height, width) is 1 for a visible pixel and 0 for one
  // filled with the mean; empty means all visible. Filling attenuates a modulus U approximately by
  // the mask m blurred to U's scale, so a coefficient becomes the least-squares c in U = c m, which
  // is mean(m U) / mean(m^2).
  void SetMask(std::span<const float> mask);

  // `image` is (height, width) and finite. `coefficients` has one entry for each path of the set
  // with index `path_set`.
  void TransformImage(std::span<const float> image, std::span<float> coefficients,
                      int path_set = 0);

 private:
  class Cascade;
  explicit Scattering(std::unique_ptr<Cascade> cascade);

  std::unique_ptr<Cascade> cascade_;
};

}  // namespace onset
