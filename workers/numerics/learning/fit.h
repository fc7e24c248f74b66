// The result, checkpoint and callbacks common to the training methods.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "base/progress.h"
#include "workers/numerics/learning/ode/learned_field.h"

namespace onset::learning {

struct LossPoint {
  int step = 0;
  double loss = 0;
};

struct Fit {
  LearnedField field;
  std::vector<LossPoint> losses;
};

// A checkpoint, from which a fit resumes exactly. Empty `weights` means a new fit.
struct FitState {
  int step = 0;
  std::vector<float> weights;
  // Levenberg-Marquardt's damping, or Adam's peak learning rate.
  double control = 0;
  // Adam's moving averages of the gradient and of its square.
  std::vector<float> mean, mean_square;
  std::vector<LossPoint> losses;
  // The state of a latent model's optimizer, which has no `weights`.
  std::vector<double> estimates;
};

struct FitMonitor {
  FitState resume;
  Progress progress = IgnoreProgress;
  // Called with each state from which the fit can resume. An error ends the fit.
  std::function<absl::Status(const FitState&)> checkpoint = [](const FitState&) {
    return absl::OkStatus();
  };
};

}  // namespace onset::learning
