#include "workers/numerics/learning/sindy/regression.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/solvers/backward_elimination.h"

namespace onset::sindy {
namespace {

constexpr int kDenseRounds = 12;
constexpr int kSparseRounds = 8;
// A term is kept only if it explains this fraction of the residual's norm.
constexpr double kResidualFraction = 0.3;

// Downweights domains whose frames do not resolve the field in time. Roughness is relative to each
// species' typical rate.
Vector ComputeDomainWeights(std::span<const Domain> domains) {
  constexpr double kRoughnessFloor = 0.03;
  Vector mean_square(domains.front().rates.size(), 1e-300);
  for (const Domain& domain : domains) {
    for (size_t s = 0; s < mean_square.size(); ++s) {
      mean_square[s] += std::pow(domain.rates[s], 2) / static_cast<double>(domains.size());
    }
  }
  Vector domain_weights;
  for (const Domain& domain : domains) {
    double square = 0;
    for (size_t s = 0; s < mean_square.size(); ++s) {
      square += std::pow(domain.roughness[s], 2) / mean_square[s];
    }
    domain_weights.push_back(
        1 / (std::sqrt(square / static_cast<double>(mean_square.size())) + kRoughnessFloor));
  }
  return domain_weights;
}

// library·coefficients = rates, with a row for each domain, scaled by `domain_weights`.
struct Problem {
  Problem(std::span<const Domain> domains, const Vector& domain_weights, int species) {
    for (const Domain& domain : domains) {
      const double weight = domain_weights[library.row_count++];
      for (size_t p = 0; p <= domain.parameters.size(); ++p) {
        const double factor = weight * (p == 0 ? 1 : domain.parameters[p - 1]);
        for (const double term : domain.terms) library.values.push_back(factor * term);
        library.values.push_back(factor * domain.laplacians[species]);
      }
      rates.push_back(weight * domain.rates[species]);
    }
    library.column_count = static_cast<int>(library.values.size() / library.row_count);
  }

  Vector ComputeResiduals(const Vector& coefficients) const {
    Vector residuals = MultiplyMatrix(library, coefficients);
    AddScaled(-1, rates, residuals);
    return residuals;
  }

  Matrix library;
  Vector rates;
};

// The square roots of Cauchy weights, at a scale of three median residuals. The median is weighted
// by |rates|, or stationary domains would determine it.
Vector ComputeRobustWeights(const Vector& residuals, const Vector& rates) {
  std::vector<std::pair<double, double>> ranked;
  double remaining = 0;
  for (size_t i = 0; i < rates.size(); ++i) {
    remaining += ranked.emplace_back(std::abs(residuals[i]), std::abs(rates[i])).second / 2;
  }
  std::ranges::sort(ranked);
  auto median = ranked.begin();
  while (median + 1 != ranked.end() && (remaining -= median->second) > 0) ++median;
  Vector weights;
  for (const double residual : residuals) {
    weights.push_back(1 / std::hypot(1, residual / (3 * median->first + 1e-300)));
  }
  return weights;
}

Vector SolveWeighted(Problem problem, const Vector& weights, double threshold) {
  for (int i = 0; i < problem.library.row_count; ++i) {
    for (double& entry : problem.library.GetRow(i)) entry *= weights[i];
    problem.rates[i] *= weights[i];
  }
  const Matrix columns = TransposeMatrix(problem.library);
  const Matrix inverse = InvertGramMatrix(MultiplyMatrix(columns, problem.library));
  Vector coefficients = MultiplyMatrix(inverse, MultiplyMatrix(columns, problem.rates));
  // One step of iterative refinement recovers the digits that the normal equations lose.
  AddScaled(
      -1, MultiplyMatrix(inverse, MultiplyMatrix(columns, problem.ComputeResiduals(coefficients))),
      coefficients);
  if (threshold == 0) return coefficients;
  const double tolerance =
      std::max(threshold * ComputeNorm(problem.rates),
               kResidualFraction * ComputeNorm(problem.ComputeResiduals(coefficients)));
  EliminateTerms(inverse, tolerance * tolerance, coefficients);
  return coefficients;
}

// Zeroes the columns that would only repeat those without a parameter.
void DropFixedParameters(std::span<const Domain> domains, Matrix& library) {
  const Vector& first = domains.front().parameters;
  const size_t block = library.column_count / (first.size() + 1);
  for (size_t p = 0; p < first.size(); ++p) {
    const auto differs = [&](const Domain& domain) { return domain.parameters[p] != first[p]; };
    if (std::ranges::any_of(domains, differs)) continue;
    for (int i = 0; i < library.row_count; ++i) {
      std::ranges::fill(library.GetRow(i).subspan((p + 1) * block, block), 0);
    }
  }
}

// Appends the terms of one column, each a coefficient, perhaps a parameter, and `factors`.
void AddTerms(const Matrix& equation, int column, const std::vector<std::string>& parameters,
              const std::vector<std::string>& factors, std::string& sum) {
  for (int row = 0; row < equation.row_count; ++row) {
    const double coefficient = equation(row, column);
    if (coefficient == 0) continue;
    std::vector<std::string> product = {fmt::format("{:.6g}", std::abs(coefficient))};
    if (row > 0) product.push_back(parameters[row - 1]);
    product.insert(product.end(), factors.begin(), factors.end());
    if (coefficient < 0 || !sum.empty()) sum += sum.empty() ? "-" : coefficient < 0 ? " - " : " + ";
    sum += absl::StrJoin(product, "*");
  }
}

}  // namespace

absl::StatusOr<Equations> FitEquations(std::span<const Domain> domains, const FitOptions& options) {
  if (domains.empty())
    return MakeFailedPreconditionError(
        "0 domains have even times and no hidden pixels; expected > 0");
  const Vector domain_weights = ComputeDomainWeights(domains);
  const int species = static_cast<int>(domains.front().rates.size());
  const int factors = static_cast<int>(domains.front().parameters.size()) + 1;
  Equations equations;
  for (int s = 0; s < species; ++s) {
    Problem problem(domains, domain_weights, s);
    if (problem.library.row_count < 2 * problem.library.column_count) {
      return MakeFailedPreconditionError(
          "{} domains are usable; expected at least 2 for each of {} terms", domains.size(),
          problem.library.column_count);
    }
    DropFixedParameters(domains, problem.library);
    Vector weights(domains.size(), 1);
    Vector coefficients;
    for (int round = 0; round < kDenseRounds + kSparseRounds; ++round) {
      if (!options.progress(static_cast<double>(s) / species)) {
        return absl::CancelledError("the regression was cancelled");
      }
      coefficients = SolveWeighted(problem, weights, round < kDenseRounds ? 0 : options.threshold);
      if (!std::isfinite(ComputeNorm(coefficients)))
        return MakeFailedPreconditionError(
            "the coefficients' norm is {}; expected a finite value: check the fields for outliers",
            ComputeNorm(coefficients));
      weights = ComputeRobustWeights(problem.ComputeResiduals(coefficients), problem.rates);
    }
    equations.emplace_back(factors, problem.library.column_count / factors,
                           std::move(coefficients));
  }
  return equations;
}

Vector ComputeRelativeResiduals(const Equations& equations, std::span<const Domain> domains) {
  const Vector domain_weights = ComputeDomainWeights(domains);
  Vector errors;
  for (int s = 0; s < std::ssize(equations); ++s) {
    const Problem problem(domains, domain_weights, s);
    double error = 0;
    double rate = 1e-300;
    for (const double residual : problem.ComputeResiduals(equations[s].values))
      error += std::abs(residual);
    for (const double value : problem.rates) rate += std::abs(value);
    errors.push_back(error / rate);
  }
  return errors;
}

std::string FormatReaction(const Matrix& equation, const std::vector<Monomial>& monomials,
                           const std::vector<std::string>& species,
                           const std::vector<std::string>& parameters) {
  std::string sum;
  for (int m = 0; m < std::ssize(monomials); ++m) {
    std::vector<std::string> factors;
    for (int s = 0; s < std::ssize(species); ++s) {
      const int64_t power = std::ranges::count(monomials[m], s);
      if (power > 0) factors.push_back(species[s] + (power > 1 ? fmt::format("^{}", power) : ""));
    }
    AddTerms(equation, m, parameters, factors, sum);
  }
  return sum.empty() ? "0" : sum;
}

std::string FormatDiffusion(const Matrix& equation, const std::vector<std::string>& parameters) {
  std::string sum;
  AddTerms(equation, equation.column_count - 1, parameters, {}, sum);
  return sum.empty() ? "0" : sum;
}

}  // namespace onset::sindy
