// SINDyCP (Nicolaou and others, 2023): sparse equations for fields, with the parameters in the
// library. Each monomial and the species' own Laplacian appear alone and times each parameter.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "workers/numerics/learning/sindy/weak_form.h"

namespace onset::sindy {

struct FitOptions {
  // A term is eliminated if the others reproduce it to within this fraction of the rate, or to
  // within the residual. 0 keeps every term.
  double threshold = 1e-3;
  Progress progress = IgnoreProgress;
};

// For each species, a matrix of shape (1 + parameters, monomials + 1). Row 0 holds the terms
// without a parameter, and the last column the Laplacian.
using Equations = std::vector<Matrix>;

// A parameter that is the same in every domain gets no terms.
absl::StatusOr<Equations> FitEquations(std::span<const Domain> domains, const FitOptions& options);

// For each species, Σ|error in the rate| / Σ|rate|, with the domain weights of the fit.
Vector ComputeRelativeResiduals(const Equations& equations, std::span<const Domain> domains);

// One species' reaction and diffusion coefficient, as formulas.
std::string FormatReaction(const Matrix& equation, const std::vector<Monomial>& monomials,
                           const std::vector<std::string>& species,
                           const std::vector<std::string>& parameters);
std::string FormatDiffusion(const Matrix& equation, const std::vector<std::string>& parameters);

}  // namespace onset::sindy
