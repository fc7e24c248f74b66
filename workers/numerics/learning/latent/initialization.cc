#include "workers/numerics/learning/latent/initialization.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "workers/numerics/features/bad_frames.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {
namespace {

using statistics::ComputeMedian;
using statistics::ComputeQuantile;
using statistics::ComputeStandardDeviation;

constexpr int kMaxBasisSize = 20;
// Frames are averaged until about this many remain in a unit of the model's time.
constexpr double kFramesPerTimeScale = 3;
// Relative to the usual amplitude.
constexpr double kMaxInitialAmplitude = 1.3;

struct DegreeSet {
  // The degree in the state, by dimension.
  std::array<int, kMaxLatentDimension> state_degrees;
  // The degree in the parameters of the linear terms, and of the others.
  int linear_degree;
  int nonlinear_degree;
};

constexpr auto kDegreeSets = std::to_array<DegreeSet>({{{7, 4, 3}, 3, 2},
                                                       {{6, 5, 4}, 3, 1},
                                                       {{8, 4, 3}, 4, 2},
                                                       {{9, 5, 4}, 3, 2},
                                                       {{7, 5, 3}, 4, 1}});

const DegreeSet& GetDegreeSet(int index) { return kDegreeSets[index % kDegreeSets.size()]; }

int GetDegree(const Monomial& monomial) { return std::reduce(monomial.begin(), monomial.end()); }

// The largest step between successive `values`, as a fraction of their range.
double ComputeLargestStep(const std::set<double>& values, const ParameterScale& scale) {
  double largest = 0;
  for (auto value = std::next(values.begin()); value != values.end(); ++value) {
    largest = std::max(largest, scale.Normalize(*value) - scale.Normalize(*std::prev(value)));
  }
  return largest / 2;
}

// A dilution series, with or without a zero control, is far more even on a logarithmic scale.
ParameterScale ChooseParameterScale(const std::set<double>& values) {
  const auto make_scale = [&](double knee) {
    const ParameterScale raw{.half_width = 1, .knee = knee};
    const double low = raw.Normalize(*values.begin());
    const double high = raw.Normalize(*values.rbegin());
    return ParameterScale{std::midpoint(low, high), (high - low) / 2, knee};
  };
  const ParameterScale linear = make_scale(0);
  if (values.size() < 4 || *values.begin() < 0) return linear;
  const ParameterScale logarithmic = make_scale(*values.upper_bound(0));
  return 1.5 * ComputeLargestStep(values, logarithmic) < ComputeLargestStep(values, linear)
             ? logarithmic
             : linear;
}

void ChooseParameterBasis(const Trajectories& runs, int degree, LatentModel& model) {
  std::vector<int> highest_powers;
  for (size_t j = 0; j < runs[0].parameters.size(); ++j) {
    std::set<double> values;
    for (const Trajectory& run : runs) values.insert(run.parameters[j]);
    model.parameter_scales.push_back(ChooseParameterScale(values));
    highest_powers.push_back(static_cast<int>(values.size()) - 1);
  }
  model.parameter_basis = ListMonomials(highest_powers, degree, kMaxBasisSize);
}

// The time scale is the ratio of the signal's standard deviation to that of its derivative: the
// inverse angular frequency of an oscillation. Returns the standard deviation of the noise.
double ChooseUnits(const Trajectories& runs, const std::vector<Vector>& signals,
                   LatentModel& model) {
  Vector amplitudes, noises, pooled, intervals;
  double variance = 0;
  double rate_variance = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Vector& signal = signals[i];
    const double duration = runs[i].times.back() - runs[i].times.front();
    model.duration = i == 0 ? duration : std::max(model.duration, duration);
    intervals.push_back(duration / (runs[i].frame_count() - 1));
    const Vector deviations = statistics::RemoveTrend(signal, 2);
    amplitudes.push_back(ComputeQuantile(
        statistics::CollectValues(deviations, [](double value) { return std::abs(value); }), 0.92));
    noises.push_back(statistics::EstimateWhiteNoise(signal));
    pooled.insert(pooled.end(), signal.begin(), signal.end());
    Vector differences(signal.size());
    std::adjacent_difference(signal.begin(), signal.end(), differences.begin());
    const double step = ComputeStandardDeviation(std::span(differences).subspan(1));
    variance +=
        std::max(0.0, std::pow(ComputeStandardDeviation(deviations), 2) - std::pow(noises[i], 2));
    rate_variance += std::max(0.0, step * step - 2 * std::pow(noises[i], 2));
  }
  const double interval = ComputeMedian(intervals);
  const double frames = rate_variance > 0 ? std::sqrt(variance / rate_variance) : 1;
  model.time_scale = std::min(interval * std::max(frames, 0.7), model.duration / 4);
  const double low = ComputeQuantile(pooled, 0.002);
  const double high = ComputeQuantile(pooled, 0.998);
  model.signal_centre = model.dimension == 1 ? std::midpoint(low, high) : ComputeMedian(pooled);
  const double scale = model.dimension == 1 ? (high - low) / 2 : ComputeQuantile(amplitudes, 0.75);
  model.signal_scale = std::max({scale, 1e-6 * std::abs(model.signal_centre), 1e-30});
  return ComputeQuantile(noises, 0.25);
}

// A quadratic regression of the runs' medians on the parameters.
void InitializeCentre(const Trajectories& runs, const std::vector<Vector>& signals,
                      LatentModel& model) {
  const auto term_count = std::ranges::count_if(
      model.parameter_basis, [](const Monomial& term) { return GetDegree(term) <= 2; });
  Matrix design(static_cast<int>(runs.size()), static_cast<int>(term_count));
  Vector levels;
  for (int i = 0; i < design.row_count; ++i) {
    const Vector basis = model.EvaluateBasis(model.NormalizeParameters(runs[i].parameters));
    std::copy_n(basis.begin(), term_count, design.GetRow(i).begin());
    levels.push_back((ComputeMedian(signals[i]) - model.signal_centre) / model.signal_scale);
  }
  model.reference_level = SolveLeastSquares(design, levels);
  std::ranges::copy(model.reference_level, model.coefficients.GetRow(kCentre).begin());
}

// The first frame after an initial excursion far outside the usual amplitude, which a polynomial
// could fit only at the cost of the small amplitudes that decide stability.
int FindEndOfExcursion(const LatentModel& model, const Vector& signal, double interval) {
  const double level = ComputeMedian(signal);
  // The distance from the level in the phase plane, after each frame but the first.
  Vector radii;
  for (size_t i = 1; i < signal.size(); ++i) {
    const double rate = (signal[i] - signal[i - 1]) / interval;
    radii.push_back(std::hypot(signal[i - 1] - level, rate * model.time_scale));
  }
  const size_t half = radii.size() / 2;
  const double usual =
      std::max(model.signal_scale, std::ranges::max(std::span(radii).subspan(half)));
  int end = static_cast<int>(signal.size()) / 8;
  while (end > 0 && radii[end - 1] < kMaxInitialAmplitude * usual) --end;
  return end;
}

void SetDerivativeBounds(Recording& recording) {
  const Vector& times = recording.times;
  const Vector& values = recording.values;
  const double noise = statistics::EstimateWhiteNoise(values);
  const auto compute_derivative = [&](size_t i) {
    return (values[i] - values[i - 1]) / (times[i] - times[i - 1]);
  };
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t before = std::max<size_t>(i, 1);
    const size_t after = std::min(i + 1, values.size() - 1);
    const double left = compute_derivative(before);
    const double right = compute_derivative(after);
    const double margin = 0.1 + std::abs(right - left) + std::abs(right + left) / 4 +
                          6 * noise / (times[before] - times[before - 1]);
    recording.min_derivatives.push_back(std::min(left, right) - margin);
    recording.max_derivatives.push_back(std::max(left, right) + margin);
  }
}

// The filter restarts throughout a spike far outside the usual amplitude: a polynomial cannot
// follow it, and would make the likelihood rough. The frames after a restart only initialise the
// filter. They are as many for every dimension, so that the likelihoods can be compared.
void SelectScoredFrames(int dimension, Recording& recording) {
  constexpr double kMaxRadius = 1.5;
  size_t last_start = 0;
  for (size_t i = 0; i < recording.values.size(); ++i) {
    const double value = recording.values[i];
    const double level = recording.trend.intercept + recording.trend.slope * recording.times[i];
    recording.restarts.push_back(
        dimension > 1 &&
        std::hypot(value - level, std::midpoint(recording.min_derivatives[i],
                                                recording.max_derivatives[i])) > kMaxRadius);
    if (recording.restarts[i]) last_start = i;
    recording.is_scored.push_back(!std::isnan(value) && i >= last_start + kMaxLatentDimension);
  }
}

}  // namespace

LatentModel MakeInitialModel(const Trajectories& runs, const LatentOptions& options) {
  const DegreeSet& degree_set = GetDegreeSet(options.degree_set);
  LatentModel model;
  model.signal = options.signal;
  model.dimension = options.dimension;
  model.degree = degree_set.state_degrees[options.dimension - 1];
  std::vector<Vector> signals;
  for (const Trajectory& run : runs) {
    RepairBadFrames(signals.emplace_back(ExtractColumn(run.states, options.signal)));
  }
  const double noise = ChooseUnits(runs, signals, model) / model.signal_scale;
  ChooseParameterBasis(runs, degree_set.linear_degree, model);

  const std::vector<Monomial> terms = ListDriftTerms(model.dimension, model.degree);
  Matrix& coefficients = model.coefficients;
  coefficients = Matrix(kFirstDriftTerm + static_cast<int>(terms.size()),
                        static_cast<int>(model.parameter_basis.size()));
  if (model.dimension > 1) InitializeCentre(runs, signals, model);
  // As if the signal were zero in the dark. A signal around zero is not a brightness.
  const double level = model.signal_centre / model.signal_scale;
  coefficients(kGainCoupling, 0) = level > 0.5 ? 1 / level : 0;
  coefficients(kObservationNoise, 0) = 2 * std::log(noise + 1e-3);
  coefficients(kSignalNoise, 0) = std::log(1e-3);
  for (const int row : {kDriftNoise, kSpeedNoise, kHighSpeedNoise, kStartNoise}) {
    coefficients(row, 0) = std::log(0.03);
  }
  // The characteristic polynomials are s + 0.1, s^2 + 0.2 s + 1, and the latter times s + 1.
  constexpr double kLinearTerms[kMaxLatentDimension][kMaxLatentDimension] = {
      {-0.1}, {-1, -0.2}, {-1, -1.2, -1.2}};
  for (int k = 0; k < std::ssize(terms); ++k) {
    if (GetDegree(terms[k]) != 1) continue;
    const auto variable = std::ranges::find(terms[k], 1) - terms[k].begin();
    coefficients(kFirstDriftTerm + k, 0) = kLinearTerms[model.dimension - 1][variable];
  }
  model.effect_deviations = {model.dimension > 1 ? 1 : 0.1, 0.1, 0.05, 0.03, 0.01};
  model.effect_deviations.resize(kInstrumentEffectCount + model.parameter_count(), 0.003);
  return model;
}

std::vector<FreeCoefficient> ListFreeCoefficients(const LatentModel& initial, int degree_set_index,
                                                  FitStage stage) {
  const DegreeSet& degree_set = GetDegreeSet(degree_set_index);
  std::vector<FreeCoefficient> free;
  // The prior halves with each degree in the parameters.
  const auto add_row = [&](int row, int parameter_degree, double deviation) {
    for (int column = 0; column < initial.coefficients.column_count; ++column) {
      const int degree = GetDegree(initial.parameter_basis[column]);
      if (degree > parameter_degree) break;
      free.push_back(
          {row, column, initial.coefficients(row, column), std::ldexp(deviation, -degree)});
    }
  };
  if (stage == FitStage::kFull) {
    add_row(kGainSlope, 0, 0.15);
    add_row(kGainCurvature, 0, 0.05);
    add_row(kGainCoupling, 1, initial.coefficients(kGainCoupling, 0) + 1e-9);
  }
  // With one variable, a trend that depended on the parameters could absorb the dynamics.
  for (const int row : {kOffsetSlope, kOffsetCurvature}) add_row(row, initial.dimension > 1, 5);
  for (int row = kObservationNoise; row < kFirstDriftTerm; ++row) add_row(row, 0, 5);
  // With one variable there may be several equilibria, and none is singled out. With more, the
  // centre is an equilibrium.
  const bool has_centre = initial.dimension > 1;
  if (has_centre) add_row(kCentre, degree_set.linear_degree, 30);
  int row = kFirstDriftTerm;
  for (const Monomial& term : ListDriftTerms(initial.dimension, initial.degree)) {
    const int degree = GetDegree(term);
    if (!has_centre) {
      add_row(row, degree == 0 ? 2 : 1, 5);
    } else if (degree > 0 && (degree <= 3 || stage == FitStage::kFull)) {
      add_row(row, degree == 1 ? degree_set.linear_degree : degree_set.nonlinear_degree,
              std::ldexp(2, 1 - degree));
    }
    ++row;
  }
  return free;
}

Recording MakeRecording(const LatentModel& model, const Trajectory& run) {
  Vector signal = ExtractColumn(run.states, model.signal);
  const std::vector<int> bad_frames = RepairBadFrames(signal);
  const double interval = (run.times.back() - run.times.front()) / (run.frame_count() - 1);
  const int block_size =
      static_cast<int>(std::clamp(model.time_scale / (kFramesPerTimeScale * interval), 1.0,
                                  std::max(1.0, run.frame_count() / 128.0)));
  Recording recording{.duration = model.duration / model.time_scale,
                      .parameters = model.NormalizeParameters(run.parameters),
                      .weight = run.weight};
  const int first_frame = model.dimension > 1 ? FindEndOfExcursion(model, signal, interval) : 0;
  const auto average = [&](const Vector& values, int first) {
    return statistics::ComputeMean(std::span(values).subspan(first, block_size));
  };
  for (int first = first_frame; first + block_size <= run.frame_count(); first += block_size) {
    recording.times.push_back((average(run.times, first) - run.times[0]) / model.time_scale);
    recording.values.push_back((average(signal, first) - model.signal_centre) / model.signal_scale);
  }
  const Vector& values = recording.values;
  if (model.dimension > 1) {
    recording.level_excess =
        ComputeMedian(values) -
        ComputeDot(model.reference_level, model.EvaluateBasis(recording.parameters));
  }
  const auto [low, high] = std::ranges::minmax(values);
  recording.max_state = model.dimension > 1 ? 0.5 + 1.5 * (high - low) : 3;
  if (model.dimension > 1) SetDerivativeBounds(recording);
  const size_t settled = values.size() / 4;
  recording.trend = statistics::FitLine(std::span(recording.times).subspan(settled),
                                        std::span(values).subspan(settled));
  if (block_size == 1) {
    for (const int frame : bad_frames) {
      if (frame > first_frame) recording.values[frame - first_frame] = NAN;
    }
  }
  SelectScoredFrames(model.dimension, recording);
  return recording;
}

}  // namespace onset::learning
