#include "workers/numerics/model/reaction_system.h"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/numerics/formula/parser.h"

namespace onset {
namespace {

constexpr int kMaxOperations = 100'000;
constexpr size_t kMaxCouplings = 500'000;

// The Jacobian has a few operations for each pair of an operation and an input that it depends on.
absl::Status CheckCoupling(const formula::Graph& graph, std::vector<formula::Expression> formulas,
                           const std::vector<formula::Expression>& diffusion) {
  formulas.insert(formulas.end(), diffusion.begin(), diffusion.end());
  const std::vector<formula::Expression> subgraph = graph.CollectNodes(formulas);
  std::vector<std::bitset<ReactionSystem::kMaxVariables + ReactionSystem::kMaxParameters>> inputs(
      subgraph.back() + 1);
  size_t coupling_count = 0;
  for (const formula::Expression index : subgraph) {
    const formula::Node& node = graph.node(index);
    if (node.op == formula::Op::kInput) inputs[index].set(index);
    if (!node.is_leaf()) inputs[index] = inputs[node.a] | inputs[node.b];
    coupling_count += inputs[index].count();
  }
  if (coupling_count <= kMaxCouplings) return absl::OkStatus();
  return MakeInvalidArgumentError("equations: their derivatives have {} terms; the limit is {}",
                                  coupling_count, kMaxCouplings);
}

absl::Status AddName(const std::string& key, const std::string& name,
                     std::vector<std::string>& names) {
  if (!formula::IsIdentifier(name)) {
    return MakeInvalidArgumentError(
        "{}: \"{}\" is not a name: use letters, digits and _, and start with a letter", key, name);
  }
  if (std::ranges::count(names, name) > 0) {
    return MakeInvalidArgumentError("{}: \"{}\" is defined twice", key, name);
  }
  names.push_back(name);
  return absl::OkStatus();
}

absl::StatusOr<int> FindIndex(const std::string& name, const std::vector<std::string>& names,
                              const std::string& kind) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  return MakeInvalidArgumentError("the system has no {} \"{}\"; it has {}", kind, name,
                                  names.empty() ? "none" : absl::StrJoin(names, ", "));
}

}  // namespace

absl::StatusOr<ReactionSystem> ReactionSystem::Create(const std::vector<Variable>& variables,
                                                      const std::vector<Parameter>& parameters) {
  if (variables.empty() || variables.size() > kMaxVariables) {
    return MakeInvalidArgumentError("equations: there are {}; expected 1 to {}", variables.size(),
                                    kMaxVariables);
  }
  if (parameters.size() > kMaxParameters) {
    return MakeInvalidArgumentError("parameters: there are {}; the limit is {}", parameters.size(),
                                    kMaxParameters);
  }
  std::vector<std::string> names;
  for (const Variable& variable : variables) {
    ONSET_RETURN_IF_ERROR(AddName("equations", variable.name, names));
  }
  for (const auto& [name, value] : parameters) {
    ONSET_RETURN_IF_ERROR(AddName("parameters", name, names));
    if (!std::isfinite(value))
      return MakeInvalidArgumentError("parameters.{}: is {}; expected a finite number", name,
                                      value);
  }
  ReactionSystem system{formula::Graph(names)};
  system.variables_.assign(names.begin(), names.begin() + std::ssize(variables));
  system.parameters_.assign(names.begin() + std::ssize(variables), names.end());
  for (const Parameter& parameter : parameters) system.defaults_.push_back(parameter.value);
  for (const Variable& variable : variables) ONSET_RETURN_IF_ERROR(system.AddFormulas(variable));
  ONSET_RETURN_IF_ERROR(CheckCoupling(system.graph_, system.rates_, system.diffusion_));
  system.CompileTapes();
  return system;
}

absl::Status ReactionSystem::AddFormulas(const Variable& variable) {
  const absl::StatusOr<formula::Expression> rate = formula::ParseFormula(variable.rate, graph_);
  ONSET_RETURN_IF_ERROR(AddErrorContext("equations." + variable.name, rate.status()));
  const absl::StatusOr<formula::Expression> diffusion =
      formula::ParseFormula(variable.diffusion, graph_);
  ONSET_RETURN_IF_ERROR(AddErrorContext("diffusion." + variable.name, diffusion.status()));
  if (const int first = graph_.CollectNodes({&*diffusion, 1}).front(); first < state_size()) {
    return MakeInvalidArgumentError(
        "diffusion.{}: it may depend on parameters only, and \"{}\" is a variable", variable.name,
        variables_[first]);
  }
  if (std::max(*rate, *diffusion) > kMaxOperations) {
    return MakeInvalidArgumentError(
        "equations: those up to {} have {} distinct operations; the limit is {}", variable.name,
        std::max(*rate, *diffusion), kMaxOperations);
  }
  rates_.push_back(*rate);
  diffusion_.push_back(*diffusion);
  return absl::OkStatus();
}

void ReactionSystem::CompileTapes() {
  rate_tape_ = formula::Tape(graph_, rates_);
  std::vector<formula::Expression> linear = graph_.AddJacobian(rates_, 0, graph_.input_count());
  linear.insert(linear.begin(), rates_.begin(), rates_.end());
  linear_tape_ = formula::Tape(graph_, linear);
  diffusion_tape_ = formula::Tape(graph_, diffusion_);
  diffusion_jacobian_tape_ =
      formula::Tape(graph_, graph_.AddJacobian(diffusion_, state_size(), parameter_count()));
}

absl::StatusOr<int> ReactionSystem::FindVariable(const std::string& name) const {
  return FindIndex(name, variables_, "variable");
}

absl::StatusOr<int> ReactionSystem::FindParameter(const std::string& name) const {
  return FindIndex(name, parameters_, "parameter");
}

void ReactionSystem::Evaluate(std::span<const double> state, std::span<const double> parameters,
                              std::span<double> rate) const {
  rate_tape_.Evaluate(state, parameters, rate);
}

void ReactionSystem::Linearize(std::span<const double> state, std::span<const double> parameters,
                               std::span<double> rate, std::span<double> jacobian) const {
  linear_tape_.Evaluate(state, parameters, rate.first(state_size()), jacobian);
}

void ReactionSystem::LinearizeBatch(size_t count, std::span<const double> states,
                                    std::span<const double> parameters,
                                    std::span<double> values) const {
  linear_tape_.EvaluateBatch(count, states, parameters, values);
}

bool ReactionSystem::has_diffusion() const {
  return !std::ranges::all_of(diffusion_, [&](auto d) { return graph_.IsConstant(d, 0); });
}

std::vector<double> ReactionSystem::ComputeDiffusion(std::span<const double> parameters) const {
  std::vector<double> coefficients(state_size());
  diffusion_tape_.Evaluate(std::vector<double>(state_size()), parameters, coefficients);
  return coefficients;
}

std::vector<double> ReactionSystem::ComputeDiffusionJacobian(
    std::span<const double> parameters) const {
  std::vector<double> jacobian(state_size() * parameter_count());
  diffusion_jacobian_tape_.Evaluate(std::vector<double>(state_size()), parameters, jacobian);
  return jacobian;
}

}  // namespace onset
