// The dispersion relation of a uniform state of a reaction-diffusion system.
#pragma once

#include <optional>
#include <vector>

#include "workers/numerics/linalg/decompositions.h"

namespace onset::continuation {

// The perturbation exp(i k x + (growth + i frequency) t), with k the wavenumber.
struct Mode {
  double wavenumber = 0;
  double growth = 0;
  double frequency = 0;
};

struct Band {
  double low = 0;
  double high = 0;  // infinite if a species that does not diffuse is unstable by itself
};

// kOscillatory and kUnstable: the mode at k = 0 grows. kWave and kTuring: only modes at k > 0 do.
// With kOscillatory and kWave that mode, or the fastest one, has a frequency.
enum class Stability { kStable, kTuring, kWave, kOscillatory, kUnstable };

// The leading eigenvalue of J - k^2 D against k, in the continuum.
class Dispersion {
 public:
  // `jacobian` is J, the reaction's Jacobian at the uniform state; `diffusion` is the diagonal of
  // D.
  Dispersion(Matrix jacobian, Vector diffusion);

  Mode ComputeMode(double wavenumber) const;
  // The highest local maximum of the growth rate at k > 0, if there is one. Its growth is zero at
  // a Turing point.
  std::optional<Mode> FindPeak() const;
  // The peak or the mode at k = 0, whichever has the larger growth rate.
  Mode FindFastestMode() const;
  // The intervals of k with a positive growth rate, in ascending order.
  std::vector<Band> FindUnstableBands() const;
  // The unstable band that contains the fastest mode; NaN if there is none.
  Band FindFastestBand() const;
  Stability ClassifyStability() const;
  // sqrt(`rate_` / max D), or 0 if either is 0.
  double natural_wavenumber() const { return natural_wavenumber_; }

 private:
  // Modes evenly spaced in log k, over all scales at which diffusion and reaction are comparable.
  std::vector<Mode> SampleModes() const;

  Matrix jacobian_;
  Vector diffusion_;
  // The largest modulus among the eigenvalues and diagonal entries of J.
  double rate_ = 0;
  double natural_wavenumber_ = 0;
};

}  // namespace onset::continuation
