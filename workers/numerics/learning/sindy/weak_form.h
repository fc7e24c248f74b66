// The weak form of u_t = Σ c·term(u) + D·Δu: both sides are integrated by parts against a smooth
// bump function over a small domain of space and time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/array.h"
#include "base/random.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::sindy {

// The index of each factor's species, ascending, repeated by its power.
using Monomial = std::vector<int>;

// By ascending degree, from 0.
std::vector<Monomial> ListMonomials(int species, int degree);

struct DomainOptions {
  // The highest degree in the species.
  int degree = 3;
  // A domain's frames, and its side in pixels. Small recordings get smaller domains.
  int window = 9;
  int patch = 9;
  // The side of a pixel.
  double spacing = 1;
};

// Averages over one domain.
struct Domain {
  // Of each monomial.
  Vector terms;
  // Of each species: the five-point Laplacian and the time derivative.
  Vector laplacians;
  Vector rates;
  // For each species, the magnitude of the variation that the frames do not resolve, as a rate.
  Vector roughness;
  // Of the domain's run.
  Vector parameters;
};

// Integrates randomly positioned domains of one run, in a single pass over its frames.
class DomainSampler {
 public:
  static constexpr int kMinFrames = 3;

  // `frame_shape` is (species, row, column), and `times` has at least kMinFrames entries.
  DomainSampler(const Shape& frame_shape, std::vector<double> times, Vector parameters, int count,
                const DomainOptions& options, Random random);

  // Frames must be added in order.
  void AddFrame(int64_t frame, std::span<const double> values);

  // Omits the domains that contain a NaN pixel, or whose frames are not evenly spaced.
  std::vector<Domain> TakeDomains() &&;

 private:
  struct Accumulator {
    int64_t first_frame;
    // The index in a plane of its top left pixel.
    int64_t corner;
    Domain sums;
    // The highest-order time difference of each pixel: (pixel, species).
    Vector differences;
  };
  // A pixel of the patch or of its border.
  struct Pixel {
    int64_t offset;
    double bump;
    double laplacian;
  };

  void AccumulateFrame(int64_t step, std::span<const double> values,
                       Accumulator& accumulator) const;

  int64_t species_count_;
  int64_t plane_size_;
  std::vector<double> times_;
  std::vector<Monomial> monomials_;
  // For each frame of a domain: its weight in the average, in the average of the derivative, and in
  // the highest difference.
  Vector average_;
  Vector derivative_;
  Vector difference_;
  std::vector<Pixel> pixels_;
  // Sorted by first frame. The first `finished_count_` are complete.
  std::vector<Accumulator> accumulators_;
  size_t finished_count_ = 0;
};

}  // namespace onset::sindy
