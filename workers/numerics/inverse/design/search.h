// Searches for parameters that produce a target pattern.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/inverse/design/growth.h"

namespace onset::inverse {

struct FreeParameter {
  int index = 0;
  // If low == high, the parameter keeps its sign and stays within a factor of 10 of its initial
  // value, or is unbounded if it only sets a diffusion coefficient.
  double low = 0;
  double high = 0;
};

struct DesignOptions {
  // The wavelength is in the system's units of length.
  Texture target;
  // The index of the variable whose texture is measured.
  int variable = 0;
  // The initial values of the free parameters, and the fixed values of the others.
  Vector parameters;
  std::vector<FreeParameter> free;
  Progress progress = IgnoreProgress;
};

struct Design {
  Vector parameters;
  // The confirming run, on a periodic grid from a uniform state with 1% noise.
  Vector uniform_state;
  Field simulated;
  double spacing = 0;

  Texture texture;
};

// The duration of the confirming run of `design`.
double ComputeDuration(const ReactionSystem& system, const Design& design);

// The maximum of |simulated wavelength / target wavelength - 1|.
inline constexpr double kWavelengthTolerance = 0.03;

// A random walk over the parameters with a Turing instability at the target wavelength, biased by
// simulations towards the target type. Returns nullopt if none is found. Only cancellation is an
// error.
absl::StatusOr<std::optional<Design>> FindDesign(const ReactionSystem& system,
                                                 const DesignOptions& options, Random random);

// Up to `count` of `designs`, by ascending skewness error. Any two differ by over 10% in a
// parameter.
std::vector<Design> ChooseDesigns(std::vector<Design> designs, const Texture& target, int count);

}  // namespace onset::inverse
