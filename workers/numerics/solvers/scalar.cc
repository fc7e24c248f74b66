#include "workers/numerics/solvers/scalar.h"

#include <boost/math/tools/minima.hpp>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace onset::continuation {

double FindZero(const ScalarFunction& f, double low, double high, double at_low, double at_high) {
  std::uintmax_t max_evaluations = 60;
  const auto is_converged = [&](double a, double b) { return b - a <= 1e-14 * (high - low); };
  const auto [a, b] = boost::math::tools::toms748_solve(f, low, high, at_low, at_high, is_converged,
                                                        max_evaluations);
  return std::midpoint(a, b);
}

Maximum FindMaximum(const ScalarFunction& f, double low, double high) {
  constexpr int kBits = 26;
  const auto [fraction, minimum] = boost::math::tools::brent_find_minima(
      [&](double s) { return -f(std::lerp(low, high, s)); }, 0.0, 1.0, kBits);
  return {std::lerp(low, high, fraction), -minimum};
}

}  // namespace onset::continuation
