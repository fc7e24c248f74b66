#include "onset/equation_system.h"

#include "base/status.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset {

absl::StatusOr<EquationSystem> EquationSystem::Parse(
    const std::vector<Equation>& equations, const std::map<std::string, double>& parameters) {
  std::vector<ReactionSystem::Variable> variables;
  variables.reserve(equations.size());
  for (const auto& [name, rate, diffusion] : equations)
    variables.push_back({name, rate, diffusion});
  std::vector<ReactionSystem::Parameter> defaults;
  defaults.reserve(parameters.size());
  for (const auto& [name, value] : parameters) defaults.push_back({name, value});
  ONSET_ASSIGN_OR_RETURN(ReactionSystem system, ReactionSystem::Create(variables, defaults));
  return EquationSystem(std::make_shared<const ReactionSystem>(std::move(system)));
}

}  // namespace onset
