// Verifies parameters by simulating the pattern that they produce.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "base/random.h"
#include "workers/numerics/inverse/design/texture.h"
#include "workers/numerics/inverse/problem.h"
#include "workers/numerics/model/boundary.h"

namespace onset::inverse {

struct GrowthOptions {
  double spacing = 1;
  Boundary boundary = Boundary::kPeriodic;
  // Truncated to `max_steps` time steps.
  double duration = 1;
  double max_steps = 100'000;
  Progress progress = IgnoreProgress;
};

// The final state from `initial_state`, or nullopt if the run diverges or is too stiff. Only
// cancellation is an error.
absl::StatusOr<std::optional<Field>> GrowPattern(const ReactionSystem& system,
                                                 const Vector& parameters,
                                                 const Field& initial_state,
                                                 const GrowthOptions& options);

// Variable v is Gaussian white noise with the moments levels[v].
Field MakeNoisyField(std::span<const Moments> levels, int height, int width, Random random);

// 1 / (D·wavenumber²) for the smallest nonzero diffusion coefficient D, in the system's units.
double ComputeDiffusionTime(const ReactionSystem& system, const Vector& parameters,
                            double wavenumber);

// A comparison of a simulated pattern with a fitted one, in the first observed variable.
struct Reproduction {
  // The initial state was the fit, because the uniform state gave no matching pattern.
  bool is_from_fit = false;
  // Empty if the run diverged. It may cover only part of the pattern, with larger pixels.
  Field simulated;
  double spacing = 0;

  int variable = 0;
  // Wavelengths are in the pattern's pixels, and amplitudes are standard deviations.
  Texture fitted_texture;
  Texture simulated_texture;
  double fitted_amplitude = 0;
  double simulated_amplitude = 0;
  double scattering_distance = 0;

  bool HasSameType() const { return fitted_texture.type == simulated_texture.type; }
  bool HasSameWavelength() const;
  bool HasSameAmplitude() const;
  bool IsMatch() const { return HasSameType() && HasSameWavelength() && HasSameAmplitude(); }
};

// `fitted` is the fit to the whole pattern that contains `tile`, with NaN outside the tiles.
absl::StatusOr<Reproduction> ReproducePattern(const SteadyEquations& equations, const Tile& tile,
                                              const Field& fitted, std::span<const double> unknowns,
                                              Boundary boundary, const Random& random,
                                              const Progress& progress);

}  // namespace onset::inverse
