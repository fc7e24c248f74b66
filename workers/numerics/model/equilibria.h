// Equilibria of a vector field at fixed parameters, by methods independent of its units.
#pragma once

#include <optional>
#include <vector>

#include "base/random.h"
#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/model/vector_field.h"

namespace onset::continuation {

// df/dx.
Matrix ComputeStateJacobian(const VectorField& field, std::span<const double> state,
                            std::span<const double> parameters);

// Newton's method from `guess`, to full precision. Returns nullopt if it does not converge.
std::optional<Vector> SolveEquilibrium(const VectorField& field, const Vector& parameters,
                                       const Vector& guess);

struct EquilibriumOptions {
  // Tried first.
  std::vector<Vector> guesses;
  // The number of random guesses after `guesses`.
  int attempt_count = 64;
  // (variable), or empty. Most random guesses have these magnitudes; if empty, from 1e-6 to 1e6.
  Vector magnitudes;
  Random random{0};
};

// The distinct isolated equilibria to which the guesses converge, in the order found.
std::vector<Vector> FindEquilibria(const VectorField& field, const Vector& parameters,
                                   const EquilibriumOptions& options = {});

// Each variable's median nonzero modulus over `equilibria`, which must not be empty. For a variable
// that is always zero, the distance at which the field becomes nonlinear.
Vector EstimateMagnitudes(const VectorField& field, const Vector& parameters,
                          const std::vector<Vector>& equilibria);

}  // namespace onset::continuation
