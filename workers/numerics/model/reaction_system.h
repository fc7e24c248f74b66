#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/formula/graph.h"
#include "workers/numerics/formula/tape.h"
#include "workers/numerics/model/vector_field.h"

namespace onset {

// u_t = D(p)·Δu + f(u, p), from formulas. As a vector field it is the reaction f alone.
class ReactionSystem final : public VectorField {
 public:
  static constexpr int kMaxVariables = 1000;
  static constexpr int kMaxParameters = 1000;

  struct Variable {
    std::string name;
    // A formula of the variables and the parameters.
    std::string rate;
    // A formula of the parameters.
    std::string diffusion = "0";
  };

  struct Parameter {
    std::string name;
    double value = 0;
  };

  // An error starts with the invalid key, such as "equations.u: ".
  static absl::StatusOr<ReactionSystem> Create(const std::vector<Variable>& variables,
                                               const std::vector<Parameter>& parameters);

  const std::vector<std::string>& variables() const { return variables_; }
  const std::vector<std::string>& parameters() const { return parameters_; }
  const std::vector<double>& defaults() const { return defaults_; }
  // An unknown name is an error that lists the known ones.
  absl::StatusOr<int> FindVariable(const std::string& name) const;
  absl::StatusOr<int> FindParameter(const std::string& name) const;

  int state_size() const override { return std::ssize(variables_); }
  int parameter_count() const override { return std::ssize(parameters_); }
  void Evaluate(std::span<const double> state, std::span<const double> parameters,
                std::span<double> rate) const override;
  void Linearize(std::span<const double> state, std::span<const double> parameters,
                 std::span<double> rate, std::span<double> jacobian) const override;
  void LinearizeBatch(size_t count, std::span<const double> states,
                      std::span<const double> parameters, std::span<double> values) const override;

  bool has_diffusion() const;
  // One coefficient for each variable.
  std::vector<double> ComputeDiffusion(std::span<const double> parameters) const;
  // dD/dp, row-major, of shape (state_size, parameter_count).
  std::vector<double> ComputeDiffusionJacobian(std::span<const double> parameters) const;

  // The graph's inputs are the variables and then the parameters. For higher derivatives, copy the
  // graph, call AddJacobian and compile a Tape.
  const formula::Graph& graph() const { return graph_; }
  const std::vector<formula::Expression>& rates() const { return rates_; }
  const std::vector<formula::Expression>& diffusion() const { return diffusion_; }

 private:
  explicit ReactionSystem(formula::Graph graph) : graph_(std::move(graph)) {}
  absl::Status AddFormulas(const Variable& variable);
  void CompileTapes();

  std::vector<std::string> variables_;
  std::vector<std::string> parameters_;
  std::vector<double> defaults_;
  formula::Graph graph_;
  std::vector<formula::Expression> rates_;
  std::vector<formula::Expression> diffusion_;
  formula::Tape rate_tape_;
  // The rates, and then their Jacobian.
  formula::Tape linear_tape_;
  formula::Tape diffusion_tape_;
  formula::Tape diffusion_jacobian_tape_;
};

}  // namespace onset
