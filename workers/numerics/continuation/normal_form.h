// Local analysis of bifurcation points. Higher derivatives are finite differences of the exact
// Jacobian.
#pragma once

#include <optional>
#include <vector>

#include "workers/numerics/continuation/problem.h"

namespace onset::continuation {

// The unit eigenvector of the eigenvalue nearest to `value`.
ComplexVector FindEigenvector(const Matrix& matrix, Complex value);

// l1 of Kuznetsov's "Elements of Applied Bifurcation Theory", for an eigenvector of unit length, at
// a Hopf point of the given frequency. It is exactly 0 if its terms cancel to within their error.
double ComputeLyapunovCoefficient(const ContinuationProblem& problem, const Vector& z,
                                  double frequency);

// The point near `z` at which two branches cross, by Moore's (1980) extended system, or nullopt if
// they do not intersect. `problem` has one axis.
std::optional<Vector> RefineBranchPoint(const ContinuationProblem& problem, Vector z);

// Directions, of unit scaled length and normal to `tangent`, in which other branches may leave the
// branch point `z`.
std::vector<Vector> FindBranchingDirections(const ContinuationProblem& problem, const Vector& z,
                                            const Vector& tangent);

}  // namespace onset::continuation
