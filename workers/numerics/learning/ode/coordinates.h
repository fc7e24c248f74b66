// The normalised variables in which a model is trained.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/learning/ode/learned_field.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset::learning {

enum class Scaling {
  // Uncorrelated, of unit variance, and rotated so that the states are ordered from fast to slow.
  kWhiten,
  // In the features' standard deviations. The parameter most correlated with them is scaled up, so
  // that a network can resolve a sharp change along it. Every state is an input.
  kStandardize,
  // Variables are not mixed, and as a rule not centred, so that sparse equations stay sparse.
  kSeparate,
  // The user's own units.
  kNone,
};

// A model gives the rates of its states z. Its inputs are the states, and then the parameters q.
// Constant parameters are omitted, and so are combinations of features that are constant or only
// noise within each run. Dependent states come last, and are not inputs.
struct Coordinates {
  int input_count() const { return encode.column_count; }
  int state_count() const { return decode.row_count - 1; }
  Vector EncodeFrame(const Trajectory& run, int frame) const {
    return ApplyAffine(encode, run.GetInputs(frame));
  }

  // The field in the user's units, if dz_i/dt = rate_unit[i] * layers(inputs)_i - decay[i] * z_i.
  LearnedField MakeField(std::vector<Matrix> layers, const Vector& rate_unit) const;

  // Affine maps: from [x, p] to the inputs, from [x, p] to z, and from dz/dt to dx/dt.
  Matrix encode, observe, decode;
  // For each state: zero, unless it is a dependent state.
  Vector decay;
  // The affine map from [x, p] to the rate at which the omitted combinations relax to their mean,
  // so that they add only stable eigenvalues.
  Matrix relaxation;
};

// Fails if no feature changes smoothly in time.
absl::StatusOr<Coordinates> FitCoordinates(const Trajectories& runs, const DataSummary& summary,
                                           Scaling scaling);

}  // namespace onset::learning
