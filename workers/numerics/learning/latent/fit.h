// Fitting a latent model to runs, and applying it to other runs.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/learning/fit.h"
#include "workers/numerics/learning/latent/initialization.h"

namespace onset::learning {

struct LatentFit {
  LatentModel model;
  // The exponential of the objective per frame: about the one-step error, in the signal's unit.
  std::vector<LossPoint> losses;
};

// Fits at most 64 of `runs`, evenly spaced in the order of their parameters, and truncates each to
// an equal part of 16,000 frames.
absl::StatusOr<LatentFit> FitLatentModel(const Trajectories& runs, const LatentOptions& options,
                                         const FitMonitor& monitor = {});

struct RunEstimate {
  // In the user's units: (time), and (time, dimension) at nominal gain.
  Vector times;
  Matrix states;
  // The run's coefficients, with its effects: (CoefficientIndex).
  Vector coefficients;
  // As in Recording.
  double level_excess = 0;
};

// Fits the run's effects alone, and filters it.
RunEstimate EstimateRun(const LatentModel& model, const Trajectory& run);

// Whether the Jacobian at the centre has an eigenvalue with Im > |Re|, for any of `runs`.
bool HasOscillatoryMode(const LatentModel& model, const Trajectories& runs);

struct LatentErrors {
  // Comparable with ComputeRunError and ComputeIntervalError. A forecast starts from the filtered
  // state, and each feature has the run's own gain and offset.
  double run_error = 0;
  double interval_error = 0;
};

LatentErrors ScoreLatentModel(const LatentModel& model, const Trajectory& run,
                              const DataSummary& summary);

}  // namespace onset::learning
