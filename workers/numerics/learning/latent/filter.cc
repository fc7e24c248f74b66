#include "workers/numerics/learning/latent/filter.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/learning/latent/model.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/learning/latent/filter.cc"
#include "hwy/foreach_target.h"
// This must come after it.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::learning::HWY_NAMESPACE {

// The compiler's fixed-size vectors, since scalable ones cannot be kept in arrays.
constexpr int kLaneCount = HWY_ARCH_X86 && HWY_MAX_BYTES > 16 ? HWY_MAX_BYTES / 8 : 2;
using Lanes = double __attribute__((vector_size(8 * kLaneCount)));

// Enough for kMaxLatentDegrees.
constexpr int kMaxCoefficientCount = kFirstDriftTerm + 35;
// In normalised time. The Runge-Kutta method damps a unit frequency by step^5 / 144.
constexpr double kMaxStep = 0.5;
constexpr int kMaxSubstepCount = 16;
// Bounds that keep the filter finite where the polynomial is unstable, in normalised units.
constexpr double kMaxRate = 30;
constexpr double kMaxDerivative[kMaxLatentDimension] = {8, 32, 128};
constexpr double kMaxVariance = 100;
constexpr double kMinObservationVariance = 1e-8;

HWY_INLINE Lanes ClampMagnitude(Lanes value, double bound) {
  const Lanes high = Lanes{} + bound;
  value = value < high ? value : high;
  return value > -high ? value : -high;
}

// exp(x), to a relative error of |x|^3 / 1536.
HWY_INLINE Lanes ApproximateExp(Lanes x) {
  Lanes value = 1 + x * (1.0 / 16) * (1 + x * (1.0 / 32));
  for (int i = 0; i < 4; ++i) value *= value;
  return value;
}

template <int kDimension>
class Filter {
 public:
  Filter(int degree, const Recording& recording, const Matrix& variants, int first_variant)
      : degree_(degree), level_excess_(recording.level_excess), max_state_(recording.max_state) {
    for (int lane = 0; lane < kLaneCount; ++lane) {
      const auto row = variants.GetRow(std::min(first_variant + lane, variants.row_count - 1));
      for (int i = 0; i < variants.column_count; ++i) {
        coefficients_[i][lane] = IsLogVariance(i) ? std::exp(row[i]) : row[i];
      }
    }
  }

  // From the data alone, with a diffuse covariance.
  HWY_INLINE void Restart(const Recording& recording, int frame, double fraction) {
    for (int i = 0; i < kDimension; ++i) {
      state_[i] = Lanes{};
      for (int j = 0; j < kDimension; ++j) covariance_[i][j] = Lanes{} + (i == j ? 1 : 0);
    }
    const Lanes gain = ComputeGain(fraction);
    state_[0] = (recording.values[frame] - ComputeLevel(fraction)) / gain;
    if constexpr (kDimension > 1) {
      state_[1] = (recording.min_derivatives[frame] + recording.max_derivatives[frame]) / 2 / gain;
    }
  }

  HWY_INLINE Lanes ComputeGain(double fraction) const {
    const Lanes slope = coefficients_[kGainSlope] + fraction * coefficients_[kGainCurvature];
    const Lanes excess = level_excess_ + ComputeLevel(fraction) - ComputeLevel(0.5);
    const Lanes coupled = 1 + ClampMagnitude(coefficients_[kGainCoupling] * excess, 0.9);
    return coupled * ApproximateExp(coefficients_[kLogGain] + fraction * slope);
  }

  // One classical Runge-Kutta step. The covariance takes the Jacobian at the step's middle.
  HWY_INLINE void Predict(double step, double start_weight) {
    Lanes rates[4][kDimension], stage[kDimension], gradient[kDimension];
    ComputeRate<false>(state_, rates[0], gradient);
    for (int i = 0; i < kDimension; ++i) stage[i] = state_[i] + step / 2 * rates[0][i];
    ComputeRate<false>(stage, rates[1], gradient);
    for (int i = 0; i < kDimension; ++i) stage[i] = state_[i] + step / 2 * rates[1][i];
    ComputeRate<true>(stage, rates[2], gradient);
    for (int i = 0; i < kDimension; ++i) stage[i] = state_[i] + step * rates[2][i];
    ComputeRate<false>(stage, rates[3], gradient);
    Lanes squared_speed = {};
    for (int i = 0; i < kDimension; ++i) {
      const Lanes rate = rates[0][i] + 2 * (rates[1][i] + rates[2][i]) + rates[3][i];
      state_[i] = ClampMagnitude(state_[i] + step / 6 * rate, max_state_);
      squared_speed += rates[2][i] * rates[2][i];
      gradient[i] = ClampMagnitude(gradient[i], kMaxDerivative[kDimension - 1 - i]);
    }
    const Lanes speed_noise =
        coefficients_[kSpeedNoise] + squared_speed * squared_speed * coefficients_[kHighSpeedNoise];
    const Lanes noise = ClampMagnitude(coefficients_[kDriftNoise] + squared_speed * speed_noise +
                                           start_weight * coefficients_[kStartNoise],
                                       kMaxVariance);
    AddProcessNoise(step / 2, noise);
    PropagateCovariance(step, gradient);
    AddProcessNoise(step / 2, noise);
  }

  // An innovation of many standard deviations is a perturbation or a dropped frame, so it inflates
  // the covariance, and the estimate follows the data at once.
  HWY_INLINE void Update(double value, double fraction, Lanes& innovation, Lanes& variance) {
    const Lanes gain = ComputeGain(fraction);
    const Lanes noise = coefficients_[kObservationNoise] + kMinObservationVariance;
    innovation = value - PredictObservation(gain, fraction);
    variance = gain * gain * covariance_[0][0] + noise;
    const Lanes score = innovation * innovation / variance;
    Lanes trace = {};
    for (int i = 0; i < kDimension; ++i) trace += covariance_[i][i];
    const Lanes requested = 1 + score * score / (4 * score + 200);
    const Lanes inflation = requested / (1 + requested * trace * (1 / kMaxVariance));
    const Lanes precision = 1 / (gain * gain * inflation * covariance_[0][0] + noise);
    Lanes cross[kDimension];
    for (int i = 0; i < kDimension; ++i) cross[i] = gain * inflation * covariance_[i][0];
    for (int i = 0; i < kDimension; ++i) {
      state_[i] = ClampMagnitude(state_[i] + cross[i] * precision * innovation, max_state_);
      for (int j = 0; j < kDimension; ++j) {
        covariance_[i][j] = inflation * covariance_[i][j] - cross[i] * cross[j] * precision;
      }
    }
  }

  HWY_INLINE void BoundDerivative(double low, double high, double fraction) {
    if constexpr (kDimension > 1) {
      const Lanes inverse_gain = 1 / ComputeGain(fraction);
      const Lanes middle = (low + high) / 2 * inverse_gain;
      const Lanes radius = (high - low) / 2 * inverse_gain;
      state_[1] = state_[1] < middle + radius ? state_[1] : middle + radius;
      state_[1] = state_[1] > middle - radius ? state_[1] : middle - radius;
    }
  }

  double GetState(int index) const { return state_[index][0]; }

 private:
  HWY_INLINE Lanes ComputeLevel(double fraction) const {
    const Lanes slope = coefficients_[kOffsetSlope] + fraction * coefficients_[kOffsetCurvature];
    return coefficients_[kCentre] + coefficients_[kOffset] + fraction * slope;
  }

  HWY_INLINE Lanes PredictObservation(Lanes gain, double fraction) const {
    return ComputeLevel(fraction) + gain * state_[0];
  }

  template <bool kWithGradient>
  HWY_INLINE void ComputeRate(const Lanes* state, Lanes* rate, Lanes* gradient) const {
    const Lanes* terms = coefficients_ + kFirstDriftTerm;
    Lanes value;
    EvaluateDrift<kDimension, kWithGradient>(terms, degree_, state, value, gradient);
    for (int i = 0; i + 1 < kDimension; ++i) rate[i] = state[i + 1];
    rate[kDimension - 1] = ClampMagnitude(value, kMaxRate);
  }

  HWY_INLINE void AddProcessNoise(double duration, Lanes noise) {
    if constexpr (kDimension > 1) covariance_[0][0] += duration * coefficients_[kSignalNoise];
    covariance_[kDimension - 1][kDimension - 1] += duration * noise;
  }

  // P = F P F', with F the Taylor polynomial of exp(step J), and J the companion matrix.
  HWY_INLINE void PropagateCovariance(double step, const Lanes* gradient) {
    Lanes transition[kDimension][kDimension] = {};
    for (int j = 0; j < kDimension; ++j) {
      Lanes column[kDimension] = {};
      column[j] += 1;
      for (int order = 4; order > 0; --order) {
        Lanes last = {};
        for (int i = 0; i < kDimension; ++i) last += gradient[i] * column[i];
        for (int i = 0; i + 1 < kDimension; ++i) column[i] = step / order * column[i + 1];
        column[kDimension - 1] = step / order * last;
        column[j] += 1;
      }
      for (int i = 0; i < kDimension; ++i) transition[i][j] = column[i];
    }
    Lanes product[kDimension][kDimension] = {};
    for (int i = 0; i < kDimension; ++i) {
      for (int j = 0; j < kDimension; ++j) {
        for (int k = 0; k < kDimension; ++k) product[i][j] += transition[i][k] * covariance_[k][j];
      }
    }
    for (int i = 0; i < kDimension; ++i) {
      for (int j = 0; j <= i; ++j) {
        Lanes sum = {};
        for (int k = 0; k < kDimension; ++k) sum += product[i][k] * transition[j][k];
        covariance_[i][j] = covariance_[j][i] = sum;
      }
    }
  }

  int degree_;
  double level_excess_;
  double max_state_;
  Lanes coefficients_[kMaxCoefficientCount] = {};
  Lanes state_[kDimension] = {};
  Lanes covariance_[kDimension][kDimension] = {};
};

template <int kDimension>
void FilterVariants(int degree, const Recording& recording, const Matrix& variants,
                    FilterOutput& output) {
  for (int first = 0; first < variants.row_count; first += kLaneCount) {
    Filter<kDimension> filter(degree, recording, variants, first);
    double start_weight = 1;
    for (int frame = 0; frame < output.states.row_count; ++frame) {
      const double time = recording.times[frame];
      const bool restarts = frame == 0 || recording.restarts[frame];
      if (restarts) filter.Restart(recording, frame, time / recording.duration);
      const double interval = restarts ? 0 : time - recording.times[frame - 1];
      const int substep_count =
          static_cast<int>(std::min<double>(std::ceil(interval / kMaxStep), kMaxSubstepCount));
      for (int i = 0; i < substep_count; ++i) {
        const double step = std::min(interval / substep_count, kMaxStep);
        filter.Predict(step, start_weight);
        start_weight = start_weight < 1e-30 ? 0 : start_weight / (1 + step * (1 + step / 2));
      }
      Lanes innovation = {}, variance = {};
      if (!std::isnan(recording.values[frame])) {
        filter.Update(recording.values[frame], time / recording.duration, innovation, variance);
      }
      if constexpr (kDimension > 1) {
        filter.BoundDerivative(recording.min_derivatives[frame], recording.max_derivatives[frame],
                               time / recording.duration);
      }
      for (int lane = 0; lane < std::min(kLaneCount, variants.row_count - first); ++lane) {
        output.innovations(frame, first + lane) = innovation[lane];
        output.variances(frame, first + lane) = variance[lane];
      }
      for (int i = 0; first == 0 && i < kDimension; ++i) {
        output.states(frame, i) = filter.GetState(i);
      }
    }
  }
}

void FilterAllVariants(int degree, const Recording& recording, const Matrix& variants,
                       FilterOutput& output) {
  if (output.states.column_count == 1)
    return FilterVariants<1>(degree, recording, variants, output);
  if (output.states.column_count == 2)
    return FilterVariants<2>(degree, recording, variants, output);
  FilterVariants<3>(degree, recording, variants, output);
}

}  // namespace onset::learning::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::learning {

HWY_EXPORT(FilterAllVariants);

FilterOutput RunFilters(int dimension, int degree, const Recording& recording,
                        const Matrix& variants) {
  const int frame_count = static_cast<int>(recording.times.size());
  FilterOutput output{.innovations = Matrix(frame_count, variants.row_count),
                      .variances = Matrix(frame_count, variants.row_count),
                      .states = Matrix(frame_count, dimension)};
  HWY_DYNAMIC_DISPATCH(FilterAllVariants)(degree, recording, variants, output);
  return output;
}

}  // namespace onset::learning
#endif
