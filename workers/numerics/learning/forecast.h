// Forecasts and their errors, and the errors of model-free baselines.
#pragma once

#include <functional>
#include <span>

#include "base/array.h"
#include "workers/numerics/learning/trajectories.h"
#include "workers/numerics/model/vector_field.h"

namespace onset::learning {

// The states at `times`, which ascend from that of `initial_state`: (time, state). Each step's
// error is under `tolerance` times `scale`. The rows after a divergence are NaN.
Array<double> ForecastStates(const VectorField& field, std::span<const double> initial_state,
                             std::span<const double> parameters, std::span<const double> times,
                             std::span<const double> scale, double tolerance = 1e-7);

// Each error below is the root mean square of DataSummary::ComputeDistance over up to 50 frames of
// a run. A divergent forecast has this error.
inline constexpr double kMaxForecastError = 10;

// A model's forecast of one run's features at some of its `times`, from the first of those on:
// (time, feature).
using Forecaster = std::function<Array<double>(const Vector& times)>;

// Integrates `field` from a frame of `run`. The arguments must outlive the result.
Forecaster MakeForecaster(const VectorField& field, const Trajectory& run,
                          const DataSummary& summary);

// Over the whole run, from its first frame.
double ComputeRunError(const Forecaster& forecast, const Trajectory& run,
                       const DataSummary& summary);
// The geometric mean over three intervals of about one period each. Unlike ComputeRunError, it is
// insensitive to a slow phase drift.
double ComputeIntervalError(const Forecaster& forecast, const Trajectory& run,
                            const DataSummary& summary);

// The error of a constant forecast, equal to the first frame.
double ComputeLastValueError(const Trajectory& run, const DataSummary& summary);
// The error of replaying the run in `known` with the nearest parameters and first frame.
double ComputeNearestRunError(const Trajectories& known, const Trajectory& run,
                              const DataSummary& summary);

// The index of the point nearest to `at`, with each coordinate divided by its range.
int FindNearestPoint(const std::vector<Vector>& points, std::span<const double> at);

}  // namespace onset::learning
