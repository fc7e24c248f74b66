#include "workers/numerics/learning/monomials.h"

namespace onset::learning {

double EvaluateMonomial(const Monomial& monomial, std::span<const double> variables) {
  double value = 1;
  for (size_t i = 0; i < monomial.size(); ++i) {
    for (int power = 0; power < monomial[i]; ++power) value *= variables[i];
  }
  return value;
}

std::vector<Monomial> ListMonomials(const std::vector<int>& max_powers, int degree, int max_count) {
  std::vector<Monomial> all = {Monomial(max_powers.size())};
  for (size_t begin = 0; degree > 0; --degree) {
    const size_t end = all.size();
    for (size_t lower = begin; lower < end; ++lower) {
      // Raising only the last variable present, or a later one, makes each monomial once.
      for (int i = static_cast<int>(max_powers.size()) - 1; i >= 0; --i) {
        Monomial raised = all[lower];
        if (++raised[i] <= max_powers[i]) all.push_back(raised);
        if (raised[i] > 1) break;
      }
    }
    if (std::ssize(all) > max_count && begin > 0) {
      all.resize(end);
      break;
    }
    begin = end;
  }
  return all;
}

}  // namespace onset::learning
