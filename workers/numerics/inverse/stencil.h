// Discrete forms of Δu + g = 0 on three by three pixels.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "workers/numerics/linalg/matrix.h"

namespace onset::inverse {

enum class Stencil {
  kFivePoint,  // the standard Laplacian of second order, which most simulations use
  kCompact,    // Collatz's, of fourth order: for measurements and finely resolved simulations
  kNinePoint,  // the isotropic Laplacian of second order
};

inline constexpr std::array kStencils = {Stencil::kFivePoint, Stencil::kCompact,
                                         Stencil::kNinePoint};

inline std::string GetName(Stencil stencil) {
  if (stencil == Stencil::kFivePoint) return "five-point";
  return stencil == Stencil::kCompact ? "compact" : "nine-point";
}

// The equation at pixel i is the sum over taps of state·u[i + offset] + source·g[i + offset].
struct Tap {
  int offset = 0;
  double state = 0;
  double source = 0;
};

// In order of offset, for an image of `width` columns.
inline std::vector<Tap> MakeTaps(Stencil stencil, int width, bool has_diffusion) {
  if (!has_diffusion) return {{.source = 1}};
  const double corner = stencil == Stencil::kFivePoint ? 0 : 1.0 / 6;
  const double smoothing = stencil == Stencil::kCompact ? 1.0 / 12 : 0;
  // Indexed by the Manhattan distance from the centre.
  const std::array state = {4 * corner - 4, 1 - 2 * corner, corner};
  const std::array source = {1 - 4 * smoothing, smoothing, 0.0};
  std::vector<Tap> taps;
  for (int y = -1; y <= 1; ++y) {
    for (int x = -1; x <= 1; ++x) {
      const int steps = y * y + x * x;
      if (state[steps] != 0) taps.push_back({y * width + x, state[steps], source[steps]});
    }
  }
  return taps;
}

// Adds the equation's value to `sums` at each pixel whose taps are all in range. Empty `states`
// means zero.
inline void ApplyTaps(std::span<const Tap> taps, std::span<const double> states,
                      std::span<const double> sources, std::span<double> sums) {
  const int margin = taps.back().offset;
  const size_t count = sums.size() - 2 * margin;
  for (const auto [offset, state, source] : taps) {
    if (state != 0 && !states.empty()) {
      AddScaled(state, states.subspan(margin + offset, count), sums.subspan(margin));
    }
    if (source != 0)
      AddScaled(source, sources.subspan(margin + offset, count), sums.subspan(margin));
  }
}

}  // namespace onset::inverse
