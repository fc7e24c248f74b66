// The wavelength that linear stability theory selects.
#pragma once

#include <optional>

#include "workers/numerics/continuation/dispersion.h"
#include "workers/numerics/inverse/problem.h"
#include "workers/numerics/inverse/stencil.h"

namespace onset::inverse {

continuation::Dispersion ComputeDispersion(const ReactionSystem& system, const Vector& state,
                                           const Vector& parameters);

// log(fastest-growing wavenumber / observed wavenumber), at the uniform state near the mean of
// `field`. Returns nullopt if there is no such state or mode.
std::optional<double> ComputeSelectionGap(const SteadyEquations& equations, const Tile& tile,
                                          Stencil stencil, const Field& field,
                                          std::span<const double> unknowns);

// The standard deviation of ComputeSelectionGap for stripes near their onset.
inline constexpr double kSelectionDeviation = 0.04;

}  // namespace onset::inverse
