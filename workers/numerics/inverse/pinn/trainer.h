// Inference by physics-informed networks, one for each tile, with common unknown parameters. The
// loss is the mean square data residual, plus that at the tile's edge, plus `residual_weight` times
// the mean square equation residual.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "base/random.h"
#include "workers/numerics/inverse/pinn/loss.h"

namespace onset::inverse {

// The default method: a sine layer initialised to the strongest waves of the data, dimensionless
// losses, unknowns initialised from the weak form, and full-batch L-BFGS.
struct PinnOptions {
  // The paper's method: tanh layers, raw units, unknowns initialised to 0, and mini-batch Adam.
  bool paper = false;
  std::vector<int> hidden = {96, 32, 32};
  // Passes over the pixels.
  int epochs = 1800;
  double residual_weight = 0.03;
  // These two apply to Adam only.
  double learning_rate = 2.5e-4;
  int batch = 25;
  // Initial values, by index among the unknowns.
  std::map<int, double> guesses;

  static PinnOptions MakePaperOptions() {
    return {.paper = true, .hidden = {64, 64, 64, 64}, .epochs = 2000, .residual_weight = 10};
  }
};

Architecture MakeArchitecture(const PinnOptions& options, int variable_count);

// A checkpoint of training.
struct PinnState {
  struct Record {
    int epoch = 0;
    Losses losses;
  };

  Vector unknowns;
  // One for each tile.
  std::vector<TileNetwork> networks;
  // Adam's moving averages, for all weights and then the unknowns.
  std::vector<float> mean;
  std::vector<float> mean_square;
  // The losses over all pixels, after each round of training.
  std::vector<Record> history;

  int epoch() const { return history.empty() ? 0 : history.back().epoch; }
};

// `problem.tiles` must not be empty.
absl::StatusOr<PinnState> InitializePinn(const Problem& problem, const PinnOptions& options,
                                         const Random& random, const Progress& progress);

// Trains until `options.epochs`, and calls `save` after each round. Resuming from a saved state
// with the same `random` gives the same result. Fails if the loss is not finite.
absl::Status TrainPinn(const Problem& problem, const PinnOptions& options, const Random& random,
                       const Progress& progress, const std::function<absl::Status()>& save,
                       PinnState& state);

}  // namespace onset::inverse
