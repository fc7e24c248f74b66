#include "workers/jobs/bifurcations/model_scan.h"

#include <algorithm>
#include <numbers>

#include "absl/strings/str_join.h"
#include "workers/jobs/bifurcations/comparison.h"
#include "workers/jobs/bifurcations/recordings.h"
#include "workers/numerics/learning/forecast.h"

namespace onset {
namespace {

using validation::BifurcationEstimate;
using validation::Change;
using validation::ChangeType;
using validation::Ensemble;
using validation::Interval;
using validation::SearchSummary;

constexpr int kForecastFrameCount = 64;

// `model` must outlive the result.
Ensemble MakeEnsemble(const Model& model, std::vector<validation::ObservedRun> runs) {
  Ensemble ensemble{.runs = std::move(runs),
                    .scale = model.GetVariableScale(),
                    .frame_interval = model.frame_interval};
  for (const validation::ObservedRun& run : ensemble.runs) {
    ensemble.duration =
        std::max(ensemble.duration, (run.statistics.frame_count - 1) * model.frame_interval);
  }
  for (const auto& member : model.members) ensemble.members.push_back(member.get());
  Vector times(kForecastFrameCount);
  for (int t = 0; t < kForecastFrameCount; ++t) {
    times[t] = model.duration * t / (kForecastFrameCount - 1);
  }
  ensemble.forecast = [&model, times](int member, const Vector& initial_state,
                                      const Vector& parameters) {
    return validation::ComputeTailStatistics(
        Matrix(kForecastFrameCount, static_cast<int>(initial_state.size()),
               learning::ForecastStates(*model.members[member], initial_state, parameters, times,
                                        model.GetVariableScale())
                   .values));
  };
  if (model.GetLatentMember(0) == nullptr) return ensemble;
  ensemble.read_features = [&model](int member, const Vector& state, const Vector& parameters) {
    return model.GetLatentMember(member)->PredictFeatures(state, parameters);
  };
  ensemble.parameter_error = [&model](int parameter, double value) {
    double sum = 0;
    for (int member = 0; member < std::ssize(model.members); ++member) {
      const learning::LatentModel& latent = *model.GetLatentMember(member);
      sum += latent.effect_deviations[learning::kInstrumentEffectCount + parameter] /
             latent.parameter_scales[parameter].ComputeDerivative(value);
    }
    return sum / static_cast<double>(model.members.size());
  };
  return ensemble;
}

// The windows of one recording, with no model. A window's parameters gain the run's number.
absl::StatusOr<Ensemble> MakeTimeEnsemble(const Model& model, const Vector& parameters,
                                          MeasuredRuns& measured) {
  const double run = parameters.size() > 1 ? parameters[1] : 0;
  Ensemble ensemble{.scale = model.state_scale};
  std::vector<RunOrigin> origins;
  for (size_t i = 0; i < measured.runs.size(); ++i) {
    if (static_cast<double>(measured.origins[i].run) != run) continue;
    ensemble.runs.push_back(std::move(measured.runs[i]));
    ensemble.runs.back().parameters.resize(parameters.size(), run);
    origins.push_back(measured.origins[i]);
  }
  measured.origins = std::move(origins);
  if (ensemble.runs.empty()) {
    return MakeInvalidArgumentError("at.run: {} is not a training run; expected one from 0 to {}",
                                    run, model.runs.size() - 1);
  }
  return ensemble;
}

std::string DescribeChange(const Change& change, const Model& model, const std::string& varied) {
  const bool appears = change.direction > 0;
  const std::string& feature = model.labels[change.feature];
  std::string event;
  switch (change.type) {
    case ChangeType::kOscillation:
      event = fmt::format("an oscillation of period {:.3g} {}", change.period,
                          appears ? "starts" : "ends");
      break;
    case ChangeType::kPeriodDoubling:
      event =
          appears ? "successive cycles begin to alternate" : "successive cycles stop alternating";
      break;
    case ChangeType::kPattern:
      event = appears ? "a pattern appears" : "a pattern vanishes";
      break;
    case ChangeType::kLevel:
      if (change.has_coexistence)
        return fmt::format("one of two stable levels of {} ends", feature);
      event = fmt::format("{} jumps {}", feature, appears ? "up" : "down");
      break;
    case ChangeType::kAmplitude:
      event = fmt::format("the amplitude of {} jumps {}", feature, appears ? "up" : "down");
      break;
  }
  return fmt::format("{} as {} increases", event, varied);
}

// Empty if neither the runs nor the kind of point say what changes.
std::string DescribeEstimate(const BifurcationEstimate& estimate,
                             const std::optional<Change>& change, const Model& model,
                             const std::string& varied) {
  if (estimate.solution.kind == continuation::Kind::kFold) {
    return fmt::format("one of two stable levels ends as {} {}", varied,
                       estimate.side > 0 ? "decreases" : "increases");
  }
  if (change) return DescribeChange(*change, model, varied);
  if (estimate.solution.kind != continuation::Kind::kHopf) return "";
  return DescribeChange(
      {.direction = estimate.side, .period = 2 * std::numbers::pi / estimate.solution.frequency},
      model, varied);
}

// A scan without a supported point names its gap in the verdict, and needs no note.
void ReportGaps(const SearchSummary& summary, ScanReport& report) {
  const continuation::Axis& axis = report.plan().axes[0];
  std::vector<std::string> ranges;
  for (const Interval& gap : ListGaps(summary.line, axis)) {
    report.AddGap(gap);
    if (!CanHideChange(gap, axis, summary.estimates)) continue;
    ranges.push_back(fmt::format("between {:.4g} and {:.4g}", gap.low, gap.high));
  }
  if (ranges.empty() || summary.verdict.verdict != validation::Verdict::kChangeFound) return;
  report.AddGapNote(fmt::format(
      "no training run has {} {}. If the behaviour changes there, the change lies in an unsampled "
      "gap, and these data cannot locate it.",
      report.varied(), absl::StrJoin(ranges, ", or ")));
}

absl::Status CheckParameters(const Model& model, const ScanPlan& plan, v1::Result& result) {
  const Vector medians = model.ComputeMedianParameters();
  for (int i = 0; i < std::ssize(medians); ++i) {
    const auto [low, high] = model.GetParameterRange(i);
    if (low == high && std::ranges::count(plan.axes, i, &continuation::Axis::parameter) > 0) {
      return MakeInvalidArgumentError(
          "vary.{}: is {} in every training run; expected at least two distinct values",
          plan.parameters[i], low);
    }
    if (low == high || plan.HasParameter(i)) continue;
    result.add_notes(
        fmt::format("{} is held at {:.6g}, its median in the training runs; `at` sets it.",
                    plan.parameters[i], medians[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PrepareModelScans(const v1::BifurcationsSpec& spec, const ScanPlan& plan, Task& task,
                               v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(const Model model, LoadModel(task, task.inputs().at(spec.from())));
  if (!plan.is_along_time) ONSET_RETURN_IF_ERROR(CheckParameters(model, plan, result));
  if (spec.compare()) ONSET_RETURN_IF_ERROR(LoadSourceSimulation(model, task).status());
  ONSET_ASSIGN_OR_RETURN(const MeasuredRuns measured, MeasureRuns(model, plan.is_along_time, task));
  return SaveMeasuredRuns(measured, task);
}

absl::Status ScanModel(const v1::BifurcationsSpec& spec, const ScanPlan& plan, int scan, Task& task,
                       v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(const Model model, LoadModel(task, task.inputs().at(spec.from())));
  ONSET_ASSIGN_OR_RETURN(MeasuredRuns measured, LoadMeasuredRuns(model, plan.is_along_time, task));
  const Vector defaults =
      plan.is_along_time ? Vector(plan.parameters.size()) : model.ComputeMedianParameters();
  ScanReport report(plan, scan, plan.GetParameters(scan, defaults), result);
  ONSET_ASSIGN_OR_RETURN(const Ensemble ensemble,
                         plan.is_along_time ? MakeTimeEnsemble(model, report.parameters(), measured)
                                            : MakeEnsemble(model, std::move(measured.runs)));
  const validation::SearchOptions options{
      .follow_cycles = ShouldFollowCycles(spec, plan),
      .find_transitions = !spec.has_transitions() || spec.transitions(),
      .parameter_name = report.varied(),
      .progress = task.progress()};
  ONSET_ASSIGN_OR_RETURN(
      const SearchSummary summary,
      SearchModel(ensemble, measured.roles, plan.axes, report.parameters(), options));

  for (size_t i = 0; i < summary.estimates.size(); ++i) {
    v1::BifurcationPoint& point = report.AddEstimate(summary.estimates[i]);
    if (!summary.estimates[i].IsSupported()) continue;
    point.set_description(
        DescribeEstimate(summary.estimates[i], summary.changes[i], model, report.varied()));
  }
  report.SetVerdict(summary.verdict);
  const validation::Coverage coverage(ensemble.runs);
  report.AddBranches(summary.diagram, "", [&](const Vector& at) { return coverage.IsSampled(at); });
  report.AddTerminationNotes(summary.diagram);
  if (plan.axes.size() == 1) {
    ReportGaps(summary, report);
    ONSET_RETURN_IF_ERROR(
        AddRecordings(model, measured, ensemble.runs.data(), summary, task, report));
  }
  if (!spec.compare()) return absl::OkStatus();
  ONSET_ASSIGN_OR_RETURN(const Simulation simulation, LoadSourceSimulation(model, task));
  return CompareWithEquations(simulation, summary.estimates, report, task.progress());
}

}  // namespace onset
