// Gauss-Newton iteration over the fields and the unknown parameters together.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "base/progress.h"
#include "workers/numerics/inverse/tile_fit.h"
#include "workers/numerics/solvers/summary.h"

namespace onset::inverse {

// In bytes. The Cholesky factors of tiles beyond it are recomputed instead of cached.
inline constexpr int64_t kFactorBudget = int64_t{256} << 20;

struct Estimate {
  Vector unknowns;
  // One for each tile.
  std::vector<Field> fields;
  Stencil stencil = Stencil::kFivePoint;
  // See TileFit. A low value widens the basin of convergence, and tolerates an unsteady pattern.
  double penalty_weight = 4;
  // If positive, the cost includes (selection_weight·ComputeSelectionGap)² of the first tile.
  double selection_weight = 0;

  // Set by RefineEstimate. The cost is infinite if the equations cannot be evaluated.
  double cost = std::numeric_limits<double>::infinity();
  ReducedModel model;
  // The gradient of ComputeSelectionGap in the unknowns.
  Vector selection_gradient;
  bool has_converged = false;
};

struct GaussNewtonOptions {
  int max_iterations = 30;
  // Fits only the fields.
  bool fix_unknowns = false;
  // Terminates with kNoDescent once the cost is predicted to stay above this.
  double max_cost = std::numeric_limits<double>::infinity();
  Progress progress = IgnoreProgress;
};

// A trust-region method, which updates `estimate` in place.
solvers::Summary RefineEstimate(const Problem& problem, const GaussNewtonOptions& options,
                                Estimate& estimate);

// The cost of a step of one standard deviation at a hidden pixel. It regularises undetermined
// pixels, and is small relative to the noise `variance`.
inline double ComputeHiddenDamping(double variance) { return 0.01 * std::min(1.0, variance); }

// The number of visible values, less the number of free boundary values.
double CountDegreesOfFreedom(const Tile& tile, const SteadyEquations& equations);
double CountDegreesOfFreedom(const Problem& problem);

// The scale of each unknown: the larger of its magnitude and the value at which its term is 1/20 of
// the Laplacian.
Vector ComputeSizes(const Estimate& estimate);
// Multiplies entry (i, j) by sizes[i]·sizes[j].
Matrix ScaleMatrix(Matrix matrix, const Vector& sizes);

}  // namespace onset::inverse
