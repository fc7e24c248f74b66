#pragma once

#include <span>

namespace onset {

// x' = f(x, p), in the user's units of state, parameter and time. Implemented by equations and by
// learned models. Its methods are thread-safe.
class VectorField {
 public:
  virtual ~VectorField() = default;

  virtual int state_size() const = 0;
  virtual int parameter_count() const = 0;

  virtual void Evaluate(std::span<const double> state, std::span<const double> parameters,
                        std::span<double> rate) const = 0;

  // As Evaluate, with the exact derivatives: `jacobian` is [df/dx | df/dp], row-major, of shape
  // (state_size, state_size + parameter_count).
  virtual void Linearize(std::span<const double> state, std::span<const double> parameters,
                         std::span<double> rate, std::span<double> jacobian) const = 0;

  // As Linearize, at `count` points. `states` is (variable, point), and `values` is (entry, point),
  // where the entries are those of the rate and then those of the Jacobian.
  virtual void LinearizeBatch(size_t count, std::span<const double> states,
                              std::span<const double> parameters, std::span<double> values) const;
};

}  // namespace onset
