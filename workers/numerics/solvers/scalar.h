// Zeros and maxima of functions of one variable.
#pragma once

#include <functional>

namespace onset::continuation {

using ScalarFunction = std::function<double(double)>;

// A sign change of `f` in [low, high]. `at_low` and `at_high` are its values at the endpoints, and
// must not have the same sign. The search ends early if `f` returns 0.
double FindZero(const ScalarFunction& f, double low, double high, double at_low, double at_high);

struct Maximum {
  double position = 0;
  double value = 0;
};
// A local maximum of `f`, with a position error of about 1e-8 * (high - low).
Maximum FindMaximum(const ScalarFunction& f, double low, double high);

}  // namespace onset::continuation
