#include "workers/numerics/inverse/design/wavelength_selection.h"

#include <cmath>

#include "workers/numerics/model/equilibria.h"

namespace onset::inverse {

continuation::Dispersion ComputeDispersion(const ReactionSystem& system, const Vector& state,
                                           const Vector& parameters) {
  return {continuation::ComputeStateJacobian(system, state, parameters),
          system.ComputeDiffusion(parameters)};
}

std::optional<double> ComputeSelectionGap(const SteadyEquations& equations, const Tile& tile,
                                          Stencil stencil, const Field& field,
                                          std::span<const double> unknowns) {
  const Vector parameters = equations.InsertUnknowns(tile.parameters, unknowns);
  if (!equations.IsAdmissible(parameters)) return std::nullopt;
  Vector means;
  for (int v = 0; v < field.row_count(); ++v) means.push_back(ComputeMoments(field.GetRow(v)).mean);
  const auto state = continuation::SolveEquilibrium(equations.system(), parameters, means);
  if (!state) return std::nullopt;
  const auto peak = ComputeDispersion(equations.system(), *state, parameters).FindPeak();
  if (!peak) return std::nullopt;
  // A second-order stencil underestimates the wavenumber.
  const double k = tile.wavenumber;
  const double effective = stencil == Stencil::kCompact ? k : k * (1 - k * k / 32);
  return std::log(peak->wavenumber * equations.spacing() / effective);
}

}  // namespace onset::inverse
