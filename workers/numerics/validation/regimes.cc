#include "workers/numerics/validation/regimes.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

using statistics::CollectValues;
using statistics::ComputeMedian;
using statistics::ComputeQuantile;

// Of the signal's scale. Single precision leaves less.
constexpr double kRoundingAmplitude = 1e-4;
// Fluctuations are noise if the tail contains this many of their correlation times.
constexpr double kMinIndependentSampleCount = 8;
// Of the range of the values.
constexpr double kMinLevelGap = 0.15;

bool IsSustained(const RunStatistics& run, const ValidationOptions& options) {
  return run.periodicity > options.min_periodicity && run.persistence > options.min_persistence;
}

// `floor` is the amplitude of the quietest runs. Spikes or chaos are as aperiodic as noise is, so
// an aperiodic run rests only if it is near that floor, or has come a long way down.
bool IsAtRest(const RunStatistics& run, double floor, const ValidationOptions& options) {
  const double ratio = options.min_effect_ratio;
  const bool is_white_noise = run.periodicity < options.min_periodicity &&
                              std::abs(run.alternation) < options.max_noise_periodicity;
  if (run.amplitude < ratio * floor && is_white_noise) return true;
  // A noisy cycle also shrinks now and then, but not evenly, nor to well below its average.
  if (run.periodicity > options.max_noise_periodicity) {
    return run.persistence < options.max_decay &&
           (run.irregularity < options.max_irregularity || run.amplitude < ratio * floor) &&
           run.amplitude < options.max_decay * options.max_decay * run.overall_amplitude;
  }
  return ratio * ratio * run.amplitude < run.overall_amplitude ||
         (run.amplitude < ratio * floor && run.correlation_time < 1 / kMinIndependentSampleCount);
}

// A slow decay passes for a sustained oscillation, but among cycles without noise it stands out.
void UnlabelSlowDecay(const std::vector<Neighbour>& runs, Labels& labels) {
  constexpr double kTolerance = 0.02;
  const Vector persistences = SelectValues(
      CollectValues(
          runs, [](const Neighbour& neighbour) { return neighbour.run->statistics.persistence; }),
      labels, true);
  if (persistences.empty()) return;
  const double threshold = std::min(1.0, ComputeQuantile(persistences, 0.75)) - kTolerance;
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunStatistics& run = runs[i].run->statistics;
    if (labels[i] == true && run.irregularity < kTolerance / 2 && run.persistence < threshold) {
      labels[i].reset();
    }
  }
}

// Close to an onset, a weak cycle can seem to decay, and a weak pattern can seem to be noise. So a
// run that `is_ambiguous` loses the label false if its replicate is undetermined.
void RequireReplicateAgreement(const std::vector<Neighbour>& runs,
                               const std::function<bool(const RunStatistics&)>& is_ambiguous,
                               Labels& labels) {
  const Labels own_labels = labels;
  for (size_t i = 1; i < runs.size(); ++i) {
    if (runs[i].position != runs[i - 1].position) continue;
    for (const auto& [one, other] : {std::pair(i, i - 1), {i - 1, i}}) {
      if (own_labels[one] == false && !own_labels[other] &&
          is_ambiguous(runs[one].run->statistics)) {
        labels[one].reset();
      }
    }
  }
}

}  // namespace

// Steady cycles set the amplitude by which the ambiguous runs are classified.
Labels ClassifyOscillation(const std::vector<Neighbour>& runs, double scale,
                           const ValidationOptions& options) {
  Labels labels(runs.size());
  Vector steady_amplitudes;
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunStatistics& run = runs[i].run->statistics;
    if (run.frame_count < kMinAnalysedFrameCount) continue;
    if (run.amplitude <= kRoundingAmplitude * scale) {
      labels[i] = false;
    } else if (IsSustained(run, options) && run.irregularity < options.max_irregularity) {
      labels[i] = true;
      steady_amplitudes.push_back(run.amplitude);
    }
  }
  const double floor = ComputeQuantile(
      CollectValues(runs,
                    [](const Neighbour& neighbour) { return neighbour.run->statistics.amplitude; }),
      0.1);
  const double reference = steady_amplitudes.size() > 1 ? ComputeMedian(steady_amplitudes) : NAN;
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunStatistics& run = runs[i].run->statistics;
    if (run.frame_count < kMinAnalysedFrameCount || labels[i]) continue;
    const bool is_large = 2 * run.amplitude > reference;
    const bool is_small = 2 * options.min_effect_ratio * run.amplitude < reference;
    if (is_large) {
      if (IsSustained(run, options)) labels[i] = true;
    } else if (IsAtRest(run, floor, options) || (is_small && !IsSustained(run, options))) {
      labels[i] = false;
    }
  }
  UnlabelSlowDecay(runs, labels);
  RequireReplicateAgreement(
      runs, [&](const RunStatistics& run) { return run.periodicity > options.min_periodicity; },
      labels);
  return labels;
}

Labels ClassifyDoubling(const std::vector<Neighbour>& runs, const Labels& oscillation,
                        const ValidationOptions& options) {
  Labels labels(runs.size());
  Vector doubled_periods;
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunStatistics& run = runs[i].run->statistics;
    if (oscillation[i] != true || std::isnan(run.subharmonic)) continue;
    const double floor = options.min_effect_ratio * run.subharmonic_background;
    if (run.subharmonic > std::max(options.min_subharmonic, 2 * floor)) {
      labels[i] = true;
      doubled_periods.push_back(2 * run.period);
    } else if (run.subharmonic < std::max(options.min_subharmonic / 2, floor) &&
               run.subharmonic_background < options.min_subharmonic) {
      labels[i] = false;
    }
  }
  if (doubled_periods.empty()) return labels;
  // Cycles that alternate strongly are measured as single ones of twice the period.
  const double doubled_period = ComputeMedian(doubled_periods);
  for (size_t i = 0; i < runs.size(); ++i) {
    const double ratio = runs[i].run->statistics.period / doubled_period;
    if (labels[i] == false && ratio > 0.8 && ratio < 1.25) labels[i].reset();
  }
  return labels;
}

// Noise excites a damped alternation before the doubling too. As for an oscillation, the steady
// runs set the amplitude by which the others are classified.
Labels ClassifyAlternation(const std::vector<Neighbour>& runs, const ValidationOptions& options) {
  const auto is_steady = [&](const RunStatistics& run) {
    return run.alternation > options.min_alternation && run.persistence > options.max_decay;
  };
  Vector steady_amplitudes;
  for (const Neighbour& neighbour : runs) {
    if (is_steady(neighbour.run->statistics))
      steady_amplitudes.push_back(neighbour.run->statistics.amplitude);
  }
  const double reference = steady_amplitudes.size() > 1 ? ComputeMedian(steady_amplitudes) : NAN;
  Labels labels(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunStatistics& run = runs[i].run->statistics;
    if (run.frame_count < kMinAnalysedFrameCount) continue;
    if (2 * run.amplitude > reference) {
      if (run.alternation > options.min_periodicity) labels[i] = true;
      if (run.alternation < options.max_noise_periodicity) labels[i] = false;
    } else if (!is_steady(run)) {
      labels[i] = false;
    }
  }
  return labels;
}

Labels ClassifyPattern(const std::vector<Neighbour>& runs, const PatternFeature& feature,
                       const ValidationOptions& options) {
  const Vector contrasts = CollectValues(runs, [&](const Neighbour& neighbour) {
    return feature.GetContrast(neighbour.run->statistics.levels);
  });
  Labels labels(runs.size());
  if (feature.mean_index) {
    const Vector means = CollectValues(runs, [&](const Neighbour& neighbour) {
      return neighbour.run->statistics.levels[*feature.mean_index];
    });
    const auto [min_mean, max_mean] = std::ranges::minmax(means);
    if (statistics::ComputeCorrelation(means, contrasts) > 0.9 && min_mean < 0.8 * max_mean) {
      return labels;
    }
  }
  // A simulation without noise has no floor of its own.
  const double floor = ComputeQuantile(contrasts, 0.1) + 0.01 * std::ranges::max(contrasts);
  for (size_t i = 0; i < runs.size(); ++i) {
    const double early = feature.GetContrast(runs[i].run->statistics.early_levels);
    if (contrasts[i] <= options.min_effect_ratio / 2 * floor) {
      labels[i] = false;
    } else if (contrasts[i] > options.min_effect_ratio * floor &&
               contrasts[i] > options.max_decay * early) {
      labels[i] = true;
    }
  }
  RequireReplicateAgreement(
      runs, [&](const RunStatistics& run) { return feature.GetContrast(run.levels) > floor; },
      labels);
  return labels;
}

Labels ClassifyLevel(const Vector& values) {
  Vector sorted = values;
  std::erase_if(sorted, [](double value) { return std::isnan(value); });
  std::ranges::sort(sorted);
  Labels labels(values.size());
  double largest = 0;
  double threshold = 0;
  // Each class has at least two runs.
  for (size_t i = 2; i + 1 < sorted.size(); ++i) {
    const double gap = sorted[i] - sorted[i - 1];
    if (gap > largest) std::tie(largest, threshold) = std::pair(gap, sorted[i]);
  }
  if (largest == 0 || largest < kMinLevelGap * (sorted.back() - sorted.front())) return labels;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) labels[i] = values[i] >= threshold;
  }
  return labels;
}

Vector SelectValues(const Vector& values, const Labels& labels, bool label) {
  Vector selected;
  for (size_t i = 0; i < values.size(); ++i) {
    if (labels[i] == label) selected.push_back(values[i]);
  }
  return selected;
}

}  // namespace onset::validation
