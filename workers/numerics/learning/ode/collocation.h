// Trains a small network on the weak form, by Levenberg-Marquardt. It is the most accurate method
// if the features obey a closed ODE that the frames resolve.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/learning/fit.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset::learning {

struct CollocationOptions {
  std::vector<int> hidden = {16, 16};
  neural::Activation activation = neural::Activation::kSilu;
  // Frames in a window; 0 selects ChooseWindowLength.
  int window = 0;
  // The maximum; training stops earlier if the loss falls by under 2% in 20 steps.
  int steps = 150;
};

// The recorded loss is the median residual, relative to a typical rate.
absl::StatusOr<Fit> FitByCollocation(const Trajectories& runs, const CollocationOptions& options,
                                     Random random, const FitMonitor& monitor = {});

}  // namespace onset::learning
