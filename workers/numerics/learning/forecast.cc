#include "workers/numerics/learning/forecast.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onset::learning {
namespace {

// The embedded pair of orders 5 and 4 of Dormand and Prince (1980).
class DormandPrince {
 public:
  DormandPrince(const VectorField& field, std::span<const double> initial_state,
                std::span<const double> parameters, std::span<const double> scale, double tolerance)
      : field_(field),
        parameters_(parameters),
        scale_(scale),
        tolerance_(tolerance),
        state_(initial_state.begin(), initial_state.end()),
        rates_(kStageCount, field.state_size()) {
    field.Evaluate(state_, parameters, rates_.GetRow(0));
  }

  const Vector& state() const { return state_; }

  // Returns false if the solution diverges, or is too stiff to integrate.
  bool Advance(double duration) {
    constexpr int kMaxSteps = 20000;
    for (int steps = 0; duration > 0; ++steps) {
      const double step = std::min(step_, duration);
      const double error = TryStep(step);
      if (steps == kMaxSteps || step < 1e-9 * duration) return false;
      if (error <= 1) duration -= step;
      if (error <= 1 && step < step_) continue;
      step_ = step * (std::isnan(error) ? 0.2 : std::clamp(0.9 * std::pow(error, -0.2), 0.2, 5.0));
    }
    return true;
  }

 private:
  static constexpr int kStageCount = 7;
  static constexpr double kWeights[kStageCount - 1][kStageCount - 1] = {
      {1.0 / 5},
      {3.0 / 40, 9.0 / 40},
      {44.0 / 45, -56.0 / 15, 32.0 / 9},
      {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
      {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
      {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
  static constexpr double kErrorWeights[kStageCount] = {
      71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40};

  // Returns the step's error over the tolerance, and takes the step if that is at most 1.
  double TryStep(double step) {
    for (int stage = 1; stage < kStageCount; ++stage) {
      next_ = state_;
      for (int i = 0; i < stage; ++i)
        AddScaled(step * kWeights[stage - 1][i], rates_.GetRow(i), next_);
      field_.Evaluate(next_, parameters_, rates_.GetRow(stage));
    }
    double squares = 0;
    for (int i = 0; i < rates_.column_count; ++i) {
      double error = 0;
      for (int stage = 0; stage < kStageCount; ++stage)
        error += kErrorWeights[stage] * rates_(stage, i);
      squares += std::pow(step * error / (tolerance_ * scale_[i]), 2);
    }
    if (squares <= 1) {
      std::swap(state_, next_);
      std::ranges::copy(rates_.GetRow(kStageCount - 1), rates_.values.begin());
    }
    return std::sqrt(squares);
  }

  const VectorField& field_;
  std::span<const double> parameters_, scale_;
  double tolerance_;
  Vector state_, next_;
  // (stage, state). The last stage of one step is the first of the next.
  Matrix rates_;
  double step_ = std::numeric_limits<double>::infinity();
};

// `first`, and up to 50 more frames as far as `last`.
std::vector<int> ListScoredFrames(int first, int last) {
  const int64_t count = std::min(50, last - first);
  std::vector<int> frames;
  for (int64_t i = 0; i <= count; ++i)
    frames.push_back(first + static_cast<int>(i * (last - first) / count));
  return frames;
}

// predict(i) is the forecast for frames[i].
template <typename Predict>
double ComputeRmsError(const Trajectory& run, const std::vector<int>& frames,
                       const DataSummary& summary, Predict predict) {
  double squares = 0;
  for (int i = 1; i < std::ssize(frames); ++i) {
    squares += std::pow(summary.ComputeDistance(predict(i), run.states.GetRow(frames[i])), 2);
  }
  const double error = std::sqrt(squares / static_cast<double>(frames.size() - 1));
  return error < kMaxForecastError ? error : kMaxForecastError;
}

double ComputeForecastError(const Forecaster& forecaster, const Trajectory& run, int first,
                            int last, const DataSummary& summary) {
  const std::vector<int> frames = ListScoredFrames(first, last);
  Vector times;
  for (const int frame : frames) times.push_back(run.times[frame]);
  const Array<double> forecast = forecaster(times);
  return ComputeRmsError(run, frames, summary, [&](int i) { return forecast.GetRow(i); });
}

}  // namespace

Array<double> ForecastStates(const VectorField& field, std::span<const double> initial_state,
                             std::span<const double> parameters, std::span<const double> times,
                             std::span<const double> scale, double tolerance) {
  constexpr double kMaxExcursion = 1e3;
  Array<double> states({std::ssize(times), field.state_size()});
  std::ranges::fill(states.values, std::numeric_limits<double>::quiet_NaN());
  DormandPrince solver(field, initial_state, parameters, scale, tolerance);
  for (int i = 0; i < states.row_count(); ++i) {
    if (i > 0 && !solver.Advance(times[i] - times[i - 1])) break;
    for (size_t j = 0; j < initial_state.size(); ++j) {
      if (std::abs(solver.state()[j] - initial_state[j]) > kMaxExcursion * scale[j]) return states;
    }
    std::ranges::copy(solver.state(), states.GetRow(i).begin());
  }
  return states;
}

Forecaster MakeForecaster(const VectorField& field, const Trajectory& run,
                          const DataSummary& summary) {
  return [&](const Vector& times) {
    const auto first = std::ranges::lower_bound(run.times, times[0]) - run.times.begin();
    return ForecastStates(field, run.GetState(static_cast<int>(first)), run.parameters, times,
                          summary.scale, 1e-5);
  };
}

double ComputeRunError(const Forecaster& forecast, const Trajectory& run,
                       const DataSummary& summary) {
  return ComputeForecastError(forecast, run, 0, run.frame_count() - 1, summary);
}

double ComputeIntervalError(const Forecaster& forecast, const Trajectory& run,
                            const DataSummary& summary) {
  const int length = std::min(run.frame_count() - 1, static_cast<int>(6 * summary.correlation_lag));
  const int latest_first = run.frame_count() - 1 - length;
  double product = 1;
  for (const int first : {0, latest_first / 6, latest_first / 2})
    product *= ComputeForecastError(forecast, run, first, first + length, summary);
  return std::cbrt(product);
}

double ComputeLastValueError(const Trajectory& run, const DataSummary& summary) {
  return ComputeRmsError(run, ListScoredFrames(0, run.frame_count() - 1), summary,
                         [&](int) { return run.states.GetRow(0); });
}

double ComputeNearestRunError(const Trajectories& known, const Trajectory& run,
                              const DataSummary& summary) {
  std::vector<Vector> initial_inputs;
  for (const Trajectory& other : known) initial_inputs.push_back(other.GetInputs(0));
  const Trajectory& nearest = known[FindNearestPoint(initial_inputs, run.GetInputs(0))];
  const std::vector<int> frames = ListScoredFrames(0, run.frame_count() - 1);
  return ComputeRmsError(run, frames, summary, [&](int i) {
    const double time = nearest.times[0] + run.times[frames[i]] - run.times[0];
    const auto at = std::ranges::lower_bound(nearest.times, time - summary.frame_interval / 2);
    return nearest.states.GetRow(
        std::min<int64_t>(at - nearest.times.begin(), nearest.frame_count() - 1));
  });
}

int FindNearestPoint(const std::vector<Vector>& points, std::span<const double> at) {
  Vector distances(points.size());
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const auto [low, high] =
        std::ranges::minmax_element(points, {}, [&](const Vector& point) { return point[axis]; });
    const double range = (*high)[axis] - (*low)[axis];
    for (size_t i = 0; range > 0 && i < points.size(); ++i) {
      distances[i] += std::pow((points[i][axis] - at[axis]) / range, 2);
    }
  }
  return static_cast<int>(std::ranges::min_element(distances) - distances.begin());
}

}  // namespace onset::learning
