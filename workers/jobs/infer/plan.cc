#include "workers/jobs/infer/plan.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/jobs/spec_checks.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using inverse::Problem;
using Spec = v1::InferSpec;

constexpr int64_t kMaxMemory = int64_t{950} << 20;
constexpr int kMaxRestarts = 64;
constexpr int kMaxLayers = 16;
constexpr int kMaxWidth = 512;
// Of all a pinn's networks together, which keeps a checkpoint to a few megabytes.
constexpr int64_t kMaxWeights = 250'000;

absl::Status PlanUnknowns(const Spec& spec, InferPlan& plan) {
  for (const std::string& name : spec.unknown()) {
    const absl::StatusOr<int> index = plan.system->FindParameter(name);
    if (!index.ok()) return AddErrorContext("unknown", index.status());
    if (std::ranges::count(plan.unknown, *index) > 0)
      return MakeInvalidArgumentError("unknown: {} is named twice", name);
    plan.unknown.push_back(*index);
  }
  ONSET_RETURN_IF_ERROR(inverse::ValidateSystem(*plan.system, plan.unknown));
  ONSET_ASSIGN_OR_RETURN(const auto guesses,
                         IndexParameterValues(*plan.system, "start", spec.start()));
  for (const auto& [index, value] : guesses) {
    const auto position = std::ranges::find(plan.unknown, index);
    if (position == plan.unknown.end()) {
      return MakeInvalidArgumentError("start: {} is not among the unknowns",
                                      plan.system->parameters()[index]);
    }
    plan.options.guesses[position - plan.unknown.begin()] = value;
  }
  return absl::OkStatus();
}

// The variable that each channel shows, by name.
absl::StatusOr<std::vector<std::string>> GetObservedVariables(const Spec& spec, InferPlan& plan) {
  const std::vector<std::string>& variables = plan.system->variables();
  const int count = plan.dataset.channels_size();
  if (spec.observed_size() == count)
    return std::vector(spec.observed().begin(), spec.observed().end());
  std::vector<std::string> observed;
  for (const std::string& channel : plan.dataset.channels()) {
    observed.push_back(std::ranges::count(variables, channel) > 0 ? channel : "");
  }
  const bool named = std::ranges::count(observed, "") < count;
  if (spec.observed().empty() && named) return observed;
  if (!spec.observed().empty() || count > std::ssize(variables)) {
    return MakeInvalidArgumentError(
        "observed: {} names are given; expected one of the variables {}, or \"\", for each of the "
        "channels {}",
        spec.observed_size(), absl::StrJoin(variables, ", "),
        absl::StrJoin(plan.dataset.channels(), ", "));
  }
  observed.assign(variables.begin(), variables.begin() + count);
  if (count < std::ssize(variables)) {
    plan.notes.push_back(fmt::format("The data were taken to show {}; `observed` changes that.",
                                     absl::StrJoin(observed, ", ")));
  }
  return observed;
}

absl::Status PlanChannels(const Spec& spec, InferPlan& plan) {
  ONSET_ASSIGN_OR_RETURN(const std::vector<std::string> observed, GetObservedVariables(spec, plan));
  plan.channels.assign(plan.system->state_size(), -1);
  for (size_t channel = 0; channel < observed.size(); ++channel) {
    if (observed[channel].empty()) continue;
    const absl::StatusOr<int> variable = plan.system->FindVariable(observed[channel]);
    if (!variable.ok()) return AddErrorContext("observed", variable.status());
    if (plan.channels[*variable] >= 0)
      return MakeInvalidArgumentError("observed: {} is named twice", observed[channel]);
    plan.channels[*variable] = channel;
  }
  if (std::ranges::max(plan.channels) < 0)
    return MakeInvalidArgumentError("observed: no variable is observed; expected at least 1");
  return absl::OkStatus();
}

absl::Status PlanRuns(const Spec& spec, const v1::Runs& runs, InferPlan& plan) {
  for (const int64_t run : spec.runs()) {
    if (run < 0 || run >= runs.rows_size()) {
      return MakeInvalidArgumentError("runs: {} is not from 0 to {}", run, runs.rows_size() - 1);
    }
    plan.runs.push_back(run);
  }
  std::ranges::sort(plan.runs);
  if (const auto duplicate = std::ranges::adjacent_find(plan.runs); duplicate != plan.runs.end())
    return MakeInvalidArgumentError("runs: {} is named twice", *duplicate);
  for (int run = 0; run < runs.rows_size() && spec.runs().empty(); ++run) {
    if (runs.rows(run).failure().empty()) plan.runs.push_back(run);
  }
  if (plan.runs.empty())
    return MakeInvalidArgumentError("from: all {} runs failed; expected at least 1 usable run",
                                    runs.rows_size());
  if (std::min(plan.dataset.height(), plan.dataset.width()) < Problem::kMinSide) {
    return MakeInvalidArgumentError(
        "from: the images are {}x{}, and a pattern needs {} pixels a side", plan.dataset.height(),
        plan.dataset.width(), Problem::kMinSide);
  }
  if (plan.EstimateMemoryBytes() > kMaxMemory) {
    return MakeInvalidArgumentError(
        "from: {} patterns of {}x{} need {} MB, and the limit is {}; choose `runs`, or import with "
        "`crop` or `bin`",
        plan.runs.size(), plan.dataset.height(), plan.dataset.width(),
        plan.EstimateMemoryBytes() >> 20, kMaxMemory >> 20);
  }
  return absl::OkStatus();
}

absl::Status PlanParameters(const Spec& spec, const v1::Runs& runs, InferPlan& plan) {
  const ReactionSystem& system = *plan.system;
  ONSET_ASSIGN_OR_RETURN(const auto known, IndexParameterValues(system, "known", spec.known()));
  plan.parameters.assign(plan.runs.size(), Vector(system.parameter_count(), NAN));
  std::vector<std::string> inherited;
  std::vector<std::string> defaulted;
  for (int index = 0; index < system.parameter_count(); ++index) {
    const std::string& name = system.parameters()[index];
    if (std::ranges::count(plan.unknown, index) > 0) {
      if (known.contains(index)) return MakeInvalidArgumentError("known: {} is also unknown", name);
      continue;
    }
    const int column = std::ranges::find(runs.parameters(), name) - runs.parameters().begin();
    const bool listed = column < runs.parameters_size();
    for (size_t i = 0; i < plan.runs.size(); ++i) {
      plan.parameters[i][index] = known.contains(index) ? known.at(index)
                                  : listed              ? runs.rows(plan.runs[i]).values(column)
                                                        : system.defaults()[index];
    }
    if (known.contains(index)) continue;
    if (listed) inherited.push_back(name);
    if (!listed) defaulted.push_back(fmt::format("{} = {}", name, system.defaults()[index]));
  }
  if (!inherited.empty()) {
    plan.notes.push_back(fmt::format("Taken from the dataset's own parameters: {}.",
                                     absl::StrJoin(inherited, ", ")));
  }
  if (!defaulted.empty()) {
    plan.notes.push_back(
        fmt::format("Neither known nor unknown, so held at the system's defaults: {}.",
                    absl::StrJoin(defaulted, ", ")));
  }
  return absl::OkStatus();
}

absl::Status PlanPinn(const Spec& spec, Preset preset, InferPlan& plan) {
  inverse::PinnOptions& pinn = plan.pinn.emplace(
      preset == Preset::kNone ? inverse::PinnOptions() : inverse::PinnOptions::MakePaperOptions());
  if (!pinn.paper && (spec.has_learning_rate() || spec.has_batch())) {
    return MakeInvalidArgumentError("{}: only preset = \"paper\" uses it",
                                    spec.has_batch() ? "batch" : "learning_rate");
  }
  pinn.guesses = plan.options.guesses;
  if (!spec.hidden().empty()) pinn.hidden.assign(spec.hidden().begin(), spec.hidden().end());
  if (spec.has_epochs()) pinn.epochs = spec.epochs();
  if (spec.has_residual_weight()) pinn.residual_weight = spec.residual_weight();
  if (spec.has_learning_rate()) pinn.learning_rate = spec.learning_rate();
  if (spec.has_batch()) pinn.batch = spec.batch();
  const auto [min_width, max_width] = std::ranges::minmax(pinn.hidden);
  if (pinn.hidden.size() > kMaxLayers || min_width < 1 || max_width > kMaxWidth) {
    return MakeInvalidArgumentError(
        "hidden: the value is [{}]; expected up to {} widths from 1 to {}",
        absl::StrJoin(pinn.hidden, ", "), kMaxLayers, kMaxWidth);
  }
  for (const auto& [key, value, maximum] :
       {std::tuple<const char*, double, double>{"epochs", pinn.epochs, 1e5},
        {"residual_weight", pinn.residual_weight, 1e9},
        {"learning_rate", pinn.learning_rate, 1e3},
        {"batch", pinn.batch, 1e6}}) {
    if (!(value > 0 && value <= maximum))
      return MakeInvalidArgumentError("{}: {} must be above 0 and at most {}", key, value, maximum);
  }
  const int64_t tile_count = std::ssize(plan.runs) * inverse::CountTiles(plan.dataset.height()) *
                             inverse::CountTiles(plan.dataset.width());
  const int64_t weight_count =
      inverse::MakeArchitecture(pinn, plan.system->state_size()).weight_count();
  if (tile_count * weight_count > kMaxWeights) {
    return MakeInvalidArgumentError(
        "method: a pinn would need {} networks of {} weights, and the limit is {} in all; use "
        "gauss-newton, or import with `crop`",
        tile_count, weight_count, kMaxWeights);
  }
  return absl::OkStatus();
}

absl::Status PlanMethod(const Spec& spec, InferPlan& plan) {
  ONSET_ASSIGN_OR_RETURN(const Preset preset, ParsePreset(spec.preset()));
  const bool pinn = spec.has_method() ? spec.method() == Spec::PINN : preset == Preset::kPaper;
  plan.restart_count = spec.has_restarts() ? spec.restarts() : pinn ? 2 : plan.options.max_starts;
  if (plan.restart_count < 1 || plan.restart_count > kMaxRestarts) {
    return MakeInvalidArgumentError("restarts: {} must be from 1 to {}", plan.restart_count,
                                    kMaxRestarts);
  }
  if (!Spec::Stencil_IsValid(spec.stencil()))
    return MakeInvalidArgumentError("stencil: the value is {}; expected an InferSpec.Stencil",
                                    static_cast<int>(spec.stencil()));
  if (spec.stencil() != Spec::AUTO) plan.options.stencil = inverse::kStencils[spec.stencil() - 1];
  if (pinn) return PlanPinn(spec, preset, plan);
  plan.options.max_starts = plan.restart_count;
  if (preset == Preset::kPaper || !spec.hidden().empty() || spec.has_epochs() ||
      spec.has_residual_weight() || spec.has_learning_rate() || spec.has_batch()) {
    return MakeInvalidArgumentError(
        "method: preset, hidden, epochs, residual_weight, learning_rate and batch are for "
        "\"pinn\"");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InferPlan> InferPlan::Create(const Spec& spec, const Inputs& inputs) {
  InferPlan plan;
  ONSET_ASSIGN_OR_RETURN(plan.dataset, GetInputDatasetInfo(spec.from(), inputs));
  const v1::Result& source = inputs.at(spec.from());
  ONSET_ASSIGN_OR_RETURN(ReactionSystem system, LoadNamedSystem(spec.system(), inputs));
  plan.system = std::make_unique<ReactionSystem>(std::move(system));
  ONSET_RETURN_IF_ERROR(PlanUnknowns(spec, plan));
  ONSET_RETURN_IF_ERROR(PlanChannels(spec, plan));
  ONSET_RETURN_IF_ERROR(PlanRuns(spec, source.runs(), plan));
  ONSET_RETURN_IF_ERROR(PlanParameters(spec, source.runs(), plan));
  ONSET_RETURN_IF_ERROR(PlanMethod(spec, plan));
  return plan;
}

std::vector<std::string> InferPlan::GetUnknownNames() const {
  std::vector<std::string> names;
  names.reserve(unknown.size());
  for (const int index : unknown) names.push_back(system->parameters()[index]);
  return names;
}

v1::FitInfo InferPlan::MakeFitInfo() const {
  v1::FitInfo info;
  info.mutable_variables()->Assign(system->variables().begin(), system->variables().end());
  info.set_patterns(std::ssize(runs));
  info.set_height(dataset.height());
  info.set_width(dataset.width());
  info.set_spacing(dataset.spacing());
  info.set_boundary(dataset.boundary());
  if (pinn) info.mutable_hidden()->Assign(pinn->hidden.begin(), pinn->hidden.end());
  info.set_paper(pinn && pinn->paper);
  return info;
}

int64_t InferPlan::EstimateMemoryBytes() const {
  return inverse::EstimateInferenceBytes(std::ssize(runs) * dataset.height() * dataset.width(),
                                         system->state_size(), std::ssize(unknown));
}

absl::StatusOr<std::vector<inverse::Pattern>> LoadPatterns(const InferPlan& plan,
                                                           const v1::Result& dataset,
                                                           ResultSource& source) {
  ONSET_ASSIGN_OR_RETURN(const auto reader, DatasetReader::Open(source, dataset));
  std::vector<inverse::Pattern> patterns;
  for (size_t i = 0; i < plan.runs.size(); ++i) {
    ONSET_ASSIGN_OR_RETURN(const inverse::Field frame, ReadMaskedLastFrame(reader, plan.runs[i]));
    inverse::Field values({std::ssize(plan.channels), frame.shape[1], frame.shape[2]});
    std::ranges::fill(values.values, inverse::kHidden);
    for (int v = 0; v < values.row_count(); ++v) {
      if (plan.channels[v] >= 0)
        std::ranges::copy(frame.GetRow(plan.channels[v]), values.GetRow(v).begin());
    }
    patterns.push_back({std::move(values), plan.parameters[i]});
  }
  return patterns;
}

absl::StatusOr<inverse::Field> ReadMaskedLastFrame(const DatasetReader& reader, int64_t run) {
  ONSET_ASSIGN_OR_RETURN(inverse::Field frame, reader.ReadLastFrame<double>(run));
  ONSET_ASSIGN_OR_RETURN(const Array<uint8_t> mask, reader.ReadMask(run));
  for (size_t i = 0; i < frame.values.size(); ++i) {
    const bool masked = !mask.values.empty() && mask.values[i % mask.values.size()] == 0;
    if (masked || !std::isfinite(frame.values[i])) frame.values[i] = inverse::kHidden;
  }
  return frame;
}

absl::StatusOr<ReactionSystem> LoadNamedSystem(const std::string& name, const Inputs& inputs) {
  if (name.empty())
    return MakeInvalidArgumentError(
        "system: the key is missing; it must name a system, such as \"bvam\"");
  absl::StatusOr<ReactionSystem> system = MakeReactionSystem(inputs.at(name));
  if (!system.ok()) return AddErrorContext("system", system.status());
  return system;
}

absl::StatusOr<std::map<int, double>> IndexParameterValues(
    const ReactionSystem& system, const std::string& key,
    const google::protobuf::RepeatedPtrField<v1::NamedNumber>& numbers) {
  std::map<int, double> values;
  for (const v1::NamedNumber& number : numbers) {
    const absl::StatusOr<int> index = system.FindParameter(number.name());
    if (!index.ok()) return AddErrorContext(key, index.status());
    if (!std::isfinite(number.value()))
      return MakeInvalidArgumentError("{}: {} is {}; expected a finite value", key, number.name(),
                                      number.value());
    values[*index] = number.value();
  }
  return values;
}

}  // namespace onset
