#include "workers/jobs/bifurcations/refinement/rounds.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "proto/wire/tables.h"
#include "workers/jobs/bifurcations/refinement/report.h"
#include "workers/jobs/bifurcations/refinement/verification.h"
#include "workers/jobs/bifurcations/report.h"
#include "workers/results/points.h"

namespace onset {
namespace {

using Spec = v1::BifurcationsSpec;

constexpr int kMaxRounds = 10;
constexpr int kMinRuns = 100;
constexpr int kMaxRuns = 20'000;
constexpr int kRunsPerScan = 500;
constexpr int kMaxDefaultRuns = 5000;
constexpr double kRoundBudgetFraction = 0.4;
// The minimum half width of a window, as a fraction of the sampled range. Round r uses kMargin /
// sqrt(r).
constexpr double kMargin = 0.04;
// Restarts come from the fresh runs in this fraction of a window at each end.
constexpr double kWindowMarginFraction = 0.25;
// For each kind of initial state. Fewer runs would not affect training.
constexpr int kMinRunsPerWindow = 4;

// The names contain a dot, which users' step names cannot. They seed the steps' random streams.
std::string MakeRoundStepName(int round, const char* step) {
  return fmt::format("round{}.{}", round, step);
}

class Refiner {
 public:
  Refiner(const Spec& spec, const ScanLines& lines, const ModelOrigin& origin, Task& task)
      : spec_(spec),
        lines_(lines),
        origin_(origin),
        task_(task),
        round_count_(spec.refine().has_rounds() ? spec.refine().rounds() : 1),
        run_budget_(spec.refine().has_runs()
                        ? spec.refine().runs()
                        : std::min(kRunsPerScan * lines.plan().CountScans(), kMaxDefaultRuns)) {}

  absl::StatusOr<StagePlan> PlanNextStage(const StageResults& stage) {
    state_.ParseFromString(stage.state);
    sweeps_ = LoadSweeps(state_);
    if (stage.index == 0) {
      AddSearch(spec_.from());
    } else if (origin_.is_simulated()) {
      if (state_.pass_count() > 0) {
        ONSET_RETURN_IF_ERROR(ReadPass(lines_, state_.pass_count(), task_, sweeps_));
      } else if (GetRound() < round_count_) {
        StartRound();
      }
      if (next_stage_.steps.empty()) ContinueVerification();
    }
    if (next_stage_.steps.empty()) return StagePlan{.result = MakeResult()};
    SaveSweeps(sweeps_, state_);
    next_stage_.state = state_.SerializeAsString();
    next_stage_.progress = state_.pass_count() > 0
                               ? 1 - 0.2 / (1 << state_.pass_count())
                               : (0.05 + 0.75 * GetRound() / std::max(1, round_count_));
    return std::move(next_stage_);
  }

 private:
  // The number of rounds so far.
  int GetRound() const { return state_.round_run_counts_size(); }

  const v1::Result& GetSearchResult(int round) const {
    return task_.inputs().at(MakeRoundStepName(round, "search"));
  }

  // Only the first round fills gaps.
  std::vector<std::pair<int, refinement::Window>> ListWindows(double margin) const {
    return lines_.ListWindows(GetSearchResult(GetRound()), margin, GetRound() == 0);
  }

  void AddSearch(const std::string& model) {
    Spec search = spec_;
    search.set_name(MakeRoundStepName(GetRound(), "search"));
    search.set_from(model);
    search.clear_refine();
    next_stage_.steps.emplace_back().PackFrom(search);
  }

  // Each window gets `count` fresh runs across it, and `count` restarts from each margin.
  void StartRound() {
    const int round = GetRound() + 1;
    const auto windows = ListWindows(kMargin / std::sqrt(round));
    if (windows.empty()) return;
    const int count =
        static_cast<int>(kRoundBudgetFraction * run_budget_ / round_count_ / 3 / windows.size());
    if (count < kMinRunsPerWindow) return state_.set_is_truncated(true);
    Batch fresh{.name = MakeRoundStepName(round, "fresh")};
    Batch restarts{.name = MakeRoundStepName(round, "restarts"), .source_batch = fresh.name};
    Random random = task_.random().Fork(round);
    for (const auto& [scan, window] : windows) {
      const int64_t first = std::ssize(fresh.runs);
      for (int i = 0; i < count; ++i) {
        const auto draw = [&, scan = scan, extent = window.extent] {
          const double fraction = (i + random.DrawUniform()) / count;
          return lines_.GetParameters(scan, std::lerp(extent.low, extent.high, fraction));
        };
        const int64_t inset = random.DrawIndex(static_cast<int64_t>(kWindowMarginFraction * count));
        fresh.runs.push_back({draw()});
        restarts.runs.push_back({draw(), first + inset});
        restarts.runs.push_back({draw(), first + count - 1 - inset});
      }
    }
    for (const Batch* batch : {&fresh, &restarts}) {
      origin_.AddSimulationSteps(*batch, next_stage_);
      state_.add_feature_steps(MakeFeaturesStepName(batch->name));
    }
    state_.add_round_run_counts(std::ssize(fresh.runs) + std::ssize(restarts.runs));
    const std::string model = MakeRoundStepName(round, "model");
    origin_.AddTrainingStep(model, {state_.feature_steps().begin(), state_.feature_steps().end()},
                            next_stage_);
    AddSearch(model);
  }

  void ContinueVerification() {
    const int64_t remaining_runs = run_budget_ - std::reduce(state_.round_run_counts().begin(),
                                                             state_.round_run_counts().end());
    if (state_.pass_count() == 0) {
      for (const auto& [scan, window] : ListWindows(kMargin)) {
        if (!AddSweeps(scan, window.extent, remaining_runs, sweeps_)) state_.set_is_truncated(true);
      }
    }
    StartPass(lines_, origin_, remaining_runs, sweeps_, state_, next_stage_);
  }

  v1::Result MakeResult() const {
    v1::Result result = GetSearchResult(GetRound());
    result.clear_id();
    result.clear_provenance();
    if (!origin_.is_simulated()) {
      result.add_notes("These data were not simulated here, so no runs were added.");
      SuggestMeasurements(lines_, result);
      return result;
    }
    // Next to the dense runs of a round, the original spacing is reported as gaps.
    if (GetRound() > 0) RemoveGapNotes(result);
    ReportRevision(lines_, sweeps_, result);
    v1::Table& stages = AddTable(result, "refinement", {"stage", "runs", "found"});
    for (int round = 0; round <= GetRound(); ++round) {
      AddRow(stages, MakeRoundStepName(round, "search"),
             round == 0 ? 0 : state_.round_run_counts(round - 1), GetSearchResult(round).summary());
    }
    const auto verified =
        std::ranges::count(result.points(), PointStatus::kVerified, GetPointStatus);
    AddRow(stages, "check", state_.verification_run_count(), fmt::format("{} verified", verified));
    if (state_.is_truncated()) {
      result.add_notes(
          fmt::format("Refinement was cut short by its budget of {} runs; `refine.runs` raises it.",
                      run_budget_));
    }
    return result;
  }

  const Spec& spec_;
  const ScanLines& lines_;
  const ModelOrigin& origin_;
  Task& task_;
  int round_count_;
  int run_budget_;
  v1::RefineState state_;
  Sweeps sweeps_;
  StagePlan next_stage_;
};

}  // namespace

bool IsRefinementEnabled(const Spec& spec) {
  return spec.has_refine() && (!spec.refine().has_enabled() || spec.refine().enabled());
}

absl::Status CheckRefinement(const Spec& spec, bool is_learned) {
  if (!IsRefinementEnabled(spec)) return absl::OkStatus();
  if (!is_learned)
    return MakeInvalidArgumentError("refine: is for models; \"{}\" is exact", spec.from());
  if (spec.vary_size() != 1) {
    return MakeInvalidArgumentError(
        "refine: `vary` names {} parameters; expected 1, with the other's values in `at`",
        spec.vary_size());
  }
  const v1::Refinement& refine = spec.refine();
  if (refine.rounds() < 0 || refine.rounds() > kMaxRounds) {
    return MakeInvalidArgumentError("refine.rounds: is {}; expected 0 to {}", refine.rounds(),
                                    kMaxRounds);
  }
  if (refine.has_runs() && (refine.runs() < kMinRuns || refine.runs() > kMaxRuns)) {
    return MakeInvalidArgumentError("refine.runs: is {}; expected {} to {}", refine.runs(),
                                    kMinRuns, kMaxRuns);
  }
  return absl::OkStatus();
}

absl::StatusOr<StagePlan> PlanRefinementStage(const Spec& spec, const ScanPlan& plan,
                                              const StageResults& stage, Task& task) {
  const v1::Result& trained = task.inputs().at(spec.from());
  ONSET_ASSIGN_OR_RETURN(const Model model, LoadModel(task, trained));
  ONSET_ASSIGN_OR_RETURN(const ModelOrigin origin, ModelOrigin::Load(trained, task));
  const ScanLines lines(plan, model);
  return Refiner(spec, lines, origin, task).PlanNextStage(stage);
}

}  // namespace onset
