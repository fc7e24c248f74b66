#include "workers/numerics/validation/changes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "workers/numerics/statistics/descriptive.h"
#include "workers/numerics/statistics/permutation.h"
#include "workers/numerics/statistics/segmentation.h"

namespace onset::validation {
namespace {

using continuation::Kind;
using statistics::CollectValues;
using statistics::ComputeMedian;
using statistics::SegmentType;

constexpr size_t kMaxTestedRunCount = 256;
constexpr size_t kMaxTestedFeatureCount = 16;
// The values of the parameter beside a change that describe each regime.
constexpr size_t kLocalPositionCount = 4;
// A run is still in a transient if its level moves by more, as a fraction of the range of all
// levels.
constexpr double kMaxLevelDrift = 0.12;
// The logarithm of a ratio that differences in gain do not reach.
constexpr double kMinAmplitudeGap = 0.4;
// Periods within this factor belong to the same mode.
constexpr double kMaxPeriodRatio = 1.4;

template <typename Projection>
Vector CollectStatistic(const LineCoverage& line, Projection project) {
  return CollectValues(line.near_runs, [&](const Neighbour& neighbour) {
    return std::invoke(project, neighbour.run->statistics);
  });
}

double TestDependence(const LineCoverage& line) {
  std::vector<Vector> measurements;
  for (const auto statistic : {&RunStatistics::amplitude, &RunStatistics::overall_amplitude,
                               &RunStatistics::alternation}) {
    measurements.push_back(CollectStatistic(line, statistic));
  }
  const size_t feature_count = line.near_runs[0].run->statistics.levels.size();
  for (size_t i = 0; i < std::min(feature_count, kMaxTestedFeatureCount); ++i) {
    measurements.push_back(CollectStatistic(line, [i](const auto& run) { return run.levels[i]; }));
  }
  measurements.push_back(CollectValues(line.near_runs, &Neighbour::position));
  const size_t count = std::min(line.near_runs.size(), kMaxTestedRunCount);
  for (Vector& values : measurements) {
    for (size_t i = 0; i < count; ++i) values[i] = values[i * line.near_runs.size() / count];
    values.resize(count);
  }
  const Vector positions = std::move(measurements.back());
  measurements.pop_back();
  return statistics::ComputeDependencePValue(positions, measurements);
}

std::vector<statistics::LabelledPosition> ListSamples(const LineCoverage& line,
                                                      const Labels& labels) {
  std::vector<statistics::LabelledPosition> samples;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i]) samples.push_back({line.near_runs[i].position, *labels[i]});
  }
  return samples;
}

std::vector<Change> MakeChanges(const LineCoverage& line,
                                const std::vector<statistics::ChangePoint>& points) {
  std::vector<Change> changes;
  changes.reserve(points.size());
  for (const auto& [before, after, low, high] : points) {
    changes.push_back(
        {.direction = before == SegmentType::kFalse || after == SegmentType::kTrue ? 1 : -1,
         .bracket = {low, high},
         .position = line.ComputeMidpoint({low, high}),
         .has_coexistence = before == SegmentType::kMixed || after == SegmentType::kMixed});
  }
  return changes;
}

// The runs with `label` at the few values of the parameter that are nearest to a change.
struct LocalSample {
  Vector positions, values;
  size_t position_count = 0;
};

LocalSample SampleRegime(const LineCoverage& line, const Labels& labels, bool label,
                         const Vector& values, double position,
                         size_t position_count = kLocalPositionCount) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] == label) indices.push_back(i);
  }
  std::ranges::sort(indices, {}, [&](size_t i) {
    return std::pair(std::abs(line.near_runs[i].position - position), i);
  });
  LocalSample sample;
  std::set<double> seen;
  for (const size_t i : indices) {
    if (seen.size() == position_count && !seen.contains(line.near_runs[i].position)) break;
    seen.insert(line.near_runs[i].position);
    sample.positions.push_back(line.near_runs[i].position);
    sample.values.push_back(values[i]);
  }
  sample.position_count = seen.size();
  return sample;
}

// Past a supercritical bifurcation the squared amplitude is linear in the parameter. If the runs
// fit that and its zero lies in the bracket, the change is moved there.
void ExtrapolateOnset(const LineCoverage& line, const Labels& labels, const Vector& amplitudes,
                      Change& change) {
  LocalSample sample = SampleRegime(line, labels, true, amplitudes, change.position);
  for (double& value : sample.values) value *= value;
  if (sample.position_count < 3 ||
      change.direction * statistics::ComputeCorrelation(sample.positions, sample.values) < 0.9) {
    return;
  }
  const statistics::Line fit = statistics::FitLine(sample.positions, sample.values);
  const double zero = -fit.intercept / fit.slope;
  if (change.bracket.ContainsValue(zero)) change.position = zero;
}

// Changes between two regimes, of which the labelled one has the larger `amplitudes`.
std::vector<Change> FindOnsets(const LineCoverage& line, const Labels& labels, ChangeType type,
                               const Vector& amplitudes, double min_ratio,
                               const ValidationOptions& options) {
  std::vector<Change> onsets;
  const auto samples = ListSamples(line, labels);
  for (Change& change :
       MakeChanges(line, MergeMixedSegments(
                             samples, FindChangePoints(samples, options.misclassification_rate)))) {
    // Close to a continuous onset the two sides hardly differ, so dense runs need a wider sample.
    const auto sample_side = [&](bool label) {
      const size_t count =
          std::max<size_t>(kLocalPositionCount, std::ranges::count(labels, label) / 3);
      return SampleRegime(line, labels, label, amplitudes, change.position, count);
    };
    const LocalSample quiet = sample_side(false);
    const LocalSample active = sample_side(true);
    if (ComputeMedian(active.values) < min_ratio * ComputeMedian(quiet.values)) continue;
    // A floor must be seen to be flat.
    if (type == ChangeType::kPattern && quiet.position_count < 2) continue;
    change.type = type;
    if (!change.has_coexistence) ExtrapolateOnset(line, labels, amplitudes, change);
    // A pattern takes long to grow just past its onset, so the last uniform run may lie beyond it.
    if (type == ChangeType::kPattern) {
      (change.direction > 0 ? change.bracket.low : change.bracket.high) -=
          change.direction * change.bracket.width() / 3;
    }
    onsets.push_back(change);
  }
  return onsets;
}

// It is a Hopf point if the runs at rest ring at the period of the oscillation.
void ClassifyOscillationOnset(const LineCoverage& line, const Labels& labels, Change& change) {
  const Vector periods = CollectStatistic(line, &RunStatistics::period);
  const Vector ringing = CollectStatistic(line, &RunStatistics::ringing_period);
  change.period = ComputeMedian(SampleRegime(line, labels, true, periods, change.position).values);
  Vector matching = SampleRegime(line, labels, false, ringing, change.position).values;
  std::erase_if(matching, [&](double period) {
    return period * kMaxPeriodRatio < change.period || period > kMaxPeriodRatio * change.period;
  });
  if (matching.size() < 2) return;
  change.kind = Kind::kHopf;
  change.ringing_period = ComputeMedian(matching);
}

// The typical difference between neighbouring runs, or over `distance` if that is larger.
double ComputeTypicalStep(const LocalSample& sample, double distance) {
  const auto [lowest, highest] = std::ranges::minmax(sample.values);
  const auto [first, last] = std::ranges::minmax(sample.positions);
  return (highest - lowest) *
         std::max(1 / static_cast<double>(sample.position_count - 1), distance / (last - first));
}

// Whether the two classes of `values` near `position` lie `min_ratio` times as far apart as a
// smooth trend would take them over `distance`.
bool AreLevelsSeparated(const LineCoverage& line, const Vector& values, const Labels& labels,
                        double position, double distance, double min_ratio) {
  const LocalSample lower = SampleRegime(line, labels, false, values, position);
  const LocalSample upper = SampleRegime(line, labels, true, values, position);
  if (std::min(lower.position_count, upper.position_count) < 2) return false;
  const double typical_step =
      std::max(ComputeTypicalStep(lower, distance), ComputeTypicalStep(upper, distance));
  return std::ranges::min(upper.values) - std::ranges::max(lower.values) >=
         min_ratio * typical_step;
}

// `values` has one entry, or NaN, for each of LineCoverage::near_runs. A few runs can agree closely
// by chance, so the classes must also lie `min_gap` apart, and well beyond the steps all along the
// line.
std::vector<Change> FindJumps(const LineCoverage& line, const Vector& values, double min_gap,
                              const ValidationOptions& options) {
  const Labels labels = ClassifyLevel(values);
  const Vector lower = SelectValues(values, labels, false);
  const Vector upper = SelectValues(values, labels, true);
  if (upper.empty()) return {};
  Vector steps;
  for (const Vector* level : {&lower, &upper}) {
    for (size_t i = 1; i < level->size(); ++i)
      steps.push_back(std::abs((*level)[i] - (*level)[i - 1]));
  }
  min_gap = std::max(min_gap, options.min_jump_ratio * statistics::ComputeQuantile(steps, 0.75));
  if (std::ranges::min(upper) - std::ranges::max(lower) < min_gap) return {};
  std::vector<Change> jumps;
  for (Change& change : MakeChanges(
           line, FindChangePoints(ListSamples(line, labels), options.misclassification_rate))) {
    const double distance = change.has_coexistence ? 0 : change.bracket.width();
    // Across a gap, a smooth response would look the same.
    if (!AreLevelsSeparated(line, values, labels, change.position, distance,
                            options.min_jump_ratio) ||
        line.HasWideGapAt(change.position, options.max_gap_width)) {
      continue;
    }
    change.type = ChangeType::kLevel;
    jumps.push_back(change);
  }
  return jumps;
}

// NaN for a run that is still in a transient.
Vector CollectSettledLevels(const LineCoverage& line, size_t feature) {
  Vector levels = CollectStatistic(line, [&](const auto& run) { return run.levels[feature]; });
  const auto [lowest, highest] = std::ranges::minmax(levels);
  for (size_t i = 0; i < levels.size(); ++i) {
    const double drift = levels[i] - line.near_runs[i].run->statistics.early_levels[feature];
    if (std::abs(drift) > kMaxLevelDrift * (highest - lowest)) levels[i] = NAN;
  }
  return levels;
}

std::vector<Change> FindLevelJumps(const LineCoverage& line, int feature,
                                   const std::vector<bool>& is_at_rest,
                                   const ValidationOptions& options) {
  Vector levels = CollectSettledLevels(line, feature);
  for (size_t i = 0; i < levels.size(); ++i) {
    if (!is_at_rest[i]) levels[i] = NAN;
  }
  const Vector drifts = CollectStatistic(line, [&](const auto& run) {
    return std::abs(run.levels[feature] - run.early_levels[feature]);
  });
  const double typical_drift = statistics::ComputeQuantile(drifts, 0.75);
  return FindJumps(line, levels, options.min_jump_ratio * typical_drift, options);
}

std::vector<Change> FindAmplitudeJumps(const LineCoverage& line, const ValidationOptions& options) {
  const Vector log_amplitudes = CollectStatistic(line, [&](const RunStatistics& run) {
    const bool is_stationary = run.persistence > options.max_decay && run.amplitude > 0 &&
                               2 * run.amplitude > run.overall_amplitude;
    return is_stationary ? std::log(run.amplitude) : NAN;
  });
  std::vector<Change> jumps = FindJumps(line, log_amplitudes, kMinAmplitudeGap, options);
  for (Change& jump : jumps) jump.type = ChangeType::kAmplitude;
  return jumps;
}

// Runs off the line may lie across a slanted boundary from it.
void WidenByOffsets(const LineCoverage& line, Change& change) {
  double offset = 0;
  for (const Neighbour& neighbour : line.near_runs) {
    if (change.bracket.ContainsValue(neighbour.position))
      offset = std::max(offset, neighbour.offset / line.unit);
  }
  change.bracket = {change.bracket.low - offset, change.bracket.high + offset};
}

}  // namespace

bool IsLevelEndpoint(const LineCoverage& line, double position, const std::vector<size_t>& inside,
                     const std::vector<size_t>& outside, const ValidationOptions& options) {
  const size_t feature_count = line.near_runs[0].run->statistics.levels.size();
  for (size_t feature = 0; feature < std::min(feature_count, kMaxTestedFeatureCount); ++feature) {
    const Vector levels = CollectSettledLevels(line, feature);
    const Labels labels = ClassifyLevel(levels);
    const auto count_label = [&](const std::vector<size_t>& runs, bool label) {
      return std::ranges::count(runs, label, [&](size_t i) { return labels[i]; });
    };
    for (const bool label : {false, true}) {
      if (count_label(inside, label) > 0 && count_label(outside, label) == 0 &&
          AreLevelsSeparated(line, levels, labels, position, 0, options.min_fold_ratio)) {
        return true;
      }
    }
  }
  return false;
}

Observations ObserveChanges(const LineCoverage& line, const FeatureRoles& roles,
                            const ValidationOptions& options) {
  Observations seen{.p_value = TestDependence(line)};
  // A change that overlaps one of a type with precedence is the same change.
  const auto add = [&](const std::vector<Change>& changes, int feature) {
    const size_t earlier_count = seen.changes.size();
    for (Change change : changes) {
      change.feature = feature;
      const auto is_same = [&](const Change& other) {
        const bool is_distinct_onset =
            other.type == ChangeType::kOscillation && change.type == ChangeType::kPeriodDoubling;
        return !is_distinct_onset && other.bracket.Overlaps(change.bracket);
      };
      if (std::ranges::none_of(std::span(seen.changes).first(earlier_count), is_same)) {
        seen.changes.push_back(change);
      }
    }
  };
  const double ratio = options.min_effect_ratio;
  const Vector amplitudes = CollectStatistic(line, &RunStatistics::amplitude);
  seen.oscillation = ClassifyOscillation(line.near_runs, roles.scale[roles.signal], options);
  std::vector<Change> onsets =
      FindOnsets(line, seen.oscillation, ChangeType::kOscillation, amplitudes, ratio, options);
  for (Change& onset : onsets) ClassifyOscillationOnset(line, seen.oscillation, onset);
  add(onsets, roles.signal);

  seen.doubling = ClassifyAlternation(line.near_runs, options);
  const bool is_map = std::ranges::count(seen.doubling, true) > 0;
  if (!is_map) seen.doubling = ClassifyDoubling(line.near_runs, seen.oscillation, options);
  onsets = FindOnsets(line, seen.doubling, ChangeType::kPeriodDoubling,
                      is_map ? amplitudes : CollectStatistic(line, &RunStatistics::subharmonic),
                      is_map ? 1 : ratio, options);
  for (Change& onset : onsets) onset.kind = Kind::kPeriodDoubling;
  add(onsets, roles.signal);

  seen.pattern.resize(line.near_runs.size());
  int64_t max_label_count = 0;
  const PatternFeature* best_feature = nullptr;
  for (const PatternFeature& feature : roles.patterns) {
    Labels labels = ClassifyPattern(line.near_runs, feature, options);
    if (const int64_t count = std::ranges::count(labels, true); count > max_label_count) {
      std::tie(max_label_count, best_feature, seen.pattern) = std::tuple(count, &feature, labels);
    }
  }
  if (best_feature != nullptr) {
    const Vector contrasts = CollectStatistic(
        line, [&](const auto& run) { return best_feature->GetContrast(run.levels); });
    add(FindOnsets(line, seen.pattern, ChangeType::kPattern, contrasts, ratio, options),
        best_feature->index);
  }
  // The mean over a few large cycles depends on their phase.
  std::vector<bool> is_at_rest(line.near_runs.size());
  for (size_t i = 0; i < is_at_rest.size(); ++i) {
    is_at_rest[i] =
        seen.oscillation[i] == false || ratio * amplitudes[i] < roles.scale[roles.signal];
  }
  for (int i = 0; i < std::min(std::ssize(roles.scale), int64_t{kMaxTestedFeatureCount}); ++i) {
    add(FindLevelJumps(line, i, is_at_rest, options), i);
  }
  add(FindAmplitudeJumps(line, options), roles.signal);

  if (seen.p_value > options.significance_level) seen.changes.clear();
  for (Change& change : seen.changes) WidenByOffsets(line, change);
  std::ranges::sort(seen.changes, {}, &Change::position);
  return seen;
}

}  // namespace onset::validation
