#include "workers/jobs/simulate/plan.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/cancellation.h"
#include "base/version.h"
#include "proto/wire/tables.h"
#include "workers/jobs/simulate/defaults.h"
#include "workers/jobs/spec_checks.h"
#include "workers/numerics/simulation/cpu/lattice.h"

namespace onset {
namespace {

using Spec = v1::SimulateSpec;

constexpr int64_t kMaxMemory = 800'000'000;
// Eigenvalues are computed for about this many runs, and only for systems this small.
constexpr int64_t kLinearisedRunCount = 32;
constexpr int kMaxLinearisedSpecies = 32;

// " at A = 2, B = 5".
std::string FormatParameters(const v1::Runs& runs, int64_t row) {
  std::vector<std::string> parts;
  parts.reserve(runs.parameters_size());
  for (int i = 0; i < runs.parameters_size(); ++i) {
    parts.push_back(fmt::format("{} = {:.6g}", runs.parameters(i), runs.rows(row).values(i)));
  }
  return parts.empty() ? "" : " at " + absl::StrJoin(parts, ", ");
}

absl::StatusOr<v1::SimulationRecipe> MakeRecipe(const Spec& spec, const Inputs& inputs) {
  if (spec.system().empty())
    return MakeInvalidArgumentError(
        "system: the key is missing; it must name a built-in system or a `system` step");
  const auto system_spec = UnpackDetail<v1::SystemSpec>(inputs.at(spec.system()), "system");
  ONSET_RETURN_IF_ERROR(AddErrorContext("system", system_spec.status()));
  ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, MakeSimulatedSystem(*system_spec));
  std::optional<v1::DatasetInfo> source;
  if (!spec.from().empty()) {
    ONSET_ASSIGN_OR_RETURN(source, GetInputDatasetInfo(spec.from(), inputs));
  }
  v1::SimulationRecipe recipe;
  *recipe.mutable_system() = *system_spec;
  recipe.set_numerics_version(kNumericsVersion);
  Spec& resolved = *recipe.mutable_simulate();
  ONSET_ASSIGN_OR_RETURN(
      resolved,
      ApplySimulateDefaults(spec, *system_spec, system.has_diffusion() || system_spec->ising(),
                            source ? &*source : nullptr));
  if (source && (source->channels_size() != system.state_size() ||
                 source->height() != resolved.grid(0) || source->width() != resolved.grid(1))) {
    return MakeInvalidArgumentError(
        "from: its frames have {} channels of {}x{}, and the runs need {} of {}x{}",
        source->channels_size(), source->height(), source->width(), system.state_size(),
        resolved.grid(0), resolved.grid(1));
  }
  return recipe;
}

// Takes the listed runs out of `spec`, and with them the sweeps that they override.
google::protobuf::RepeatedPtrField<v1::ListedRun> TakeListedRuns(Spec& spec) {
  google::protobuf::RepeatedPtrField<v1::ListedRun> listed;
  listed.Swap(spec.mutable_runs());
  if (listed.empty()) return listed;
  auto& sweeps = *spec.mutable_parameters();
  for (const v1::NamedNumber& parameter : listed[0].parameters()) {
    const auto overridden = [&](const auto& sweep) { return sweep.name() == parameter.name(); };
    sweeps.erase(std::remove_if(sweeps.begin(), sweeps.end(), overridden), sweeps.end());
  }
  return listed;
}

absl::Status CheckCoefficients(const Simulation& simulation, std::span<const double> parameters) {
  if (simulation.recipe().system().ising() && !(parameters[0] > 0)) {
    return MakeInvalidArgumentError("T is {}; the temperature must be positive", parameters[0]);
  }
  const std::vector<double> diffusion = simulation.system().ComputeDiffusion(parameters);
  for (size_t i = 0; i < diffusion.size(); ++i) {
    if (diffusion[i] >= 0 && std::isfinite(diffusion[i])) continue;
    return MakeInvalidArgumentError(
        "the diffusion coefficient of {} must be 0 or positive, and is {:.6g}",
        simulation.system().variables()[i], diffusion[i]);
  }
  return absl::OkStatus();
}

struct StepBound {
  double step = INFINITY;
  int64_t run = 0;
};

// The tightest among the runs.
absl::StatusOr<StepBound> ComputeStepBound(const Simulation& simulation, const v1::Runs& runs) {
  const bool linearise = simulation.recipe().simulate().dt() > 0 &&
                         simulation.system().state_size() <= kMaxLinearisedSpecies;
  const int64_t stride = 1 + runs.rows_size() / kLinearisedRunCount;
  StepBound bound;
  const Progress progress = CancellationScope::GetProgress();
  for (int64_t run = 0; run < runs.rows_size(); ++run) {
    if (!progress(0)) return absl::CancelledError("the check of the runs was cancelled");
    const std::vector<double> parameters = simulation.GetRunParameters(runs, run);
    if (const absl::Status valid = CheckCoefficients(simulation, parameters); !valid.ok()) {
      return MakeInvalidArgumentError("parameters: {}{}", std::string(valid.message()),
                                      FormatParameters(runs, run));
    }
    const bool sampled = run % stride == 0 || run + 1 == runs.rows_size();
    const double step = simulation.ComputeStableStep(parameters, linearise && sampled);
    if (step < bound.step) bound = {step, run};
  }
  return bound;
}

// A step that the user gave must be stable. An unstable default of the system is replaced by
// adaptive steps.
absl::Status ChooseTimeStep(const Spec& requested, SimulationPlan& plan) {
  ONSET_ASSIGN_OR_RETURN(const StepBound bound,
                         ComputeStepBound(plan.simulation, plan.chosen.runs));
  v1::SimulationRecipe recipe = plan.simulation.recipe();
  Spec& spec = *recipe.mutable_simulate();
  if (spec.dt() > bound.step && requested.has_dt()) {
    return MakeInvalidArgumentError(
        "dt: {} is unstable: the stability bound of {} on this grid is {:.4g}{}. Give a shorter "
        "step, or dt = 0 for steps that adapt",
        spec.dt(), absl::AsciiStrToLower(Spec::Method_Name(spec.method())), bound.step,
        FormatParameters(plan.chosen.runs, bound.run));
  }
  if (spec.dt() > bound.step) {
    spec.set_dt(0);
    spec.set_method(Spec::RK4);
    spec.set_tolerance(simulation::Options().tolerance);
    ONSET_ASSIGN_OR_RETURN(plan.simulation, Simulation::Create(recipe));
  }
  const double step = recipe.system().ising() ? 0.1 : spec.dt() > 0 ? spec.dt() : bound.step;
  if (spec.duration() / step > simulation::kMaxSteps) {
    return MakeInvalidArgumentError(
        "duration: {} needs {:.3g} steps on this grid; the limit is {:.3g}", spec.duration(),
        spec.duration() / step, simulation::kMaxSteps);
  }
  plan.work_per_run = std::max<double>(spec.duration() / step, spec.frames()) *
                      (spec.method() == Spec::RK4 ? 5 : 1) *
                      std::max<int64_t>(CountElements(plan.simulation.frame_shape()), 256);
  return absl::OkStatus();
}

absl::Status EstimateBytes(SimulationPlan& plan) {
  // The stepper's five states, the initial state, the last two frames, and a write buffer.
  constexpr int64_t kCopyCount = 9;
  const Spec& spec = plan.simulation.recipe().simulate();
  const int64_t species_count = plan.simulation.system().state_size();
  const simulation::Lattice lattice(spec.grid(0), spec.grid(1), {});
  const int64_t field_count = std::ranges::count_if(
      spec.parameters(), [](const auto& sweep) { return !sweep.formula().empty(); });
  const int64_t means = species_count * spec.frames();
  plan.memory_bytes =
      4 * (lattice.plane_size * (kCopyCount * species_count + 2 * field_count) + 2 * means);
  if (plan.memory_bytes > kMaxMemory) {
    return MakeInvalidArgumentError(
        "grid: {} species on {}x{} for {} frames need {} MB; the limit is {} MB", species_count,
        spec.grid(0), spec.grid(1), spec.frames(), plan.memory_bytes / 1'000'000,
        kMaxMemory / 1'000'000);
  }
  const int64_t frame_count =
      spec.keep() == Spec::ALL ? spec.frames() : 1 + plan.simulation.is_restart();
  const double per_run = 4.0 * (frame_count * CountElements(plan.simulation.frame_shape()) + means);
  plan.storage_bytes = static_cast<int64_t>(std::min(1e18, per_run * plan.chosen.runs.rows_size()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SimulationPlan> PlanSimulation(const Spec& spec, const Inputs& inputs,
                                              Random random) {
  ONSET_ASSIGN_OR_RETURN(v1::SimulationRecipe recipe, MakeRecipe(spec, inputs));
  recipe.set_seed(random.Fork("runs").DrawBits());
  const auto listed = TakeListedRuns(*recipe.mutable_simulate());
  ONSET_ASSIGN_OR_RETURN(Simulation simulation, Simulation::Create(recipe));
  const v1::Runs& source =
      simulation.is_restart() ? inputs.at(spec.from()).runs() : v1::Runs::default_instance();
  if (simulation.is_restart() && source.rows().empty())
    return MakeInvalidArgumentError("from: the dataset has no runs; expected at least 1");
  ONSET_ASSIGN_OR_RETURN(ChosenRuns chosen,
                         ChooseRuns(simulation, listed, source, random.Fork("sweep")));
  SimulationPlan plan = {std::move(simulation), std::move(chosen)};
  ONSET_RETURN_IF_ERROR(EstimateBytes(plan));
  ONSET_RETURN_IF_ERROR(ChooseTimeStep(spec, plan));
  return plan;
}

}  // namespace onset
