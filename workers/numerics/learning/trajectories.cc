#include "workers/numerics/learning/trajectories.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {
namespace {

// Calls visit(run, frame) for about 30,000 evenly spaced frames that have `lag` more after them.
template <typename Visit>
void VisitSampledFrames(const Trajectories& runs, int lag, Visit visit) {
  const int per_run = std::max(8, 30000 / static_cast<int>(runs.size()));
  for (int index = 0; index < std::ssize(runs); ++index) {
    const int stride = 1 + runs[index].frame_count() / per_run;
    for (int frame = index % stride; frame + lag < runs[index].frame_count(); frame += stride) {
      visit(runs[index], frame);
    }
  }
}

double ComputeMotion(const Trajectory& run, int from, int to, const DataSummary& summary) {
  const int64_t size = run.states.shape[1];
  return summary.ComputeDistance(&run.states.values[from * size], &run.states.values[to * size]);
}

Vector EstimateNoise(const Trajectories& runs) {
  constexpr double kMedianOfAbsoluteNormal = 0.6745;
  std::vector<Vector> sizes(runs.front().states.row_size());
  VisitSampledFrames(runs, 0, [&](const Trajectory& run, int frame) {
    const Vector roughness = ComputeRoughness(run, frame);
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i].push_back(std::abs(roughness[i]));
  });
  Vector noise;
  for (const Vector& feature : sizes)
    noise.push_back(statistics::ComputeMedian(feature, statistics::Interpolation::kHigher) /
                    kMedianOfAbsoluteNormal);
  return noise;
}

Vector ComputeMetric(const Vector& scale, const Vector& noise) {
  Vector noise_ratios, metric(scale.size());
  for (size_t i = 0; i < scale.size(); ++i) noise_ratios.push_back(noise[i] / scale[i]);
  const double limit = std::max(0.7, std::ranges::min(noise_ratios));
  const auto count =
      std::ranges::count_if(noise_ratios, [&](double fraction) { return fraction <= limit; });
  for (size_t i = 0; i < scale.size(); ++i)
    metric[i] = noise_ratios[i] <= limit ? 1 / (scale[i] * std::sqrt(count)) : 0;
  return metric;
}

double EstimateCorrelationLag(const Trajectories& runs, const DataSummary& summary) {
  const auto mean_motion = [&](int lag, auto partner) {
    double sum = 0;
    double count = 0;
    VisitSampledFrames(runs, lag, [&](const Trajectory& run, int frame) {
      sum += std::pow(ComputeMotion(run, frame, partner(run, frame), summary), 2);
      ++count;
    });
    return sum / count;
  };
  // Two frames differ by the noise alone if they are close, and most if they are unrelated.
  const double closest = 2 * std::pow(summary.ComputeRelativeNoise(), 2);
  Random random(0);
  const double unrelated = mean_motion(0, [&](const Trajectory& run, int) {
    return static_cast<int>(random.DrawIndex(run.frame_count()));
  });
  int lag = 1;
  while (lag < summary.frame_count / 3 &&
         mean_motion(
             lag, [&](const Trajectory&, int frame) { return frame + lag; }) <
             (closest + unrelated) / 2) {
    lag += 1 + lag / 5;
  }
  return lag;
}

// The sampling probability of each frame of `run`.
Vector ComputeFrameProbabilities(const Trajectory& run, const DataSummary& summary) {
  constexpr double kEarly = 0.4;
  constexpr double kMoving = 0.4;
  const int last = run.frame_count() - 1;
  const int radius = 1 + static_cast<int>(summary.correlation_lag / 4);
  Vector early(last), moving(last), probabilities(last);
  for (int frame = 1; frame < last; ++frame) {
    early[frame] = 1 / (frame + summary.correlation_lag);
    moving[frame] = std::sqrt(
        ComputeMotion(run, std::max(0, frame - radius), std::min(last, frame + radius), summary) +
        1e-15);
    probabilities[frame] = (1 - kEarly - kMoving) / (last - 1);
  }
  AddScaled(kEarly / std::reduce(early.begin(), early.end()), early, probabilities);
  AddScaled(kMoving / std::reduce(moving.begin(), moving.end()), moving, probabilities);
  return probabilities;
}

}  // namespace

Vector Trajectory::GetInputs(int frame) const {
  Vector inputs = GetState(frame);
  inputs.insert(inputs.end(), parameters.begin(), parameters.end());
  return inputs;
}

void VarianceAccumulator::Add(const Array<float>& states) {
  if (origin_.empty()) {
    origin_.assign(states.GetRow(0).begin(), states.GetRow(0).end());
    sum_ = squares_ = Vector(origin_.size());
  }
  count_ += static_cast<double>(states.row_count());
  for (size_t at = 0; at < states.values.size(); at += origin_.size()) {
    for (size_t i = 0; i < origin_.size(); ++i) {
      const double value = states.values[at + i] - origin_[i];
      sum_[i] += value;
      squares_[i] += value * value;
    }
  }
}

Vector VarianceAccumulator::ComputeScale() const {
  Vector scale(origin_.size());
  for (size_t i = 0; i < scale.size(); ++i) {
    const double variance = squares_[i] / count_ - std::pow(sum_[i] / count_, 2);
    scale[i] = variance > 0 ? std::sqrt(variance) : 1;
  }
  return scale;
}

DataSummary SummarizeData(const Trajectories& runs) {
  VarianceAccumulator accumulator;
  Vector intervals, frames;
  for (const Trajectory& run : runs) {
    accumulator.Add(run.states);
    intervals.push_back((run.times.back() - run.times.front()) / (run.frame_count() - 1));
    frames.push_back(run.frame_count());
  }
  DataSummary summary{
      .scale = accumulator.ComputeScale(),
      .noise = EstimateNoise(runs),
      .frame_interval = statistics::ComputeMedian(intervals, statistics::Interpolation::kHigher),
      .frame_count =
          static_cast<int>(statistics::ComputeMedian(frames, statistics::Interpolation::kHigher))};
  summary.metric = ComputeMetric(summary.scale, summary.noise);
  summary.correlation_lag = EstimateCorrelationLag(runs, summary);
  return summary;
}

Vector ComputeRoughness(const Trajectory& run, int frame) {
  constexpr int kPoints = 7;
  Vector roughness(run.states.row_size());
  if (run.frame_count() < kPoints) return roughness;
  const int first = std::clamp(frame - kPoints / 2, 0, run.frame_count() - kPoints);
  const std::span<const double> times = std::span(run.times).subspan(first, kPoints);
  // The weights of the divided difference.
  Vector weights(kPoints, 1);
  for (int i = 0; i < kPoints; ++i) {
    for (int j = 0; j < kPoints; ++j) {
      if (j != i) weights[i] *= (times[1] - times[0]) / (times[i] - times[j]);
    }
  }
  const double norm = ComputeNorm(weights);
  for (int i = 0; i < kPoints; ++i)
    AddScaled(weights[i] / norm, run.GetState(first + i), roughness);
  return roughness;
}

std::vector<FrameSample> DrawFrames(const Trajectories& runs, const DataSummary& summary, int count,
                                    Random random) {
  double total_weight = 0;
  for (const Trajectory& run : runs) total_weight += run.weight;
  std::vector<FrameSample> draws;
  for (int index = 0; index < std::ssize(runs); ++index) {
    const double fraction = count * runs[index].weight / total_weight;
    const Vector probabilities = ComputeFrameProbabilities(runs[index], summary);
    double remainder = random.DrawUniform();
    for (int frame = 1; frame < std::ssize(probabilities); ++frame) {
      remainder += fraction * probabilities[frame];
      if (remainder < 1) continue;
      draws.push_back({index, frame, static_cast<int>(remainder)});
      remainder -= draws.back().count;
    }
  }
  return draws;
}

}  // namespace onset::learning
