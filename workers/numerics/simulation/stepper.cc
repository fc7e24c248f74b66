#include "workers/numerics/simulation/stepper.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "workers/numerics/execution/parallel.h"
#include "workers/numerics/simulation/cpu/compiler.h"

namespace onset::simulation {
namespace {

using formula::Expression;
using formula::Op;

// Copies the system's rates into `graph`, whose inputs are the species and then the fields. The
// other parameters become numbers, so that all arithmetic on them is done once, in double
// precision.
std::vector<Expression> SpecializeRates(const ReactionSystem& system,
                                        std::span<const double> parameters,
                                        const ParameterFields& fields, formula::Graph& graph) {
  const int species_count = system.state_size();
  std::unordered_map<Expression, Expression> copies;
  for (int i = 0; i < species_count; ++i) copies[i] = i;
  for (int i = 0; i < std::ssize(parameters); ++i) {
    const auto field = fields.find(i);
    copies[species_count + i] = field == fields.end()
                                    ? graph.AddConstant(parameters[i])
                                    : species_count + std::distance(fields.begin(), field);
  }
  for (const Expression part : system.graph().CollectNodes(system.rates())) {
    const formula::Node& node = system.graph().node(part);
    if (node.op == Op::kConstant) copies[part] = graph.AddConstant(node.constant);
    if (node.is_leaf()) continue;
    const formula::Node right = graph.node(copies[node.b]);
    copies[part] =
        node.op == Op::kDivide && right.op == Op::kConstant
            ? graph.AddOp(Op::kMultiply, copies[node.a], graph.AddConstant(1 / right.constant))
            : graph.AddOp(node.op, copies[node.a], copies[node.b]);
  }
  std::vector<Expression> rates;
  for (const Expression rate : system.rates()) rates.push_back(copies[rate]);
  return rates;
}

// The planes that a step needs besides the state.
int CountStages(const Options& options) {
  if (options.method == Method::kRk4) return 3;
  if (options.step == 0) return 2;
  return options.method == Method::kEuler ? 0 : 1;
}

StageRunner MakeStageRunner(const ReactionSystem& system, std::span<const double> parameters,
                            const Lattice& lattice, const Options& options) {
  Planes fields(lattice, std::ssize(options.parameter_fields));
  for (int i = 0; const auto& [parameter, field] : options.parameter_fields)
    fields.SetPlane(i++, field);
  std::vector<double> diffusion = system.ComputeDiffusion(parameters);
  for (double& coefficient : diffusion) coefficient /= options.spacing * options.spacing;
  formula::Graph graph(std::vector<std::string>(system.state_size() + fields.count()));
  const std::vector<Expression> rates =
      SpecializeRates(system, parameters, options.parameter_fields, graph);
  const Stage stage = {graph, rates, diffusion,
                       CountStages(options) == 0 ? MemoryOperand::kIn : MemoryOperand::kBase};
  return {CompileStage(stage, lattice), system.state_size(), std::move(fields)};
}

}  // namespace

Stepper::Stepper(const ReactionSystem& system, std::span<const double> parameters,
                 const Array<float>& initial_state, const Options& options)
    : method_(options.method),
      lattice_(initial_state.shape[1], initial_state.shape[2], options.boundary),
      state_(lattice_, system.state_size()),
      runner_(MakeStageRunner(system, parameters, lattice_, options)) {
  for (int i = 0; i < state_.count(); ++i) state_.SetPlane(i, initial_state.GetRow(i));
  FillHalos(state_);
  for (int i = 0; i < CountStages(options); ++i) stages_.emplace_back(lattice_, state_.count());
}

std::vector<float> Stepper::ComputeMeans() const {
  std::vector<float> means(state_.count());
  for (int i = 0; i < state_.count(); ++i)
    means[i] = static_cast<float>(ComputePlaneMean(lattice_, state_[i]));
  return means;
}

void Stepper::RunStage(Planes& base, double step, Planes& in, Planes& out) {
  runner_.Run(base, step, in, out, /*fill_halos=*/false);
}

void Stepper::RunStageWithHalos(Planes& base, double step, Planes& in, Planes& out) {
  runner_.Run(base, step, in, out, /*fill_halos=*/true);
}

void Stepper::TakeStep(double step) {
  if (method_ == Method::kEuler) {
    RunStageWithHalos(state_, step, state_, state_);
    return;
  }
  if (method_ == Method::kMidpoint) {
    RunStageWithHalos(state_, step / 2, state_, stages_[0]);
    RunStage(state_, step, stages_[0], stages_[0]);
  } else {
    TryStep(step);
  }
  CommitStep();
}

std::span<const StepNorms> Stepper::TryStep(double step) {
  Planes& halfway = stages_[0];
  Planes& next = stages_.back();
  RunStageWithHalos(state_, step / 2, state_, halfway);
  if (method_ == Method::kRk4) {
    RunStageWithHalos(state_, step / 2, halfway, stages_[1]);
    RunStageWithHalos(state_, step, stages_[1], next);
    RunStage(next, step / 2, next, next);
  } else if (method_ == Method::kEuler) {
    RunStage(halfway, step / 2, halfway, next);
  } else {
    RunStage(state_, step, halfway, next);
  }
  return ComputeNorms();
}

std::span<const StepNorms> Stepper::ComputeNorms() {
  const int species_count = state_.count();
  const int64_t band_count = lattice_.ChooseBandCount();
  norms_.resize(band_count * species_count);
  ParallelFor(band_count, [&](int64_t band) {
    const int64_t first = lattice_.GetFirstRow(band, band_count);
    const int64_t row_count = lattice_.GetFirstRow(band + 1, band_count) - first;
    for (int i = 0; i < species_count; ++i) {
      const auto part = [&](Planes& planes) { return planes[i] + first * lattice_.stride; };
      float* const next = part(stages_.back());
      norms_[band * species_count + i] =
          method_ == Method::kRk4
              ? FinishRk4(lattice_, row_count, part(state_), part(stages_[0]), part(stages_[1]),
                          next)
              : MeasureStep(lattice_, row_count, part(state_), part(stages_[0]), next);
    }
  });
  for (size_t i = species_count; i < norms_.size(); ++i) {
    for (const auto norm : {&StepNorms::value, &StepNorms::change, &StepNorms::error}) {
      float& largest = norms_[i % species_count].*norm;
      if (norms_[i].*norm > largest || std::isnan(norms_[i].*norm)) largest = norms_[i].*norm;
    }
  }
  return std::span(norms_).first(species_count);
}

void Stepper::CommitStep() {
  std::swap(state_, stages_.back());
  FillHalos(state_);
}

}  // namespace onset::simulation
