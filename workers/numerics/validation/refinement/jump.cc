#include "workers/numerics/validation/refinement/jump.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::refinement {
namespace {

using validation::TailStatistics;

// Root mean squares over the variables, in their scales. Less motion than the first is rounding.
constexpr double kMinMotion = 1e-4;
constexpr double kMinJump = 0.02;
constexpr double kMinGrowth = 1.2;
// Motion is sustained if it keeps this fraction of its size from the second quarter to the last.
constexpr double kMinPersistence = 0.9;
// A jump is kMinContrast times the typical step before it. It is also kMinStepFraction of the
// sweep's largest step, unless it exceeds kMaxJumpThreshold.
constexpr double kMinContrast = 4.5;
constexpr double kMinStepFraction = 0.4;
constexpr double kMaxJumpThreshold = 0.4;
// The typical step is a median of at least this many.
constexpr int kMinStepCount = 5;

double ComputeRms(const Vector& v) { return ComputeNorm(v) / std::sqrt(v.size()); }

// The differences in the means, and then in the standard deviations.
Vector ComputeDifference(const SweepSample& from, const SweepSample& to) {
  Vector change;
  for (Vector TailStatistics::* part :
       {&TailStatistics::mean, &TailStatistics::standard_deviation}) {
    for (size_t i = 0; i < from.tail.mean.size(); ++i) {
      change.push_back((to.tail.*part)[i] - (from.tail.*part)[i]);
    }
  }
  return change;
}

Vector ComputeSteps(std::span<const SweepSample> samples) {
  Vector steps;
  for (size_t i = 1; i < samples.size(); ++i)
    steps.push_back(ComputeDistance(samples[i - 1], samples[i]));
  return steps;
}

double ComputeMedianStep(std::span<const double> steps) {
  return statistics::ComputeMedian(steps, std::identity());
}

std::optional<Jump> FindFirstLargeStep(std::span<const SweepSample> samples) {
  const Vector steps = ComputeSteps(samples);
  const double min_step =
      std::clamp(kMinStepFraction * std::ranges::max(steps), kMinJump, kMaxJumpThreshold);
  const auto compute_threshold = [&](int i) {
    const size_t earlier = std::min<size_t>(std::max(i, kMinStepCount), steps.size());
    return kMinContrast * ComputeMedianStep(std::span(steps).first(earlier));
  };
  int before = 1;
  while (before < std::ssize(steps) &&
         steps[before] < std::max(min_step, compute_threshold(before)))
    ++before;
  if (before == std::ssize(steps)) return std::nullopt;

  // The change may span several steps, and may occur at random within an interval.
  Jump jump{before, before + 1};
  const Vector difference = ComputeDifference(samples[before], samples[before + 1]);
  const auto continues = [&](int i) {
    return ComputeDot(ComputeDifference(samples[i], samples[i + 1]), difference) >=
           ComputeDot(difference, difference) / 2;
  };
  while (jump.before > 0 && continues(jump.before - 1)) --jump.before;
  while (jump.after < std::ssize(steps) && continues(jump.after)) ++jump.after;
  const double trend = ComputeDistance(samples[0], samples[before]) / before;
  for (int i = jump.after; i < std::ssize(samples); ++i) {
    const double drift = std::max(kMinJump, compute_threshold(before) + 2 * trend * (i - before));
    if (ComputeDistance(samples[before], samples[i]) < std::min(drift, steps[before] / 2))
      jump.after = i + 1;
  }
  jump.tail_after = jump.after;
  return jump;
}

// The first sample with `flag`, if all from it to `end` have it and at least two before it do not.
// Noise and rearranging patterns set the flags sporadically, and give nullopt.
std::optional<int> FindThreshold(std::span<const SweepSample> samples, int end,
                                 bool SweepSample::* flag) {
  const auto first = std::ranges::find_if(samples, flag);
  const int index = static_cast<int>(first - samples.begin());
  if (index < 2 || index >= end || !std::ranges::all_of(first, samples.begin() + end, flag)) {
    return std::nullopt;
  }
  return index;
}

int ClassifyOscillationChange(std::span<const SweepSample> samples, const Jump& jump) {
  // Uses the ends of the sweep, since runs near the change may still be in a transient.
  const double near = ComputeRms(samples.front().tail.standard_deviation);
  const double far = ComputeRms(samples.back().tail.standard_deviation);
  Vector shift = samples.back().tail.mean;
  AddScaled(-1, samples[jump.before].tail.mean, shift);
  if (std::abs(far - near) < std::max(kMinJump, ComputeRms(shift) / 2)) return 0;
  return far > near ? 1 : -1;
}

}  // namespace

double ComputeDistance(const SweepSample& a, const SweepSample& b) {
  return ComputeNorm(ComputeDifference(a, b)) / std::sqrt(a.tail.mean.size());
}

SweepSample ComputeSweepSample(Matrix trajectory, const Vector& scale) {
  for (size_t i = 0; i < trajectory.values.size(); ++i) {
    trajectory.values[i] /= scale[i % scale.size()];
  }
  SweepSample sample{.tail = validation::ComputeTailStatistics(trajectory)};
  const int quarter = trajectory.row_count / 4;
  if (quarter < 2) return sample;
  Vector deviations;
  for (int first = trajectory.row_count % 4; deviations.size() < 4; first += quarter) {
    const double standard_deviation = ComputeRms(
        validation::ComputeWindowStatistics(trajectory, first, quarter).standard_deviation);
    if (!deviations.empty() &&
        standard_deviation > std::max(kMinMotion, kMinGrowth * std::ranges::min(deviations))) {
      sample.is_growing = true;
    }
    deviations.push_back(standard_deviation);
  }
  sample.is_unsettled =
      sample.is_growing || deviations[3] > std::max(kMinMotion, kMinPersistence * deviations[1]);
  return sample;
}

std::optional<Jump> FindJump(std::span<const SweepSample> samples) {
  const int count = static_cast<int>(samples.size());
  if (count < 4) return std::nullopt;
  std::optional<Jump> jump = FindFirstLargeStep(samples);
  // An oscillation's size rises smoothly, so its "jump" may begin before it lasts.
  std::optional<int> first = FindThreshold(samples, count, &SweepSample::is_unsettled);
  if (first && jump && *first > jump->after) first.reset();
  for (bool SweepSample::* flag : {&SweepSample::is_unsettled, &SweepSample::is_growing}) {
    if (!first) first = FindThreshold(samples, jump ? jump->before + 1 : count, flag);
  }
  if (first) jump = Jump{*first - 1, *first, true, jump ? jump->after : *first};
  if (!jump || jump->before < 1 || jump->after > count - 2) return std::nullopt;
  jump->oscillation = ClassifyOscillationChange(samples, *jump);
  return jump;
}

std::optional<Jump> FindStateLoss(std::span<const SweepSample> samples) {
  const auto is_at_rest = [](const SweepSample& sample) {
    return ComputeRms(sample.tail.standard_deviation) < kMinMotion;
  };
  if (std::ssize(samples) <= kMinStepCount || std::ranges::any_of(samples.first(3), is_at_rest) ||
      !std::ranges::all_of(samples.last(2), is_at_rest) ||
      ComputeMedianStep(ComputeSteps(samples.first(kMinStepCount))) < kMinJump) {
    return FindJump(samples);
  }
  std::vector<SweepSample> reversed;
  for (size_t i = samples.size(); i-- > 0;) reversed.push_back({.tail = samples[i].tail});
  const std::optional<Jump> jump = FindJump(reversed);
  if (!jump) return std::nullopt;
  const int last = static_cast<int>(samples.size()) - 1;
  return Jump{.before = last - jump->after,
              .after = last - jump->before,
              .tail_after = last - jump->before,
              .oscillation = -jump->oscillation};
}

bool IsSmootherAtEnd(std::span<const SweepSample> samples) {
  const Vector steps = ComputeSteps(samples);
  const size_t third = steps.size() / 3;
  return third > 0 && ComputeMedianStep(std::span(steps).last(third)) <
                          ComputeMedianStep(std::span(steps).first(third));
}

}  // namespace onset::refinement
