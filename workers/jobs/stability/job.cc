// The `stability` step: linear analysis of a reaction-diffusion system's uniform states.
#include "workers/jobs/job.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "onset/v1/stability.pb.h"
#include "workers/jobs/bifurcations/report.h"
#include "workers/numerics/model/equilibria.h"
#include "workers/results/result_type.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using Spec = v1::StabilitySpec;
using continuation::Dispersion;
using continuation::Mode;

// The rows of "dispersion" for one state, and for all the settings together.
constexpr int kWavenumberCount = 200;
constexpr int kMaxTotalWavenumbers = 10'000;

// Indexed by continuation::Stability.
constexpr std::array kStabilityNames = {"stable", "turing", "wave", "oscillatory", "unstable"};

class StabilityReport {
 public:
  StabilityReport(const ReactionSystem& system, const ScanPlan& plan, v1::Result& result)
      : system_(system), plan_(plan), result_(result) {}

  void AddState(const Vector& parameters, const Vector& state) {
    const Dispersion dispersion(continuation::ComputeStateJacobian(system_, state, parameters),
                                system_.ComputeDiffusion(parameters));
    const Mode fastest = dispersion.FindFastestMode();
    const continuation::Band band = dispersion.FindFastestBand();
    RowWriter row = AddRow("states", parameters).AddValues(plan_.variables, state);
    row.AddValue("verdict", kStabilityNames[static_cast<int>(dispersion.ClassifyStability())]);
    row.AddValue("growth", fastest.growth).AddValue("frequency", fastest.frequency);
    row.AddValue("wavenumber", fastest.wavenumber);
    row.AddValue("wavelength",
                 fastest.wavenumber > 0 ? 2 * std::numbers::pi / fastest.wavenumber : NAN);
    row.AddValue("band_low", band.low).AddValue("band_high", band.high).MarkTableForPrinting();

    const double last = 1.5 * std::max({dispersion.natural_wavenumber(),
                                        dispersion.FindPeak().value_or(fastest).wavenumber,
                                        std::isfinite(band.high) ? band.high : 0});
    const int count = std::min(kWavenumberCount, kMaxTotalWavenumbers / plan_.CountScans());
    for (int i = 0; i <= count && last > 0; ++i) {
      const Mode mode = dispersion.ComputeMode(last * i / count);
      RowWriter sample = AddRow("dispersion", parameters).AddValue("wavenumber", mode.wavenumber);
      sample.AddValue("growth", mode.growth).AddValue("frequency", mode.frequency);
    }
    ++state_count_;
  }

  int state_count() const { return state_count_; }

 private:
  RowWriter AddRow(const std::string& table, const Vector& parameters) {
    return RowWriter(result_, table)
        .AddValue("state", state_count_)
        .AddScannedValues(plan_, parameters);
  }

  const ReactionSystem& system_;
  const ScanPlan& plan_;
  v1::Result& result_;
  int state_count_ = 0;
};

// The spec's keys, checked. `system` must outlive it.
struct StabilitySetup {
  ScanPlan plan;
  continuation::ContinuationProblem problem;
  continuation::ExactOptions options;
};

absl::StatusOr<ReactionSystem> LoadInputSystem(const Spec& spec, const Inputs& inputs) {
  if (spec.from().empty()) return MakeInvalidArgumentError("from: is missing; expected a system");
  absl::StatusOr<ReactionSystem> system = MakeReactionSystem(inputs.at(spec.from()));
  if (!system.ok()) return AddErrorContext("from", system.status());
  return system;
}

absl::StatusOr<StabilitySetup> MakeSetup(const Spec& spec, const ReactionSystem& system) {
  StabilitySetup setup;
  ONSET_ASSIGN_OR_RETURN(setup.plan,
                         ScanPlan::Create(system.variables(), system.parameters(), {}, spec.at()));
  ONSET_ASSIGN_OR_RETURN(setup.problem, MakeContinuationProblem(system, setup.plan, spec.bounds()));
  ONSET_ASSIGN_OR_RETURN(setup.options, MakeExactOptions(spec.start(), setup.plan));
  return setup;
}

class StabilityJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, LoadInputSystem(spec, inputs));
    ONSET_RETURN_IF_ERROR(MakeSetup(spec, system).status());
    JobMetadata metadata;
    SetResultType(metadata.result, ResultType::kStability);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& /*stage*/,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const ReactionSystem system, LoadInputSystem(spec, task.inputs()));
    ONSET_ASSIGN_OR_RETURN(StabilitySetup setup, MakeSetup(spec, system));
    const ScanPlan& plan = setup.plan;
    StagePlan next_stage;
    SetResultType(next_stage.result, ResultType::kStability);
    StabilityReport report(system, plan, next_stage.result);
    bool has_ignored_negative = false;
    int empty_count = 0;
    for (int scan = 0; scan < plan.CountScans(); ++scan) {
      if (!task.progress()(1.0 * scan / plan.CountScans()))
        return absl::CancelledError("cancelled");
      setup.problem.parameters = plan.GetParameters(scan, system.defaults());
      ONSET_ASSIGN_OR_RETURN(const continuation::Equilibria found,
                             SearchEquilibria(setup.problem, setup.options));
      for (const Vector& state : found.states) report.AddState(setup.problem.parameters, state);
      has_ignored_negative |= found.has_ignored_negative;
      empty_count += found.states.empty() ? 1 : 0;
    }
    if (empty_count > 0) {
      next_stage.result.add_notes(fmt::format(
          "No isolated uniform state was found at {} of {} settings. If there is one, give a "
          "`start` near it.",
          empty_count, plan.CountScans()));
    }
    if (has_ignored_negative) next_stage.result.add_notes(kNegativeIgnoredNote);
    next_stage.result.set_summary(fmt::format("{} uniform state{}", report.state_count(),
                                              report.state_count() == 1 ? "" : "s"));
    return next_stage;
  }
};

}  // namespace

const JobKind& GetStabilityJob() {
  static const StabilityJob kind;
  return kind;
}

}  // namespace onset
