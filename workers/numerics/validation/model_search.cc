#include "workers/numerics/validation/model_search.h"

#include <algorithm>
#include <numbers>

#include "workers/numerics/continuation/branches.h"
#include "workers/numerics/continuation/cycles.h"
#include "workers/numerics/continuation/loci.h"
#include "workers/numerics/model/equilibria.h"
#include "workers/numerics/statistics/descriptive.h"
#include "workers/numerics/validation/transitions.h"

namespace onset::validation {
namespace {

using continuation::ContinuationProblem;

// A model is far less accurate than this, and says little about orbits that the runs never follow.
constexpr continuation::CycleOptions kModelCycles = {
    .max_doublings = 0, .accuracy = 1e-4, .interval_budget = 8000};

// Branches end a little outside the states that the runs cover.
ContinuationProblem MakeProblem(const Ensemble& ensemble, const Progress& progress) {
  ContinuationProblem problem{.magnitudes = ensemble.scale, .progress = progress};
  for (size_t i = 0; i < ensemble.scale.size(); ++i) {
    Interval range{ensemble.runs[0].initial_state[i], ensemble.runs[0].initial_state[i]};
    for (const ObservedRun& run : ensemble.runs) {
      const Interval tail{run.tail.mean[i], run.tail.mean[i]};
      range = range.ComputeHull({run.initial_state[i], run.initial_state[i]})
                  .ComputeHull(tail.Widen(4 * run.tail.standard_deviation[i]));
    }
    problem.centre.push_back(statistics::ComputeMedian(
        ensemble.runs, [i](const ObservedRun& run) { return run.tail.mean[i]; }));
    problem.magnitudes[i] *= 2;
    problem.lower_bounds.push_back(range.low - 2 * ensemble.scale[i]);
    problem.upper_bounds.push_back(range.high + 2 * ensemble.scale[i]);
  }
  return problem;
}

ContinuationProblem BindField(ContinuationProblem problem, const VectorField& field,
                              const std::vector<Axis>& axes) {
  problem.field = &field;
  problem.axes = axes;
  return problem;
}

// The search along one line.
class LineSearch {
 public:
  LineSearch(const Ensemble& ensemble, const FeatureRoles& roles, const Coverage& coverage,
             ContinuationProblem problem, const Axis& axis, const SearchOptions& options)
      : ensemble_(ensemble),
        options_(options),
        problem_(std::move(problem)),
        axis_(axis),
        line_(coverage.ProjectOntoLine(axis.parameter, problem_.parameters)),
        observations_(ObserveChanges(line_, roles, options.validation)),
        validator_{ensemble, line_, observations_, diagrams_, axis, options.validation} {}

  // The members are followed wherever there are runs, so that a narrow range excludes no run.
  void FindEquilibriumPoints() {
    const Axis wide{axis_.parameter, std::min(axis_.low, line_.extent.low - GetMargin()),
                    std::max(axis_.high, line_.extent.high + GetMargin())};
    std::vector<MemberDetection> detections;
    for (int member = 0; member < std::ssize(ensemble_.members); ++member) {
      diagrams_.push_back(FollowBranches(BindField(problem_, *ensemble_.members[member], {wide})));
      std::ranges::move(ListDetections(diagrams_.back(), member, axis_.parameter),
                        back_inserter(detections));
    }
    AddEstimates(std::move(detections));
  }

  void FindTransitions() {
    for (const Change& change : observations_.changes) {
      const bool is_jump = change.type == ChangeType::kPattern || change.type == ChangeType::kLevel;
      if (!is_jump || change.has_coexistence || !problem_.progress(0)) continue;
      AddEstimates(LocateTransition(ensemble_, line_, change, problem_.parameters, axis_.parameter,
                                    options_.validation));
    }
  }

  // The mean field's equilibria and, from the Hopf points that are supported, its cycles.
  Diagram ComputeMeanDiagram(const VectorField& mean, bool with_cycles) {
    if (ensemble_.members.empty()) return {};
    Diagram diagram = FollowBranches(BindField(problem_, mean, {axis_}));
    if (!with_cycles) return diagram;
    const size_t known_count = diagram.points.size();
    AddCycles(mean, diagram);
    // Cycles are costly, so the members are asked only if there is something to confirm.
    if (diagram.points.size() == known_count || observations_.changes.empty()) return diagram;
    std::vector<MemberDetection> detections;
    for (int member = 0; member < std::ssize(diagrams_); ++member) {
      AddCycles(*ensemble_.members[member], diagrams_[member]);
      for (MemberDetection& detection :
           ListDetections(diagrams_[member], member, axis_.parameter)) {
        if (detection.solution.orbit) detections.push_back(std::move(detection));
      }
    }
    AddEstimates(std::move(detections));
    return diagram;
  }

  // For each predicted point, the nearest point of `diagram` that is like it.
  std::vector<SolutionIndex> ListSupportedPoints(const Diagram& diagram) const {
    std::vector<SolutionIndex> indices;
    for (const BifurcationEstimate& estimate : estimates_) {
      std::vector<SolutionIndex> similar = diagram.points;
      std::erase_if(similar, [&](SolutionIndex index) {
        return !ArePointsSimilar(ensemble_, {GetSampledAxis()}, estimate.solution,
                                 diagram.at(index));
      });
      if (estimate.status != PointStatus::kPredicted || similar.empty()) continue;
      const SolutionIndex nearest = std::ranges::min(similar, {}, [&](SolutionIndex index) {
        return std::abs(diagram.at(index).parameters[axis_.parameter] - GetPosition(estimate));
      });
      if (std::ranges::count(indices, nearest) == 0) indices.push_back(nearest);
    }
    return indices;
  }

  // Gives each change in the runs one supported estimate, adds those in range to `summary`, and
  // returns the verdict that applies if there is none.
  ScanVerdict ReportEstimates(SearchSummary& summary) {
    for (size_t index = 0; index < observations_.changes.size(); ++index) ExplainChange(index);
    std::erase_if(estimates_, [&](const BifurcationEstimate& estimate) {
      return !Interval{axis_.low, axis_.high}.ContainsValue(GetPosition(estimate));
    });
    std::ranges::sort(estimates_, {}, [&](const auto& point) {
      return std::pair(GetPosition(point), point.solution.kind);
    });
    for (const BifurcationEstimate& estimate : estimates_) {
      summary.estimates.push_back(estimate);
      auto& change = summary.changes.emplace_back();
      if (estimate.change_index) change = observations_.changes[*estimate.change_index];
    }
    return ComputeModelVerdict(validator_, summary.diagram, estimates_, options_.parameter_name);
  }

  const std::vector<Diagram>& diagrams() const { return diagrams_; }
  const PointValidator& validator() const { return validator_; }

 private:
  Axis GetSampledAxis() const { return {axis_.parameter, line_.extent.low, line_.extent.high}; }
  double GetMargin() const { return line_.extent.width() / 10; }
  double GetPosition(const BifurcationEstimate& estimate) const {
    return estimate.solution.parameters[axis_.parameter];
  }

  // The branches through the equilibria at which runs near the line end, or round which they turn.
  Diagram FollowBranches(const ContinuationProblem& problem) const {
    constexpr size_t kMaxSeedCount = 64;
    std::vector<Vector> seeds;
    for (size_t i = 0; i < line_.near_runs.size();
         i += line_.near_runs.size() / kMaxSeedCount + 1) {
      const TailStatistics& tail = line_.near_runs[i].run->tail;
      const double position =
          std::clamp(line_.near_runs[i].position, problem.axes[0].low, problem.axes[0].high);
      std::optional<Vector> state = continuation::SolveEquilibrium(
          *problem.field, problem.GetParameters({position}), tail.mean);
      if (!state || ensemble_.ComputeDistance(tail, *state) > 1) continue;
      state->push_back(position);
      seeds.push_back(*std::move(state));
    }
    return FollowEquilibria(problem, seeds);
  }

  void AddCycles(const VectorField& field, Diagram& diagram) const {
    for (const SolutionIndex index : ListSupportedPoints(diagram)) {
      if (diagram.at(index).kind != Kind::kHopf) continue;
      const double origin = diagram.at(index).parameters[axis_.parameter];
      const Axis near{axis_.parameter,
                      std::max(axis_.low, std::min(line_.extent.low, origin - 3 * GetMargin())),
                      std::min(axis_.high, std::max(line_.extent.high, origin + 3 * GetMargin()))};
      FollowCycles(BindField(problem_, field, {near}), {index}, kModelCycles, diagram);
    }
  }

  void AddEstimates(std::vector<MemberDetection> detections) {
    for (const DetectionCluster& cluster :
         ClusterDetections(ensemble_, {GetSampledAxis()}, std::move(detections))) {
      estimates_.push_back(validator_.Validate(cluster));
    }
  }

  // Of the model's points for one change, keeps the most precise. A Hopf point has precedence, and
  // a transition's width counts double.
  void ExplainChange(size_t index) {
    const auto compute_rank = [&](const BifurcationEstimate& estimate) {
      const double width =
          estimate.prediction_width + options_.validation.min_half_width * line_.extent.width();
      return std::tuple(estimate.solution.kind != Kind::kHopf, -estimate.member_count,
                        estimate.solution.kind == Kind::kTransition ? 2 * width : width);
    };
    std::vector<BifurcationEstimate*> candidates;
    for (BifurcationEstimate& estimate : estimates_) {
      if (estimate.IsSupported() && estimate.change_index == index) candidates.push_back(&estimate);
    }
    if (candidates.empty()) return AddObservedPoint(index);
    std::ranges::sort(candidates, {}, [&](const auto* point) { return compute_rank(*point); });
    bool has_pair = false;
    for (BifurcationEstimate* other : std::span(candidates).subspan(1)) {
      // The two folds of a narrow hysteresis loop are two changes in one bracket.
      const BifurcationEstimate& best = *candidates[0];
      if (best.solution.kind == Kind::kFold && other->solution.kind == Kind::kFold &&
          best.side != other->side && !std::exchange(has_pair, true)) {
        continue;
      }
      other->status = PointStatus::kRejected;
      other->rejection_reason = "another point explains the same change";
    }
  }

  void AddObservedPoint(size_t index) {
    const Change& change = observations_.changes[index];
    BifurcationEstimate estimate{
        .solution = {.parameters = problem_.parameters,
                     .kind = change.kind,
                     .frequency = 2 * std::numbers::pi / change.ringing_period},
        .interval = change.bracket,
        .status = PointStatus::kObserved,
        .is_in_gap = line_.FindGap(change.position) || line_.is_unsampled,
        .change_index = index};
    estimate.solution.parameters[axis_.parameter] = change.position;
    if (!line_.IsRemote()) estimates_.push_back(std::move(estimate));
  }

  const Ensemble& ensemble_;
  const SearchOptions& options_;
  ContinuationProblem problem_;
  Axis axis_;
  LineCoverage line_;
  Observations observations_;
  std::vector<Diagram> diagrams_;
  PointValidator validator_;
  std::vector<BifurcationEstimate> estimates_;
};

SearchSummary SearchLine(const Ensemble& ensemble, const FeatureRoles& roles,
                         const ContinuationProblem& problem, const SearchOptions& options) {
  const Coverage coverage(ensemble.runs);
  LineSearch search(ensemble, roles, coverage, problem, problem.axes[0], options);
  search.FindEquilibriumPoints();
  if (options.find_transitions) search.FindTransitions();
  SearchSummary summary{.diagram = search.ComputeMeanDiagram(*problem.field, options.follow_cycles),
                        .line = search.validator().line,
                        .observations = search.validator().observations};
  summary.verdict = search.ReportEstimates(summary);
  return summary;
}

// The curves through the points on cross-sections, and the codimension-two points on them.
SearchSummary SearchPlane(const Ensemble& ensemble, const FeatureRoles& roles,
                          const ContinuationProblem& problem, const SearchOptions& options) {
  const Coverage coverage(ensemble.runs);
  SearchSummary summary;
  bool has_verdict = false;
  std::vector<Solution> mean_seeds;
  std::vector<std::vector<Solution>> member_seeds(ensemble.members.size());
  const auto make_search = [&](const Vector& parameters, const Axis& axis) {
    ContinuationProblem section = problem;
    section.parameters = parameters;
    return LineSearch(ensemble, roles, coverage, section, axis, options);
  };
  for (const auto& [axis, parameters] : MakeCrossSections(problem)) {
    LineSearch search = make_search(parameters, axis);
    search.FindEquilibriumPoints();
    const auto collect = [&](const Diagram& diagram, std::vector<Solution>& seeds) {
      for (const SolutionIndex index : search.ListSupportedPoints(diagram))
        seeds.push_back(diagram.at(index));
    };
    collect(search.ComputeMeanDiagram(*problem.field, false), mean_seeds);
    for (size_t m = 0; m < member_seeds.size(); ++m) collect(search.diagrams()[m], member_seeds[m]);
    if (axis.parameter != problem.axes[0].parameter) continue;
    const ScanVerdict verdict = search.ReportEstimates(summary);
    if (!has_verdict || verdict.verdict == Verdict::kInconclusive) summary.verdict = verdict;
    has_verdict = true;
  }
  if (ensemble.members.empty()) return summary;
  FollowLoci(problem, mean_seeds, summary.diagram);
  std::vector<MemberDetection> detections;
  for (int member = 0; member < std::ssize(member_seeds); ++member) {
    Diagram diagram;
    FollowLoci(BindField(problem, *ensemble.members[member], problem.axes), member_seeds[member],
               diagram);
    std::ranges::move(ListDetections(diagram, member, problem.axes[0].parameter),
                      back_inserter(detections));
  }
  for (const DetectionCluster& cluster :
       ClusterDetections(ensemble, problem.axes, std::move(detections))) {
    summary.estimates.push_back(
        make_search(cluster.solution.parameters, problem.axes[0]).validator().Validate(cluster));
    summary.changes.emplace_back();
  }
  return summary;
}

}  // namespace

absl::StatusOr<SearchSummary> SearchModel(const Ensemble& ensemble, const FeatureRoles& roles,
                                          const std::vector<Axis>& axes, const Vector& parameters,
                                          const SearchOptions& options) {
  const MeanField mean(ensemble);
  ContinuationProblem problem = BindField(MakeProblem(ensemble, options.progress), mean, axes);
  problem.parameters = parameters;
  SearchSummary summary =
      (axes.size() == 1 ? SearchLine : SearchPlane)(ensemble, roles, problem, options);
  for (BifurcationEstimate& estimate : summary.estimates) {
    Interval& interval = estimate.interval;
    if (std::isinf(interval.low)) interval.low = axes[0].low;
    if (std::isinf(interval.high)) interval.high = axes[0].high;
    if (estimate.IsSupported()) summary.verdict = {Verdict::kChangeFound, ""};
  }
  if (!options.progress(1)) return absl::CancelledError("the search was cancelled");
  return summary;
}

}  // namespace onset::validation
