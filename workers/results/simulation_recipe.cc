#include "workers/results/simulation_recipe.h"

#include <algorithm>

#include "base/status.h"
#include "workers/numerics/formula/parser.h"
#include "workers/numerics/simulation/ising.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using Spec = v1::SimulateSpec;

// Scaling and relative noise would leave a variable at 0 for ever, so it starts here instead.
constexpr double kZeroReplacement = 0.1;

simulation::Options MakeOptions(const Spec& spec) {
  using enum simulation::Method;
  return {.spacing = spec.spacing(),
          .boundary = spec.boundary() == v1::PERIODIC ? Boundary::kPeriodic : Boundary::kReflect,
          .duration = spec.duration(),
          .frame_count = spec.frames(),
          .method = spec.method() == Spec::EULER      ? kEuler
                    : spec.method() == Spec::MIDPOINT ? kMidpoint
                                                      : kRk4,
          .step = spec.dt(),
          .tolerance = spec.tolerance(),
          .steady_tolerance = spec.until_steady() ? spec.steady_tolerance() : 0};
}

simulation::Perturbation MakePerturbation(const Spec& spec) {
  simulation::Perturbation perturbation = {.square_count = spec.squares().count(),
                                           .noise = spec.noise(),
                                           .relative_noise = spec.relative_noise()};
  if (!spec.start_scale().empty()) {
    perturbation.min_scale = spec.start_scale(0);
    perturbation.max_scale = spec.start_scale(1);
  }
  if (perturbation.square_count > 0) {
    perturbation.min_side = spec.squares().side(0);
    perturbation.max_side = *spec.squares().side().rbegin();
  }
  if (spec.has_start_minimum()) perturbation.minimum = spec.start_minimum();
  return perturbation;
}

bool UsesPosition(const formula::Graph& graph, formula::Expression root) {
  return graph.DependsOn(root, graph.input_count() - 2) ||
         graph.DependsOn(root, graph.input_count() - 1);
}

}  // namespace

absl::StatusOr<ReactionSystem> MakeSimulatedSystem(const v1::SystemSpec& spec) {
  if (!spec.ising()) return MakeReactionSystem(spec);
  if (!spec.equations().empty() || spec.parameters_size() != 2 ||
      spec.parameters(0).name() != "T" || spec.parameters(1).name() != "J") {
    return MakeInvalidArgumentError(
        "system: the Ising model has the parameters T and J, and no equations");
  }
  return ReactionSystem::Create(
      {{"spin", "0"}}, {{"T", spec.parameters(0).value()}, {"J", spec.parameters(1).value()}});
}

Simulation::Simulation(v1::SimulationRecipe recipe, ReactionSystem system)
    : recipe_(std::move(recipe)),
      system_(std::move(system)),
      height_(recipe_.simulate().grid(0)),
      width_(recipe_.simulate().grid(1)),
      options_(MakeOptions(recipe_.simulate())),
      perturbation_(MakePerturbation(recipe_.simulate())) {}

absl::StatusOr<Simulation> Simulation::Create(const v1::SimulationRecipe& recipe) {
  ONSET_ASSIGN_OR_RETURN(ReactionSystem system, MakeSimulatedSystem(recipe.system()));
  std::vector<std::string> inputs = system.parameters();
  inputs.insert(inputs.end(), {"x", "y"});
  formula::Graph graph(inputs);
  Simulation simulation(recipe, std::move(system));
  ONSET_RETURN_IF_ERROR(simulation.CompileParameters(graph));
  auto initial_state = simulation.CompileValues(recipe.simulate().start(), graph);
  ONSET_RETURN_IF_ERROR(AddErrorContext("start", initial_state.status()));
  auto squares = simulation.CompileValues(recipe.simulate().squares().values(), graph);
  ONSET_RETURN_IF_ERROR(AddErrorContext("squares.values", squares.status()));
  simulation.initial_state_ = *std::move(initial_state);
  simulation.squares_ = *std::move(squares);
  return simulation;
}

absl::Status Simulation::CompileParameters(formula::Graph& graph) {
  std::map<int, formula::Expression> roots;
  for (const v1::ParameterSweep& sweep : recipe_.simulate().parameters()) {
    const absl::StatusOr<int> index = system_.FindParameter(sweep.name());
    ONSET_RETURN_IF_ERROR(AddErrorContext("parameters." + sweep.name(), index.status()));
    if (sweep.formula().empty()) continue;
    const absl::StatusOr<formula::Expression> root = formula::ParseFormula(sweep.formula(), graph);
    ONSET_RETURN_IF_ERROR(AddErrorContext("parameters." + sweep.name(), root.status()));
    roots[*index] = *root;
  }
  const std::vector<formula::Expression> diffusion_parts =
      system_.graph().CollectNodes(system_.diffusion());
  for (const auto& [index, root] : roots) {
    const std::string& name = system_.parameters()[index];
    for (const formula::Expression part : graph.CollectNodes({&root, 1})) {
      if (!roots.contains(part)) continue;
      return MakeInvalidArgumentError(
          "parameters.{}: it uses {}, which is itself given by a formula", name,
          system_.parameters()[part]);
    }
    derived_[index] = {formula::Tape(graph, {&root, 1}), UsesPosition(graph, root)};
    if (!derived_[index].varies_in_space) continue;
    if (recipe_.system().ising() ||
        std::ranges::binary_search(diffusion_parts, system_.state_size() + index)) {
      return MakeInvalidArgumentError(
          "parameters.{}: only the parameters of a reaction can vary in space", name);
    }
    fields_[index] = derived_[index];
  }
  return absl::OkStatus();
}

absl::StatusOr<Simulation::Formulas> Simulation::CompileValues(
    const google::protobuf::RepeatedPtrField<v1::NamedFormula>& values,
    formula::Graph& graph) const {
  Formulas formulas;
  for (const v1::NamedFormula& value : values) {
    ONSET_ASSIGN_OR_RETURN(const int index, system_.FindVariable(value.name()));
    ONSET_ASSIGN_OR_RETURN(const formula::Expression root,
                           formula::ParseFormula(value.formula(), graph));
    formulas[index] = {formula::Tape(graph, {&root, 1}),
                       UsesPosition(graph, root) || !fields_.empty()};
  }
  return formulas;
}

Shape Simulation::frame_shape() const { return {system_.state_size(), height_, width_}; }

void Simulation::FillFormulaInputs(std::span<const double> parameters, int64_t row, int64_t column,
                                   std::vector<double>& inputs) const {
  inputs.assign(parameters.begin(), parameters.end());
  inputs.insert(inputs.end(), {column * options_.spacing, row * options_.spacing});
  for (const auto& [index, formula] : derived_) inputs[index] = formula.tape.EvaluateScalar(inputs);
}

void Simulation::DeriveParameters(std::span<double> parameters) const {
  if (derived_.empty()) return;
  std::vector<double> inputs;
  FillFormulaInputs(parameters, height_ / 2, width_ / 2, inputs);
  std::copy_n(inputs.begin(), parameters.size(), parameters.begin());
}

std::vector<double> Simulation::GetRunParameters(const v1::Runs& runs, int64_t row) const {
  std::vector<double> parameters = system_.defaults();
  for (int i = 0; i < runs.parameters_size(); ++i) {
    parameters[*system_.FindParameter(runs.parameters(i))] = runs.rows(row).values(i);
  }
  DeriveParameters(parameters);
  return parameters;
}

std::vector<float> Simulation::EvaluateOnGrid(const Formula& formula,
                                              std::span<const double> parameters) const {
  std::vector<float> plane(height_ * width_);
  std::vector<double> inputs;
  for (int64_t cell = 0; cell < (formula.varies_in_space ? std::ssize(plane) : 1); ++cell) {
    FillFormulaInputs(parameters, cell / width_, cell % width_, inputs);
    plane[cell] = static_cast<float>(formula.tape.EvaluateScalar(inputs));
  }
  if (!formula.varies_in_space) std::ranges::fill(plane, float{plane[0]});
  return plane;
}

std::vector<double> Simulation::ComputeUnperturbedState(std::span<const double> parameters) const {
  std::vector<double> state(system_.state_size());
  if (std::ssize(initial_state_) < system_.state_size()) {
    state = simulation::FindUniformState(system_, parameters);
    if (initial_state_.empty() && perturbation_.noise == 0 && perturbation_.square_count == 0) {
      std::ranges::replace(state, 0.0, kZeroReplacement);
    }
  }
  std::vector<double> inputs;
  FillFormulaInputs(parameters, height_ / 2, width_ / 2, inputs);
  for (const auto& [index, formula] : initial_state_)
    state[index] = formula.tape.EvaluateScalar(inputs);
  return state;
}

double Simulation::ComputeStableStep(std::span<const double> parameters, bool with_reaction) const {
  const std::vector<double> state =
      with_reaction && !is_restart() ? ComputeUnperturbedState(parameters) : std::vector<double>();
  return simulation::ComputeStableStep(system_, parameters, state, height_, width_, options_);
}

Array<float> Simulation::MakeInitialState(int64_t run, std::span<const double> parameters,
                                          Array<float> restart) const {
  Array<float> initial_state = std::move(restart);
  if (initial_state.values.empty()) {
    initial_state = Array<float>(frame_shape());
    const std::vector<double> state = ComputeUnperturbedState(parameters);
    for (int i = 0; i < system_.state_size(); ++i)
      std::ranges::fill(initial_state.GetRow(i), state[i]);
    for (const auto& [index, formula] : initial_state_) {
      std::ranges::copy(EvaluateOnGrid(formula, parameters), initial_state.GetRow(index).begin());
    }
  }
  simulation::Perturbation perturbation = perturbation_;
  for (const auto& [index, formula] : squares_) {
    perturbation.square_values[index] = EvaluateOnGrid(formula, parameters);
  }
  simulation::ApplyPerturbation(perturbation, Random(recipe_.seed()).Fork(run), initial_state);
  return initial_state;
}

absl::StatusOr<simulation::Summary> Simulation::Run(int64_t run, std::span<const double> parameters,
                                                    const Array<float>& initial_state,
                                                    const Progress& progress,
                                                    const simulation::FrameVisitor& visit) const {
  simulation::Options options = options_;
  options.progress = progress;
  if (recipe_.system().ising()) {
    const Random flips = Random(recipe_.seed()).Fork(run).Fork("flips");
    return simulation::SimulateIsing(parameters[0], parameters[1], initial_state, options, flips,
                                     visit);
  }
  for (const auto& [index, formula] : fields_) {
    options.parameter_fields[index] = EvaluateOnGrid(formula, parameters);
  }
  return simulation::SimulateSystem(system_, parameters, initial_state, options, visit);
}

}  // namespace onset
