#include "workers/jobs/train/sindy.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "proto/wire/tables.h"
#include "workers/jobs/spec_checks.h"
#include "workers/numerics/formula/parser.h"
#include "workers/numerics/learning/sindy/ensemble.h"
#include "workers/numerics/learning/sindy/regression.h"
#include "workers/results/dataset.h"
#include "workers/results/result_type.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using Spec = v1::TrainSpec;

constexpr int kMaxTerms = 500;
constexpr int kMaxRuns = 250;

struct SindyPlan {
  v1::DatasetInfo info;
  // Valid identifiers in formulas.
  std::vector<std::string> species;
  std::vector<std::string> parameters;
  std::vector<int64_t> trained;
  std::vector<int64_t> held_out;
  sindy::DomainOptions options;
  int domain_count = 4000;
  double threshold = sindy::FitOptions().threshold;
};

// Names that a formula cannot use become `prefix` and their position.
std::vector<std::string> MakeIdentifiers(
    const google::protobuf::RepeatedPtrField<std::string>& names, const std::string& prefix) {
  std::vector<std::string> identifiers;
  for (const std::string& name : names) {
    identifiers.push_back(
        formula::IsIdentifier(name) ? name : prefix + std::to_string(identifiers.size()));
  }
  return identifiers;
}

absl::Status ReadKeys(const Spec& spec, SindyPlan& plan) {
  ONSET_ASSIGN_OR_RETURN(const Preset preset, ParsePreset(spec.preset()));
  if (preset == Preset::kPaper) {
    plan.domain_count = 500;
    plan.threshold = 1e-2;
  }
  if (plan.info.spacing() > 0) plan.options.spacing = plan.info.spacing();
  if (spec.has_degree()) plan.options.degree = spec.degree();
  if (spec.has_window()) plan.options.window = spec.window();
  if (spec.has_patch()) plan.options.patch = spec.patch();
  if (spec.has_domains()) plan.domain_count = spec.domains();
  if (spec.has_threshold()) plan.threshold = spec.threshold();
  const std::tuple<const char*, double, double, double> ranges[] = {
      {"degree", plan.options.degree, 1, 9},
      {"window", plan.options.window, sindy::DomainSampler::kMinFrames, 101},
      {"patch", plan.options.patch, 1, 51},
      {"domains", plan.domain_count, 100, 20000},
      {"threshold", plan.threshold, 0, 1}};
  for (const auto& [key, value, low, high] : ranges) {
    if (value >= low && value <= high) continue;
    return MakeInvalidArgumentError("{}: the value is {}; it must be from {} to {}", key, value,
                                    low, high);
  }
  double monomials = 1;
  for (int i = 1; i <= plan.options.degree; ++i) {
    monomials *= static_cast<double>(plan.species.size() + i) / i;
  }
  const double terms = (monomials + 1) * static_cast<double>(plan.parameters.size() + 1);
  if (terms < kMaxTerms + 0.5) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "degree: {} gives {:.0f} terms for {} channels and {} parameters; the limit is {}",
      plan.options.degree, terms, plan.species.size(), plan.parameters.size(), kMaxTerms);
}

absl::StatusOr<SindyPlan> MakePlan(const Spec& spec, const Inputs& inputs) {
  if (spec.from_size() != 1 || GetResultType(inputs.at(spec.from(0))) != ResultType::kDataset) {
    return MakeInvalidArgumentError(
        "from: the value is [{}]; sindy fits the fields, so name one dataset",
        absl::StrJoin(spec.from(), ", "));
  }
  const v1::Result& dataset = inputs.at(spec.from(0));
  const v1::Runs& runs = dataset.runs();
  SindyPlan plan;
  ONSET_ASSIGN_OR_RETURN(plan.info, UnpackDetail<v1::DatasetInfo>(dataset, "dataset"));
  plan.species = MakeIdentifiers(plan.info.channels(), "u");
  plan.parameters = MakeIdentifiers(runs.parameters(), "p");
  ONSET_RETURN_IF_ERROR(ReadKeys(spec, plan));
  const auto holdout = Condition::Parse(spec.holdout().empty() ? "0" : spec.holdout(),
                                        {runs.parameters().begin(), runs.parameters().end()});
  ONSET_RETURN_IF_ERROR(AddErrorContext("holdout", holdout.status()));
  for (int run = 0; run < runs.rows_size(); ++run) {
    const v1::Run& row = runs.rows(run);
    if (!row.failure().empty() || row.frames() < sindy::DomainSampler::kMinFrames) continue;
    const bool is_held_out = holdout->IsSatisfied(Vector(row.values().begin(), row.values().end()));
    (is_held_out ? plan.held_out : plan.trained).push_back(run);
  }
  if (plan.trained.empty()) {
    return MakeInvalidArgumentError(
        "from: no run is left to train on; each needs {} frames or more",
        sindy::DomainSampler::kMinFrames);
  }
  return plan;
}

// Each parameter's default is its mean over the training runs. With no equations, it has the names
// alone, for the JobMetadata.
v1::SystemSpec MakeSystemSpec(const SindyPlan& plan, const v1::Runs& runs,
                              const sindy::Equations& equations) {
  v1::SystemSpec system;
  const std::vector<sindy::Monomial> monomials =
      sindy::ListMonomials(std::ssize(plan.species), plan.options.degree);
  for (size_t s = 0; s < plan.species.size(); ++s) {
    v1::NamedFormula& rate = *system.add_equations();
    v1::NamedFormula& diffusion = *system.add_diffusion();
    rate.set_name(plan.species[s]);
    diffusion.set_name(plan.species[s]);
    rate.set_formula(equations.empty() ? "0"
                                       : sindy::FormatReaction(equations[s], monomials,
                                                               plan.species, plan.parameters));
    diffusion.set_formula(
        equations.empty() ? "1e-9" : sindy::FormatDiffusion(equations[s], plan.parameters));
  }
  for (int p = 0; p < runs.parameters_size(); ++p) {
    double sum = 0;
    for (const int64_t run : plan.trained) sum += runs.rows(run).values(p);
    v1::NamedNumber& parameter = *system.add_parameters();
    parameter.set_name(plan.parameters[p]);
    parameter.set_value(sum / static_cast<double>(plan.trained.size()));
  }
  system.mutable_simulate()->set_spacing(plan.options.spacing);
  return system;
}

absl::Status SampleRun(const DatasetReader& reader, int64_t run, sindy::DomainSampler& sampler,
                       const std::function<bool()>& should_continue) {
  ONSET_ASSIGN_OR_RETURN(const Array<uint8_t> mask, reader.ReadMask(run));
  Vector masked;
  return reader.ForEachFrame<double>({run, 1}, [&](int64_t, int64_t frame,
                                                   std::span<const double> values) {
    if (!mask.values.empty()) {
      masked.assign(values.begin(), values.end());
      for (size_t i = 0; i < masked.size(); ++i) {
        if (mask.values[i % mask.values.size()] == 0) masked[i] = NAN;
      }
      values = masked;
    }
    sampler.AddFrame(frame, values);
    return should_continue() ? absl::OkStatus() : absl::CancelledError("training was cancelled");
  });
}

// About `count` domains, from at most kMaxRuns of `runs`.
absl::StatusOr<std::vector<sindy::Domain>> SampleDomains(const DatasetReader& reader,
                                                         const SindyPlan& plan,
                                                         std::vector<int64_t> runs, int count,
                                                         Random random, const Progress& progress) {
  random.ShuffleItems(runs);
  runs.resize(std::min<size_t>(runs.size(), kMaxRuns));
  std::vector<sindy::Domain> domains;
  for (int i = 0, total = std::ssize(runs); i < total; ++i) {
    const auto& values = reader.runs().rows(runs[i]).values();
    ONSET_ASSIGN_OR_RETURN(std::vector<double> times, reader.ReadTimes(runs[i]));
    sindy::DomainSampler sampler(reader.frame_shape(), std::move(times),
                                 {values.begin(), values.end()}, (count + total - 1) / total,
                                 plan.options, random.Fork(runs[i]));
    ONSET_RETURN_IF_ERROR(SampleRun(reader, runs[i], sampler,
                                    [&] { return progress(static_cast<double>(i) / total); }));
    std::ranges::move(std::move(sampler).TakeDomains(), std::back_inserter(domains));
  }
  return domains;
}

void ReportResiduals(const std::string& runs, const SindyPlan& plan, const Vector& residuals,
                     v1::Table& table, v1::Result& result) {
  v1::SindyFit& fit = *result.mutable_sindy_fit();
  for (size_t s = 0; s < residuals.size(); ++s) {
    AddRow(table, runs, plan.species[s], residuals[s]);
    fit.set_max_residual(std::max(fit.max_residual(), residuals[s]));
  }
  if (const double worst = std::ranges::max(residuals); worst > sindy::kMaxRelativeResidual) {
    result.add_notes(fmt::format(
        "These equations miss {:.0f}% of a rate on the {} runs, so do not rely on them. The fields "
        "may be noisy, not polynomial, or recorded too seldom.",
        100 * worst, runs));
  }
}

void AddMembers(const SindyPlan& plan, const v1::Runs& runs,
                std::span<const sindy::Equations> members, v1::Result& result) {
  v1::Table& table = AddTable(result, "members", {"member", "variable", "rate", "diffusion"});
  for (size_t index = 0; index < members.size(); ++index) {
    const v1::SystemSpec system = MakeSystemSpec(plan, runs, members[index]);
    v1::SindyFit::Member& member = *result.mutable_sindy_fit()->add_members();
    for (int s = 0; s < system.equations_size(); ++s) {
      member.add_rates(system.equations(s).formula());
      member.add_diffusion(system.diffusion(s).formula());
      AddRow(table, index, plan.species[s], member.rates(s), member.diffusion(s));
    }
  }
}

}  // namespace

absl::StatusOr<JobMetadata> ValidateSindySpec(const Spec& spec, const Inputs& inputs) {
  ONSET_ASSIGN_OR_RETURN(const SindyPlan plan, MakePlan(spec, inputs));
  if (!std::ranges::all_of(inputs.at(spec.from(0)).runs().rows(),
                           [](const v1::Run& run) { return run.ramp().empty(); })) {
    return MakeInvalidArgumentError(
        "from: the method sindy needs constant conditions, but \"{}\" has a ramp", spec.from(0));
  }
  JobMetadata metadata = {.uses_seed = true, .memory_bytes = 400 << 20};
  ONSET_ASSIGN_OR_RETURN(
      metadata.result, MakeSystemResult(MakeSystemSpec(plan, inputs.at(spec.from(0)).runs(), {})));
  return metadata;
}

absl::StatusOr<StagePlan> RunSindy(const Spec& spec, Task& task) {
  ONSET_ASSIGN_OR_RETURN(const SindyPlan plan, MakePlan(spec, task.inputs()));
  ONSET_ASSIGN_OR_RETURN(const DatasetReader reader,
                         DatasetReader::Open(task, task.inputs().at(spec.from(0))));
  const auto scale_progress = [&](double from, double to) {
    return [=, &task](double done) { return task.progress()(std::lerp(from, to, done)); };
  };
  ONSET_ASSIGN_OR_RETURN(const auto trained,
                         SampleDomains(reader, plan, plan.trained, plan.domain_count, task.random(),
                                       scale_progress(0, 0.6)));
  ONSET_ASSIGN_OR_RETURN(const sindy::Equations equations,
                         sindy::FitEquations(trained, {plan.threshold, scale_progress(0.6, 0.8)}));
  ONSET_ASSIGN_OR_RETURN(const auto held_out,
                         SampleDomains(reader, plan, plan.held_out, plan.domain_count,
                                       task.random(), scale_progress(0.8, 1)));
  StagePlan next_stage;
  v1::Result& result = next_stage.result;
  ONSET_ASSIGN_OR_RETURN(result, MakeSystemResult(MakeSystemSpec(plan, reader.runs(), equations)));
  result.mutable_tables(0)->set_finding(true);
  *result.mutable_runs()->mutable_parameters() = reader.runs().parameters();
  for (const int64_t run : plan.trained)
    *result.mutable_runs()->add_rows() = reader.runs().rows(run);
  ONSET_ASSIGN_OR_RETURN(const auto members,
                         sindy::FitEnsemble(trained, {plan.threshold, scale_progress(1, 1)},
                                            task.random().Fork("members")));
  AddMembers(plan, reader.runs(), members, result);
  v1::Table& residuals = AddTable(result, "misfits", {"runs", "variable", "misfit"});
  residuals.set_finding(true);
  ReportResiduals("training", plan, sindy::ComputeRelativeResiduals(equations, trained), residuals,
                  result);
  if (!held_out.empty()) {
    ReportResiduals("held-out", plan, sindy::ComputeRelativeResiduals(equations, held_out),
                    residuals, result);
  }
  return next_stage;
}

}  // namespace onset
