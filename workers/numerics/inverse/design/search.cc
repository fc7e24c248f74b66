#include "workers/numerics/inverse/design/search.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/status.h"
#include "workers/numerics/inverse/design/wavelength_selection.h"
#include "workers/numerics/model/equilibria.h"

namespace onset::inverse {
namespace {

// The trial grid: seven wavelengths of twelve pixels.
constexpr int kResolution = 12;
constexpr int kSide = 7 * kResolution;
// A trial lasts this many e-foldings of the fastest mode; a confirmation, this factor longer.
constexpr double kGrowthTimes = 60;
constexpr double kConfirmationFactor = 3;
// Slower growth, in diffusion times, or a wider ratio of diffusion coefficients, is too costly to
// confirm.
constexpr double kMinGrowth = 0.02;
constexpr double kMaxDiffusionRatio = 200;
// Modes whose wavenumber differs from the fastest by this factor must decay. In a wider band, the
// selected wavelength depends on the initial state and drifts with time.
constexpr double kBandWidth = 1.45;
constexpr int kMaxProposals = 4000;
constexpr int kMaxTrials = 30;
// After the first design, at most this many trials reduce the skewness error.
constexpr int kMaxRefinements = 4;
constexpr double kSkewnessTolerance = 0.2;

// Parameters with a uniform state that only diffusion makes unstable.
struct TuringPoint {
  Vector parameters;
  Vector state;
  continuation::Mode peak;
};

class RandomWalk {
 public:
  RandomWalk(const ReactionSystem& system, const DesignOptions& options, Random random)
      : system_(system),
        options_(options),
        random_(random),
        target_wavenumber_(2 * std::numbers::pi / options.target.wavelength) {
    for (const FreeParameter& free : options.free) {
      if (!HasParameter(system, system.rates(), free.index)) diffusive_.push_back(free.index);
    }
  }

  const std::optional<TuringPoint>& current() const { return current_; }
  void SetCurrent(const TuringPoint& point) { current_ = point; }
  // Multiplies the target wavelength of linear theory by `factor`, to correct its bias.
  void ScaleWavelength(double factor) { target_wavenumber_ /= factor; }

  // Takes at least `step_count` steps. Returns whether it ends near `target_wavenumber_`.
  bool TakeSteps(int step_count) {
    if (current_) current_ = TuneDiffusion(*current_).value_or(*current_);
    for (int proposal = 0; proposal < kMaxProposals; ++proposal) {
      if (current_ && step_count <= 0 && ComputeLogError(*current_) <= kWavelengthTolerance / 2)
        return true;
      std::optional<TuringPoint> next =
          FindTuringPoint(current_ ? PerturbParameters(current_->parameters) : DrawParameters());
      if (next) next = TuneDiffusion(*next).value_or(*next);
      if (!next || (current_ && ComputeLogError(*next) >
                                    std::max(ComputeLogError(*current_), kWavelengthTolerance)))
        continue;
      current_ = std::move(next);
      --step_count;
    }
    return current_ && ComputeLogError(*current_) <= kWavelengthTolerance;
  }

 private:
  double ComputeLogError(const TuringPoint& point) const {
    return std::abs(std::log(point.peak.wavenumber / target_wavenumber_));
  }
  double DrawLogUniform(double low, double high) {
    return low * std::pow(high / low, random_.DrawUniform());
  }

  // A new value for a parameter that is now `value`, about `log_deviation` e-foldings away.
  double DrawValue(const FreeParameter& free, double value, double log_deviation) {
    if (free.low < free.high &&
        (value == 0 || !(value >= free.low && value <= free.high) || log_deviation > 0.5)) {
      return free.low * free.high > 0 ? DrawLogUniform(free.low, free.high)
                                      : random_.DrawUniform(free.low, free.high);
    }
    // A parameter that is initially 0 may take either sign, or return to 0.
    if (free.low == free.high && options_.parameters[free.index] == 0 &&
        (value == 0 || log_deviation > 0.3)) {
      return (random_.DrawIndex(3) - 1) * DrawLogUniform(0.03, 5);
    }
    return value * std::exp(log_deviation * random_.DrawNormal());
  }

  Vector DrawParameters() {
    Vector parameters = options_.parameters;
    const double log_deviation = DrawLogUniform(0.02, 1.5);
    for (const FreeParameter& free : options_.free) {
      const bool diffusive = std::ranges::count(diffusive_, free.index) > 0;
      parameters[free.index] =
          DrawValue(free, parameters[free.index], diffusive ? 2 * log_deviation : log_deviation);
    }
    return parameters;
  }

  Vector PerturbParameters(Vector parameters) {
    const double log_deviation = DrawLogUniform(0.02, 0.8);
    for (const FreeParameter& free : options_.free) {
      if (random_.DrawUniform() < 0.5)
        parameters[free.index] = DrawValue(free, parameters[free.index], log_deviation);
    }
    return parameters;
  }

  bool IsInRange(const Vector& parameters) const {
    return std::ranges::all_of(options_.free, [&](const FreeParameter& free) {
      const double value = parameters[free.index];
      const double first = options_.parameters[free.index];
      if (free.low < free.high) return value >= free.low && value <= free.high;
      return first == 0 || std::ranges::count(diffusive_, free.index) > 0 ||
             (value / first > 0.1 && value / first < 10);
    });
  }

  std::optional<TuringPoint> FindTuringPoint(const Vector& parameters) const {
    Vector diffusion = system_.ComputeDiffusion(parameters);
    std::erase(diffusion, 0.0);
    if (!IsInRange(parameters) || diffusion.empty()) return std::nullopt;
    const auto [slowest, fastest] = std::ranges::minmax(diffusion);
    if (!(slowest > 0 && fastest < kMaxDiffusionRatio * slowest)) return std::nullopt;
    continuation::EquilibriumOptions search = {.attempt_count = current_ ? 0 : 8,
                                               .random = random_};
    search.guesses = {current_ ? current_->state : Vector(system_.state_size(), 0),
                      Vector(system_.state_size(), 1)};
    for (const Vector& state : continuation::FindEquilibria(system_, parameters, search)) {
      const continuation::Dispersion dispersion = ComputeDispersion(system_, state, parameters);
      if (!(dispersion.ComputeMode(0).growth < 0)) continue;
      const std::optional<continuation::Mode> peak = dispersion.FindPeak();
      if (!peak || peak->frequency != 0) continue;
      const double k = peak->wavenumber;
      if (peak->growth * ComputeDiffusionTime(system_, parameters, k) > kMinGrowth &&
          dispersion.ComputeMode(k * kBandWidth).growth < 0 &&
          dispersion.ComputeMode(k / kBandWidth).growth < 0) {
        return TuringPoint{parameters, state, *peak};
      }
    }
    return std::nullopt;
  }

  // Multiplying every diffusion coefficient by s scales the pattern by √s and changes nothing else.
  // This approximates that scaling with the parameters in `diffusive_`.
  std::optional<TuringPoint> TuneDiffusion(const TuringPoint& point) const {
    if (diffusive_.empty()) return std::nullopt;
    const Vector diffusion = system_.ComputeDiffusion(point.parameters);
    const Matrix jacobian(diffusion.size(), point.parameters.size(),
                          system_.ComputeDiffusionJacobian(point.parameters));
    Matrix powers(diffusion.size(), diffusive_.size());
    for (int v = 0; v < powers.row_count; ++v) {
      for (int j = 0; j < powers.column_count && diffusion[v] != 0; ++j) {
        powers(v, j) = jacobian(v, diffusive_[j]) * point.parameters[diffusive_[j]] / diffusion[v];
      }
    }
    const Vector changes = SolveLeastSquares(
        powers, Vector(powers.row_count, 2 * std::log(point.peak.wavenumber / target_wavenumber_)));
    Vector parameters = point.parameters;
    for (int j = 0; j < powers.column_count; ++j) parameters[diffusive_[j]] *= std::exp(changes[j]);
    std::optional<TuringPoint> tuned = FindTuringPoint(parameters);
    return tuned && ComputeLogError(*tuned) < ComputeLogError(point) ? tuned : std::nullopt;
  }

  const ReactionSystem& system_;
  const DesignOptions& options_;
  Random random_;
  // For the fastest-growing mode.
  double target_wavenumber_;
  // The free parameters that do not occur in the reaction.
  std::vector<int> diffusive_;
  std::optional<TuringPoint> current_;
};

absl::StatusOr<Design> SimulateDesign(const ReactionSystem& system, const DesignOptions& options,
                                      const TuringPoint& point, double length, Random& random) {
  Design design = {.parameters = point.parameters,
                   .uniform_state = point.state,
                   .spacing = options.target.wavelength / kResolution};
  std::vector<Moments> levels;
  for (const double value : point.state) {
    levels.push_back({.mean = value, .deviation = 0.01 * (value == 0 ? 1 : std::abs(value))});
  }
  GrowthOptions growth = {.spacing = design.spacing,
                          .duration = length * kGrowthTimes / point.peak.growth,
                          .max_steps = length * 60'000};
  growth.progress = [&](double /*done*/) { return options.progress(0); };
  ONSET_ASSIGN_OR_RETURN(
      std::optional<Field> grown,
      GrowPattern(system, point.parameters,
                  MakeNoisyField(levels, kSide, kSide, Random(random.DrawBits())), growth));
  if (!grown) return design;
  design.simulated = *std::move(grown);
  design.texture = MeasureTexture(GetChannel(design.simulated, options.variable));
  design.texture.wavelength *= design.spacing;
  return design;
}

double ComputeSkewnessError(const Texture& texture, const Texture& target) {
  return texture.type == PatternType::kNone ? INFINITY
                                            : std::abs(texture.skewness - target.skewness);
}

// False for square lattices, and for mixtures of spots and stripes, whose type depends on the
// initial state.
bool HasClearType(PatternType type, const Texture& texture) {
  constexpr double kMaxStripeKurtosis = 1.8;
  if (type == PatternType::kStripes && texture.kurtosis > kMaxStripeKurtosis) return false;
  return texture.type == type && std::abs(std::abs(texture.skewness) - kSpotSkewness) > 0.17;
}

}  // namespace

absl::StatusOr<std::optional<Design>> FindDesign(const ReactionSystem& system,
                                                 const DesignOptions& options, Random random) {
  const Texture& target = options.target;
  RandomWalk walk(system, options, random.Fork("walk"));
  std::optional<Design> best;
  std::optional<TuringPoint> closest;
  double min_error = INFINITY;
  int trial_count = kMaxTrials;
  for (int trial = 0; trial < trial_count; ++trial) {
    if (closest && trial % 8 != 0) walk.SetCurrent(*closest);
    if (!walk.TakeSteps(trial == 0 ? 40 : 10)) break;
    ONSET_ASSIGN_OR_RETURN(Design design,
                           SimulateDesign(system, options, *walk.current(), 1, random));
    if (ComputeSkewnessError(design.texture, target) < min_error) {
      min_error = ComputeSkewnessError(design.texture, target);
      closest = walk.current();
    }
    const auto is_improvement = [&] {
      return HasClearType(target.type, design.texture) &&
             (!best || ComputeSkewnessError(design.texture, target) <
                           ComputeSkewnessError(best->texture, target));
    };
    if (!is_improvement()) continue;
    walk.ScaleWavelength(std::clamp(target.wavelength / design.texture.wavelength, 0.7, 1.4));
    if (!walk.TakeSteps(0)) continue;
    ONSET_ASSIGN_OR_RETURN(
        design, SimulateDesign(system, options, *walk.current(), kConfirmationFactor, random));
    if (!is_improvement() ||
        std::abs(design.texture.wavelength / target.wavelength - 1) > kWavelengthTolerance)
      continue;
    if (!best) trial_count = std::min(trial_count, trial + 1 + kMaxRefinements);
    best = std::move(design);
    if (ComputeSkewnessError(best->texture, target) < kSkewnessTolerance) break;
  }
  return best;
}

double ComputeDuration(const ReactionSystem& system, const Design& design) {
  return kConfirmationFactor * kGrowthTimes /
         ComputeDispersion(system, design.uniform_state, design.parameters).FindPeak()->growth;
}

std::vector<Design> ChooseDesigns(std::vector<Design> designs, const Texture& target, int count) {
  std::ranges::sort(designs, {}, [&](const Design& design) {
    return ComputeSkewnessError(design.texture, target);
  });
  std::vector<Design> chosen;
  for (Design& design : designs) {
    const auto is_similar = [&](const Design& other) {
      return std::ranges::equal(design.parameters, other.parameters, [](double a, double b) {
        return std::abs(a - b) <= 0.1 * std::abs(b);
      });
    };
    if (std::ssize(chosen) < count && std::ranges::none_of(chosen, is_similar))
      chosen.push_back(std::move(design));
  }
  return chosen;
}

}  // namespace onset::inverse
