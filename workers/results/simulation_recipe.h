// A simulated dataset's recipe, which simulates its runs and later replays them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "onset/v1/system.pb.h"
#include "workers/numerics/formula/tape.h"
#include "workers/numerics/simulation/initial_state.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset {

// The system's variables and parameters. For the Ising model the rates are placeholders.
absl::StatusOr<ReactionSystem> MakeSimulatedSystem(const v1::SystemSpec& spec);

// A recipe with its formulas compiled. `parameters` always has every parameter of the system, in
// order.
class Simulation {
 public:
  // The recipe's `simulate` has every default applied.
  static absl::StatusOr<Simulation> Create(const v1::SimulationRecipe& recipe);

  const v1::SimulationRecipe& recipe() const { return recipe_; }
  const ReactionSystem& system() const { return system_; }
  bool is_restart() const { return !recipe_.simulate().from().empty(); }
  // (species, row, column).
  Shape frame_shape() const;
  bool IsSpatiallyVarying(int parameter) const { return fields_.contains(parameter); }

  // Sets the parameters that are formulas of the others; those that vary in space get their values
  // at the centre.
  void DeriveParameters(std::span<double> parameters) const;
  // A run's values, with the system's defaults for the parameters that `runs` does not list.
  std::vector<double> GetRunParameters(const v1::Runs& runs, int64_t row) const;

  // The largest stable time step for diffusion and, if `with_reaction`, for the reaction linearized
  // at the unperturbed initial state.
  double ComputeStableStep(std::span<const double> parameters, bool with_reaction) const;

  // `restart` is the source's last frame, or empty.
  Array<float> MakeInitialState(int64_t run, std::span<const double> parameters,
                                Array<float> restart) const;
  absl::StatusOr<simulation::Summary> Run(int64_t run, std::span<const double> parameters,
                                          const Array<float>& initial_state,
                                          const Progress& progress,
                                          const simulation::FrameVisitor& visit) const;

 private:
  // A formula of the parameters, `x` and `y`.
  struct Formula {
    formula::Tape tape;
    bool varies_in_space = false;
  };
  // By the index of a variable or of a parameter.
  using Formulas = std::map<int, Formula>;

  Simulation(v1::SimulationRecipe recipe, ReactionSystem system);
  absl::Status CompileParameters(formula::Graph& graph);
  absl::StatusOr<Formulas> CompileValues(
      const google::protobuf::RepeatedPtrField<v1::NamedFormula>& values,
      formula::Graph& graph) const;

  // The inputs of a Formula at a pixel.
  void FillFormulaInputs(std::span<const double> parameters, int64_t row, int64_t column,
                         std::vector<double>& inputs) const;
  std::vector<float> EvaluateOnGrid(const Formula& formula,
                                    std::span<const double> parameters) const;
  // The initial state at the centre pixel, before perturbation.
  std::vector<double> ComputeUnperturbedState(std::span<const double> parameters) const;

  v1::SimulationRecipe recipe_;
  ReactionSystem system_;
  int64_t height_;
  int64_t width_;
  simulation::Options options_;
  simulation::Perturbation perturbation_;
  Formulas derived_;
  Formulas fields_;
  Formulas initial_state_;
  Formulas squares_;
};

}  // namespace onset
