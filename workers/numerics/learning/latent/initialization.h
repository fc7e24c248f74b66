// The units, initial values and priors of a latent model, derived from the runs.
#pragma once

#include <vector>

#include "workers/numerics/learning/latent/optimizer.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset::learning {

struct LatentOptions {
  // The index of the observed feature.
  int signal = 0;
  // From 1 to kMaxLatentDimension.
  int dimension = 2;
  // Selects the polynomial degrees. Ensemble members take successive sets, so that their variance
  // includes the truncation error of the polynomials.
  int degree_set = 0;
  int max_iteration_count = 80;
};

// A stable linear system around the runs' levels, with enough process noise to follow any data.
LatentModel MakeInitialModel(const Trajectories& runs, const LatentOptions& options);

// The likelihood has local maxima, which a cubic drift under a fixed gain mostly avoids.
enum class FitStage { kCubic, kFull };

// The priors are centred on `initial`.
std::vector<FreeCoefficient> ListFreeCoefficients(const LatentModel& initial, int degree_set,
                                                  FitStage stage);

// Marks bad frames, and averages blocks of frames if they oversample the model's time scale.
Recording MakeRecording(const LatentModel& model, const Trajectory& run);

}  // namespace onset::learning
