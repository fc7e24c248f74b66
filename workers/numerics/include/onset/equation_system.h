#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace onset {

// d(variable)/dt = rate + diffusion·Δ(variable). The formulas have the syntax of a `system` step.
struct Equation {
  std::string variable;
  // A formula of the variables and the parameters, such as "a - u + u^2*v".
  std::string rate;
  // A formula of the parameters.
  std::string diffusion = "0";
};

class ReactionSystem;

// A system of equations with values for its parameters. States list the variables in the order of
// the equations. Immutable, thread-safe and cheap to copy.
class EquationSystem {
 public:
  // An InvalidArgument error starts with the invalid key, such as "equations.u: ".
  static absl::StatusOr<EquationSystem> Parse(const std::vector<Equation>& equations,
                                              const std::map<std::string, double>& parameters = {});

  // For the library's own use.
  const ReactionSystem& implementation() const { return *implementation_; }

 private:
  explicit EquationSystem(std::shared_ptr<const ReactionSystem> implementation)
      : implementation_(std::move(implementation)) {}

  std::shared_ptr<const ReactionSystem> implementation_;
};

}  // namespace onset
