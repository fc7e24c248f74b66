// Training runs and their summary statistics.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/array.h"
#include "base/random.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::learning {

inline constexpr int kMinFrames = 3;

// One run, in the user's units. It has at least kMinFrames, and finite values.
struct Trajectory {
  int frame_count() const { return static_cast<int>(times.size()); }
  Vector GetState(int frame) const {
    return {states.GetRow(frame).begin(), states.GetRow(frame).end()};
  }
  // The state, then the parameters.
  Vector GetInputs(int frame) const;

  Vector parameters;
  // (frame), ascending.
  Vector times;
  // (frame, feature).
  Array<float> states;
  // The run's relative weight in the loss.
  double weight = 1;
};

using Trajectories = std::vector<Trajectory>;

// The standard deviation of each feature over many frames; 1 if it is constant.
class VarianceAccumulator {
 public:
  // (frame, feature), with at least one frame.
  void Add(const Array<float>& states);
  Vector ComputeScale() const;

 private:
  // The sums are about `origin_`, the first frame, so that an offset costs no precision.
  Vector origin_, sum_, squares_;
  double count_ = 0;
};

struct DataSummary {
  // The root mean square of a - b over the features, each in its standard deviations. Features that
  // are mostly noise are omitted.
  template <typename A, typename B>
  double ComputeDistance(const A& a, const B& b) const {
    double squares = 0;
    for (size_t i = 0; i < metric.size(); ++i) squares += std::pow(metric[i] * (a[i] - b[i]), 2);
    return std::sqrt(squares);
  }
  double ComputeRelativeNoise() const { return ComputeDistance(noise, Vector(noise.size())); }

  // For each feature: its standard deviation, that of its white noise, and its factor in
  // ComputeDistance.
  Vector scale, noise, metric;
  // Medians over the runs.
  double frame_interval = 0;
  int frame_count = 0;
  // The lag in frames, at least 1, at which the autocorrelation falls to 1/2: a sixth of a period.
  double correlation_lag = 1;
};

DataSummary SummarizeData(const Trajectories& runs);

// The sixth divided difference around `frame`, which removes smooth motion and is normalised to
// preserve the variance of white noise. It is zero in a run of fewer than 7 frames.
Vector ComputeRoughness(const Trajectory& run, int frame);

// An interior frame, and the number of times that it was drawn.
struct FrameSample {
  int run = 0;
  int frame = 0;
  int count = 0;
};

// `count` systematic draws, divided among `runs` by weight. Early and fast frames have a higher
// probability, since most other frames repeat the attractor.
std::vector<FrameSample> DrawFrames(const Trajectories& runs, const DataSummary& summary, int count,
                                    Random random);

}  // namespace onset::learning
