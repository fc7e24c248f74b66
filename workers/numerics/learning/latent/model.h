// Stochastic dynamics of a hidden state, observed through one feature by an imperfect instrument.
//
// In normalised units, with q the parameters and x = (x0, x0', ...) the deviation of the signal
// from centre(q) and its time derivatives:
//   drift        the derivative of the last entry of x is a polynomial in x, plus white noise
//   observation  z = centre + offset(t) + gain(t) (1 + coupling excess(t)) x0 + white noise,
//                where offset(t) and log gain(t) are quadratic in t / duration, and excess(t) is
//                the run's level less the reference level
// A camera's gain and bleaching scale the level and the deviations alike, which is the coupling.
// Each coefficient is a polynomial in q. Offset, gain and q also have random effects for each run.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/learning/monomials.h"
#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/model/vector_field.h"

namespace onset::learning {

inline constexpr int kMaxLatentDimension = 3;
// By dimension.
inline constexpr int kMaxLatentDegrees[kMaxLatentDimension] = {9, 5, 4};

// The rows of LatentModel::coefficients. The noise entries are log variances.
enum CoefficientIndex {
  // These five have a random effect for each run, with the same index.
  kOffset,
  kOffsetSlope,
  kOffsetCurvature,
  kLogGain,
  kGainSlope,
  kGainCurvature,
  kGainCoupling,
  kCentre,
  kObservationNoise,
  // Process noise on x0, and on the last entry of x.
  kSignalNoise,
  kDriftNoise,
  // More of the latter, where the polynomial's error is largest: proportional to |x'|^2, to |x'|^6,
  // and to exp(-t), while unmodelled modes decay.
  kSpeedNoise,
  kHighSpeedNoise,
  kStartNoise,
  // The polynomial's terms follow, in the order of ListDriftTerms.
  kFirstDriftTerm,
};

inline bool IsLogVariance(int row) { return row >= kObservationNoise && row < kFirstDriftTerm; }

// The random effects of a run are the first five coefficients, then an error in each normalised
// parameter.
inline constexpr int kInstrumentEffectCount = kGainCurvature;

// q = (T(p) - centre) / half_width, where T(p) = asinh(p / knee) if knee > 0, and otherwise p.
// A parameter with a half_width of 0 has no effect.
struct ParameterScale {
  double Normalize(double value) const;
  // dq/dp.
  double ComputeDerivative(double value) const;

  double centre = 0;
  double half_width = 0;
  double knee = 0;
};

// The monomials of x, in the order in which EvaluateDrift reads their coefficients.
std::vector<Monomial> ListDriftTerms(int dimension, int degree);

// Horner's rule in kDimension variables, for scalars or SIMD vectors. It advances `coefficients`,
// and writes `gradient` if kWithGradient.
template <int kDimension, bool kWithGradient, typename T>
[[gnu::always_inline]] inline void EvaluateDrift(const T*& coefficients, int degree, const T* state,
                                                 T& value, T* gradient) {
  if constexpr (kDimension == 0) {
    value = *coefficients++;
  } else {
    constexpr int kLast = kDimension - 1;
    EvaluateDrift<kLast, kWithGradient>(coefficients, 0, state, value, gradient);
    if constexpr (kWithGradient) gradient[kLast] = T{};
    for (int inner_degree = 1; inner_degree <= degree; ++inner_degree) {
      T inner, inner_gradient[kDimension];
      EvaluateDrift<kLast, kWithGradient>(coefficients, inner_degree, state, inner, inner_gradient);
      if constexpr (kWithGradient) {
        inner_gradient[kLast] = value;
        for (int i = 0; i < kDimension; ++i) {
          gradient[i] = gradient[i] * state[kLast] + inner_gradient[i];
        }
      }
      value = value * state[kLast] + inner;
    }
  }
}

// As a vector field, its state is the signal at nominal gain and its time derivatives, in the
// user's units.
struct LatentModel final : VectorField {
  int state_size() const override { return dimension; }
  int parameter_count() const override { return static_cast<int>(parameter_scales.size()); }
  void Evaluate(std::span<const double> state, std::span<const double> parameters,
                std::span<double> rate) const override;
  void Linearize(std::span<const double> state, std::span<const double> parameters,
                 std::span<double> rate, std::span<double> jacobian) const override;

  Vector NormalizeParameters(std::span<const double> parameters) const;
  // The values of `parameter_basis`, and their derivatives by one normalised parameter.
  Vector EvaluateBasis(std::span<const double> normalized) const;
  Vector DifferentiateBasis(std::span<const double> normalized, int parameter) const;
  // The unit of each entry of the state: signal_scale / time_scale^i.
  Vector GetStateScale() const;
  // The monomials of degree 0 to 2 in the normalised state, then the normalised parameters.
  Vector ComputeReadoutTerms(std::span<const double> state,
                             std::span<const double> parameters) const;
  // Every feature, at nominal gain.
  Vector PredictFeatures(std::span<const double> state, std::span<const double> parameters) const;

  int dimension = 0;
  int degree = 0;
  // The index of the observed feature, which is signal_centre + signal_scale * z.
  int signal = 0;
  double signal_centre = 0;
  double signal_scale = 1;
  double time_scale = 1;
  // In the user's unit of time.
  double duration = 1;
  std::vector<ParameterScale> parameter_scales;
  std::vector<Monomial> parameter_basis;
  // (CoefficientIndex, basis function).
  Matrix coefficients;
  // A regression of the runs' medians on the first basis functions.
  Vector reference_level;
  // The standard deviation of each random effect.
  Vector effect_deviations;
  // (feature, readout term).
  Matrix readout;
};

}  // namespace onset::learning
