#include "workers/results/system.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "proto/wire/tables.h"
#include "workers/numerics/formula/parser.h"
#include "workers/results/result_type.h"

namespace onset {

absl::StatusOr<ReactionSystem> MakeReactionSystem(const v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(const auto spec, UnpackDetail<v1::SystemSpec>(result, "system"));
  return MakeReactionSystem(spec);
}

absl::StatusOr<ReactionSystem> MakeReactionSystem(const v1::SystemSpec& spec) {
  if (spec.ising())
    return MakeInvalidArgumentError("the Ising model has no equations: it can only be simulated");
  std::vector<ReactionSystem::Variable> variables;
  for (const v1::NamedFormula& equation : spec.equations()) {
    variables.push_back({equation.name(), equation.formula()});
  }
  for (const v1::NamedFormula& diffusion : spec.diffusion()) {
    const auto variable =
        std::ranges::find(variables, diffusion.name(), &ReactionSystem::Variable::name);
    if (variable == variables.end()) {
      return MakeInvalidArgumentError("diffusion.{0}: there is no equation for \"{0}\"",
                                      diffusion.name());
    }
    variable->diffusion = diffusion.formula();
  }
  std::vector<ReactionSystem::Parameter> parameters;
  for (const v1::NamedNumber& parameter : spec.parameters()) {
    parameters.push_back({parameter.name(), parameter.value()});
  }
  return ReactionSystem::Create(variables, parameters);
}

absl::StatusOr<v1::Result> MakeSystemResult(const v1::SystemSpec& spec) {
  v1::Result result;
  SetResultType(result, ResultType::kSystem);
  result.mutable_detail()->PackFrom(spec);
  if (spec.ising()) {
    result.set_summary("the Ising model");
    return result;
  }
  ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, MakeReactionSystem(spec));
  result.set_summary(fmt::format("equations for {}{}", absl::StrJoin(system.variables(), ", "),
                                 system.has_diffusion() ? ", with diffusion" : ""));
  v1::Table& equations = AddTable(result, "equations", {"variable", "rate", "diffusion"});
  for (const v1::NamedFormula& equation : spec.equations()) {
    std::string coefficient = "0";
    for (const v1::NamedFormula& diffusion : spec.diffusion()) {
      if (diffusion.name() == equation.name()) coefficient = diffusion.formula();
    }
    AddRow(equations, equation.name(), equation.formula(), coefficient);
  }
  v1::Table& parameters = AddTable(result, "parameters", {"parameter", "value"});
  for (const v1::NamedNumber& entry : spec.parameters()) {
    AddRow(parameters, entry.name(), entry.value());
  }
  return result;
}

absl::StatusOr<Condition> Condition::Parse(const std::string& text,
                                           std::vector<std::string> names) {
  formula::Graph graph(std::move(names));
  ONSET_ASSIGN_OR_RETURN(
      const formula::Expression root,
      formula::ParseFormula(text.empty() ? "1" : text, graph, formula::LetterCase::kAny));
  Condition condition;
  condition.tape_ = formula::Tape(graph, {&root, 1});
  return condition;
}

bool Condition::IsSatisfied(std::span<const double> values) const {
  return std::abs(tape_.EvaluateScalar(values)) > 0;
}

}  // namespace onset
