#include "workers/numerics/continuation/dispersion.h"

#include <algorithm>
#include <limits>

#include "workers/numerics/solvers/scalar.h"

namespace onset::continuation {

Dispersion::Dispersion(Matrix jacobian, Vector diffusion)
    : jacobian_(std::move(jacobian)), diffusion_(std::move(diffusion)) {
  for (const Complex value : ComputeEigenvalues(jacobian_))
    rate_ = std::max(rate_, std::abs(value));
  for (int i = 0; i < jacobian_.row_count; ++i) rate_ = std::max(rate_, std::abs(jacobian_(i, i)));
  const double wavenumber = std::sqrt(rate_ / std::ranges::max(diffusion_));
  if (std::isfinite(wavenumber)) natural_wavenumber_ = wavenumber;
}

Mode Dispersion::ComputeMode(double wavenumber) const {
  Matrix damped = jacobian_;
  for (int i = 0; i < damped.row_count; ++i)
    damped(i, i) -= wavenumber * wavenumber * diffusion_[i];
  const Complex leading = ComputeEigenvalues(damped)[0];
  // A conserved sum's eigenvalue must come out as zero.
  const double growth = std::abs(leading.real()) < 1e-14 * rate_ ? 0 : leading.real();
  return {wavenumber, growth, std::abs(leading.imag())};
}

std::vector<Mode> Dispersion::SampleModes() const {
  std::vector<Mode> modes;
  if (natural_wavenumber_ == 0) return modes;
  const double fastest = std::ranges::max(diffusion_);
  double slowest = fastest;
  for (const double d : diffusion_) slowest = d > 0 ? std::min(slowest, d) : slowest;
  constexpr double kRatio = 1.12;
  const double first = 1e-3 * natural_wavenumber_;
  const double last = 10 * natural_wavenumber_ * std::sqrt(fastest / slowest);
  for (int i = 0; modes.empty() || modes.back().wavenumber < last; ++i) {
    modes.push_back(ComputeMode(first * std::pow(kRatio, i)));
  }
  return modes;
}

std::optional<Mode> Dispersion::FindPeak() const {
  const std::vector<Mode> modes = SampleModes();
  if (modes.empty()) return std::nullopt;
  // Rounding creates spurious maxima where the growth rate is constant.
  const double rounding_error = 1e-13 * rate_;
  std::optional<Mode> peak;
  for (size_t i = 1; i + 1 < modes.size(); ++i) {
    const double rise = modes[i].growth - std::max(modes[i - 1].growth, modes[i + 1].growth);
    if (!(rise > rounding_error)) continue;
    const Maximum top = FindMaximum([&](double k) { return ComputeMode(k).growth; },
                                    modes[i - 1].wavenumber, modes[i + 1].wavenumber);
    if (!peak || top.value > peak->growth) peak = ComputeMode(top.position);
  }
  return peak;
}

Mode Dispersion::FindFastestMode() const {
  const Mode uniform = ComputeMode(0);
  const Mode peak = FindPeak().value_or(uniform);
  return peak.growth > uniform.growth ? peak : uniform;
}

std::vector<Band> Dispersion::FindUnstableBands() const {
  std::vector<Mode> modes = SampleModes();
  modes.push_back(ComputeMode(0));
  // Near onset the band is narrower than the sample spacing.
  if (const std::optional<Mode> peak = FindPeak()) modes.push_back(*peak);
  std::ranges::sort(modes, {}, &Mode::wavenumber);

  constexpr double kOpen = std::numeric_limits<double>::infinity();
  std::vector<Band> bands;
  if (modes[0].growth > 0) bands.push_back({0, kOpen});
  for (size_t i = 1; i < modes.size(); ++i) {
    const Mode& a = modes[i - 1];
    const Mode& b = modes[i];
    if ((a.growth > 0) == (b.growth > 0)) continue;
    const double edge = FindZero([&](double k) { return ComputeMode(k).growth; }, a.wavenumber,
                                 b.wavenumber, a.growth, b.growth);
    if (b.growth > 0) {
      bands.push_back({edge, kOpen});
    } else {
      bands.back().high = edge;
    }
  }
  return bands;
}

Band Dispersion::FindFastestBand() const {
  const double wavenumber = FindFastestMode().wavenumber;
  Band fastest{NAN, NAN};
  for (const Band& band : FindUnstableBands()) {
    if (std::isnan(fastest.low) || band.low <= wavenumber) fastest = band;
  }
  return fastest;
}

Stability Dispersion::ClassifyStability() const {
  const Mode uniform = ComputeMode(0);
  if (uniform.growth > 0) {
    return uniform.frequency > 0 ? Stability::kOscillatory : Stability::kUnstable;
  }
  if (FindUnstableBands().empty()) return Stability::kStable;
  return FindFastestMode().frequency > 0 ? Stability::kWave : Stability::kTuring;
}

}  // namespace onset::continuation
