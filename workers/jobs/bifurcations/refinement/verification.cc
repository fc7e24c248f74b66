#include "workers/jobs/bifurcations/refinement/verification.h"

#include "base/status.h"
#include "workers/results/feature_set.h"

namespace onset {
namespace {

using refinement::kSweepSampleCount;
using refinement::VerificationSweep;
using StoredSweep = v1::VerificationSweep;

static_assert(static_cast<int>(refinement::SweepOrigin::kBelow) == StoredSweep::BELOW &&
              static_cast<int>(refinement::SweepOrigin::kAbove) == StoredSweep::ABOVE);

std::string MakeBatchName(int pass_number, bool is_fresh) {
  return fmt::format("check{}.{}", pass_number, is_fresh ? "fresh" : "restarts");
}

refinement::SweepPass LoadSweepPass(const VerificationSweep& sweep, const FeatureSet& features,
                                    const Vector& scale) {
  refinement::SweepPass pass;
  for (int sample = 0; sample < kSweepSampleCount; ++sample) {
    const FeatureRun& run = features.runs[sweep.first_run + sample];
    if (!run.failure.empty()) continue;
    const std::vector<float>& values = run.values.values;
    pass.samples.push_back(refinement::ComputeSweepSample(
        Matrix(static_cast<int>(run.values.row_count()), static_cast<int>(scale.size()),
               {values.begin(), values.end()}),
        scale));
    pass.runs.push_back(sweep.first_run + sample);
    pass.positions.push_back(sweep.GetPosition(sample));
  }
  return pass;
}

}  // namespace

Sweeps LoadSweeps(const v1::RefineState& state) {
  Sweeps sweeps;
  sweeps.reserve(state.sweeps_size());
  for (const StoredSweep& stored : state.sweeps()) {
    const StoredSweep::Bracket& bracket = stored.bracket();
    sweeps.push_back({.scan = stored.scan(),
                      .origin = static_cast<refinement::SweepOrigin>(stored.origin()),
                      .window = {stored.low(), stored.high()},
                      .is_active = stored.is_active(),
                      .first = stored.first(),
                      .last = stored.last(),
                      .sources = {stored.sources().begin(), stored.sources().end()},
                      .first_run = stored.first_run(),
                      .bracket = {.interval = {bracket.low(), bracket.high()},
                                  .state = {bracket.state().begin(), bracket.state().end()},
                                  .oscillation = bracket.oscillation(),
                                  .is_unstable = bracket.is_unstable(),
                                  .detection_count = bracket.detection_count()},
                      .has_detection = stored.has_detection()});
  }
  return sweeps;
}

void SaveSweeps(const Sweeps& sweeps, v1::RefineState& state) {
  state.clear_sweeps();
  for (const VerificationSweep& sweep : sweeps) {
    StoredSweep& stored = *state.add_sweeps();
    stored.set_scan(sweep.scan);
    stored.set_origin(static_cast<StoredSweep::Origin>(sweep.origin));
    stored.set_low(sweep.window.low);
    stored.set_high(sweep.window.high);
    stored.set_is_active(sweep.is_active);
    stored.set_first(sweep.first);
    stored.set_last(sweep.last);
    stored.mutable_sources()->Add(sweep.sources.begin(), sweep.sources.end());
    stored.set_first_run(sweep.first_run);
    stored.set_has_detection(sweep.has_detection);
    StoredSweep::Bracket& bracket = *stored.mutable_bracket();
    bracket.set_low(sweep.bracket.interval.low);
    bracket.set_high(sweep.bracket.interval.high);
    bracket.mutable_state()->Add(sweep.bracket.state.begin(), sweep.bracket.state.end());
    bracket.set_oscillation(sweep.bracket.oscillation);
    bracket.set_is_unstable(sweep.bracket.is_unstable);
    bracket.set_detection_count(sweep.bracket.detection_count);
  }
}

void StartPass(const ScanLines& lines, const ModelOrigin& origin, int64_t run_budget,
               Sweeps& sweeps, v1::RefineState& state, StagePlan& next_stage) {
  const int pass = state.pass_count() + 1;
  if (pass > refinement::kMaxPassCount) return;
  Batch fresh{.name = MakeBatchName(pass, true),
              .duration_factor = refinement::kSweepDurationFactor};
  Batch restarts{.name = MakeBatchName(pass, false),
                 .source_batch = pass == 1 ? fresh.name : MakeBatchName(pass - 1, false),
                 .duration_factor = refinement::kSweepDurationFactor,
                 .noise_factor = refinement::kSweepNoiseFactor,
                 .avoids_euler = true};
  if (!AllocateRunBudget(run_budget - state.verification_run_count(), sweeps)) {
    state.set_is_truncated(true);
  }
  for (VerificationSweep& sweep : sweeps) {
    if (!sweep.is_active) continue;
    Batch& batch = sweep.is_fresh() ? fresh : restarts;
    sweep.first_run = std::ssize(batch.runs);
    for (int sample = 0; sample < kSweepSampleCount; ++sample) {
      batch.runs.push_back({lines.GetParameters(sweep.scan, sweep.GetPosition(sample)),
                            sweep.sources[sample % sweep.sources.size()]});
    }
    state.set_verification_run_count(state.verification_run_count() + kSweepSampleCount);
    state.set_pass_count(pass);
  }
  origin.AddSimulationSteps(fresh, next_stage);
  origin.AddSimulationSteps(restarts, next_stage);
}

absl::Status ReadPass(const ScanLines& lines, int pass_number, Task& task, Sweeps& sweeps) {
  const Vector& scale = lines.model().state_scale;
  for (const bool is_fresh : {true, false}) {
    const auto step =
        task.inputs().find(MakeFeaturesStepName(MakeBatchName(pass_number, is_fresh)));
    if (step == task.inputs().end()) continue;
    ONSET_ASSIGN_OR_RETURN(const FeatureSet features, LoadFeatureSet(task, step->second));
    for (VerificationSweep& sweep : sweeps) {
      if (!sweep.is_active || sweep.is_fresh() != is_fresh) continue;
      const std::string label =
          fmt::format("scan {}, {}, {:.6g} to {:.6g}", sweep.scan,
                      StoredSweep::Origin_Name(static_cast<StoredSweep::Origin>(sweep.origin)),
                      sweep.first, sweep.last);
      refinement::SweepPass pass = LoadSweepPass(sweep, features, scale);
      const auto jump = AdvanceSweep(lines.ranges(), scale, pass, sweep);
      task.WriteLog(jump ? fmt::format("{}: {} between {:.6g} and {:.6g}", label,
                                       jump->is_unstable ? "growth" : "a jump",
                                       pass.positions[jump->before], pass.positions[jump->after])
                         : label + ": no change");
    }
  }
  return absl::OkStatus();
}

}  // namespace onset
