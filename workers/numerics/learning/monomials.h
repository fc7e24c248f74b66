#pragma once

#include <span>
#include <vector>

namespace onset::learning {

// The power of each variable.
using Monomial = std::vector<int>;

double EvaluateMonomial(const Monomial& monomial, std::span<const double> variables);

// The monomials up to `degree` with no power above `max_powers`, by ascending degree from 0. A
// degree above 1 is omitted if the total would exceed `max_count`.
std::vector<Monomial> ListMonomials(const std::vector<int>& max_powers, int degree, int max_count);

}  // namespace onset::learning
