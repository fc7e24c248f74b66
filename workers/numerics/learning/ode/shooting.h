// Trains a network by Adam on forecasts of segments of increasing length. It suits features that
// only approximately obey a closed ODE, such as those of a growing pattern.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/learning/fit.h"
#include "workers/numerics/learning/ode/coordinates.h"
#include "workers/numerics/neural/rollout.h"

namespace onset::learning {

struct ShootingOptions {
  // The recipe of the TRENDy paper: whole runs as 100 Euler steps, at a constant learning rate.
  static ShootingOptions MakePaperOptions();

  std::vector<int> hidden = {64, 64, 64};
  neural::Activation activation = neural::Activation::kSmoothRelu;
  Scaling scaling = Scaling::kStandardize;
  neural::Integrator integrator = neural::Integrator::kMidpoint;

  // Runs are subsampled to at least 100 frames, or more if this is set and the motion is fast.
  // `segments` and `burn_in` count the retained frames.
  bool resolve_motion = true;
  // The time between retained frames, in the network's unit.
  double frame_time = 0.3;

  // The frames per segment in each stage. Each stage has a third of the steps of the previous one.
  std::vector<int> segments = {10, 30, 100};
  int steps = 12000;
  int batch = 32;
  // The fraction of the segments that begin at a run's first frame.
  double from_start = 0.3;
  // The standard deviation of noise added to each segment's initial state. It makes the data
  // attracting, which prevents spurious bifurcations near them.
  double start_noise = 0.05;
  // The number of initial frames of each run that the loss ignores.
  int burn_in = 0;
  double derivative_weight = 0;

  // After a divergence, training restarts at a tenth of the rate, or at this default if lower.
  double learning_rate = 3e-3;
  // Warm up and decay in each stage, and clip the gradient.
  bool anneal = true;
};

// The recorded loss is the mean error per frame, in the scaled variables.
absl::StatusOr<Fit> FitByShooting(const Trajectories& runs, const ShootingOptions& options,
                                  Random random, const FitMonitor& monitor = {});

}  // namespace onset::learning
