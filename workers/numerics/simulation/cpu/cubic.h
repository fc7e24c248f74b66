// Reactions of two species that are polynomials of degree three or less.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "workers/numerics/formula/graph.h"

namespace onset::simulation {

enum Monomial { kOne, kU, kV, kUU, kUV, kVV, kUUU, kUUV, kUVV, kVVV, kMonomialCount };

// Coefficients, indexed by Monomial.
using Cubic = std::array<double, kMonomialCount>;

// Expands the two `rates` in u and v, which are inputs 0 and 1. Returns nullopt if they are not
// cubics, or if expansion could cause cancellation, as in (u - 300)^3.
std::optional<std::array<Cubic, 2>> ExpandCubics(const formula::Graph& graph,
                                                 std::span<const formula::Expression> rates);

}  // namespace onset::simulation
