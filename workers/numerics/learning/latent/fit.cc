#include "workers/numerics/learning/latent/fit.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "workers/numerics/features/bad_frames.h"
#include "workers/numerics/learning/forecast.h"
#include "workers/numerics/learning/latent/likelihood.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {
namespace {

constexpr int kMaxRunCount = 64;
constexpr int kMaxTotalFrameCount = 16'000;
// The fit ends when an iteration gains less log likelihood than this.
constexpr double kTolerance = 0.05;
constexpr int kCubicIterationCount = 12;
// Until this iteration the parameter errors stay small, or they would absorb the gains.
constexpr int kGainIterationCount = 24;
constexpr int kEffectIterationCount = 12;

Trajectories SampleRuns(const Trajectories& runs) {
  std::vector<const Trajectory*> ordered;
  for (const Trajectory& run : runs) ordered.push_back(&run);
  std::ranges::sort(ordered, [](const Trajectory* a, const Trajectory* b) {
    return std::tie(a->parameters, a) < std::tie(b->parameters, b);
  });
  const size_t count = std::min<size_t>(runs.size(), kMaxRunCount);
  Trajectories sample;
  for (size_t i = 0; i < count; ++i) {
    sample.push_back(*ordered[(2 * i + 1) * runs.size() / (2 * count)]);
  }
  return sample;
}

// The bounds keep the effects from collapsing to zero and from absorbing the dynamics. In
// particular, where the signal is a brightness, gains can differ only about as much as the levels
// do.
void UpdateEffectDeviations(const LatentModel& initial, int step, LatentOptimizer& optimizer) {
  const Vector& deviations = optimizer.model().effect_deviations;
  Vector maxima = {100, 10, 10, 0.3, 0.1};
  maxima.resize(deviations.size(),
                step < kGainIterationCount ? initial.effect_deviations.back() : 0.2);
  if (const double coupling = initial.coefficients(kGainCoupling, 0); coupling > 0) {
    for (const auto& [gain, offset] : {std::pair(kLogGain, kOffset), {kGainSlope, kOffsetSlope}}) {
      maxima[gain] = std::min(maxima[gain], 0.01 + 1.5 * coupling * deviations[offset]);
    }
  }
  optimizer.UpdateEffectDeviations(Vector(deviations.size(), 1e-3), maxima);
}

// (time, dimension), in the user's units.
Matrix FilterStates(const LatentModel& model, const Recording& recording,
                    const Vector& coefficients) {
  Matrix states = RunFilters(model.dimension, model.degree, recording,
                             Matrix(1, model.coefficients.row_count, coefficients))
                      .states;
  const Vector units = model.GetStateScale();
  for (int frame = 0; frame < states.row_count; ++frame) {
    for (int i = 0; i < model.dimension; ++i) states(frame, i) *= units[i];
    states(frame, 0) += model.signal_centre + model.signal_scale * coefficients[kCentre];
  }
  return states;
}

int FindFrame(const Vector& times, double time) {
  return static_cast<int>(std::lower_bound(times.begin(), times.end() - 1, time) - times.begin());
}

// Regresses every feature on the filtered states.
Matrix FitReadout(const LatentOptimizer& optimizer, const Trajectories& runs,
                  const std::vector<Recording>& recordings) {
  const LatentModel& model = optimizer.model();
  Matrix design, targets(0, static_cast<int>(runs[0].states.row_size()));
  for (size_t i = 0; i < runs.size(); ++i) {
    const Recording& recording = recordings[i];
    const Matrix states = FilterStates(
        model, recording, ComputeRunCoefficients(model, recording, optimizer.effects().GetRow(i)));
    for (int frame = 0; frame < states.row_count; ++frame) {
      if (std::isnan(recording.values[frame])) continue;
      const Vector terms = model.ComputeReadoutTerms(states.GetRow(frame), runs[i].parameters);
      const double time = runs[i].times[0] + (recording.times[frame] - 1e-6) * model.time_scale;
      const auto features = runs[i].states.GetRow(FindFrame(runs[i].times, time));
      design.column_count = static_cast<int>(terms.size());
      design.values.insert(design.values.end(), terms.begin(), terms.end());
      targets.values.insert(targets.values.end(), features.begin(), features.end());
      design.row_count = ++targets.row_count;
    }
  }
  return TransposeMatrix(SolveLeastSquares(design, targets));
}

// The instrument's reading of each feature in one run: its trend, gain and offset.
class Observer {
 public:
  Observer(const LatentModel& model, const Trajectory& run, const RunEstimate& estimate)
      : model_(model),
        run_(run),
        coefficients_(estimate.coefficients),
        level_excess_(estimate.level_excess) {
    std::vector<Vector> predicted(model.readout.row_count), observed(model.readout.row_count);
    for (int i = 0; i < estimate.states.row_count; ++i) {
      const Vector features = ComputeReadout(estimate.states.GetRow(i), estimate.times[i]);
      const int frame = FindFrame(run.times, estimate.times[i] - 1e-6 * model.time_scale);
      for (size_t j = 0; j < features.size(); ++j) {
        predicted[j].push_back(features[j]);
        observed[j].push_back(run.states.GetRow(frame)[j]);
      }
    }
    for (int j = 0; j < model.readout.row_count; ++j) {
      RepairBadFrames(observed[j]);
      calibrations_.push_back(j == model.signal ? statistics::Line{0, 1}
                                                : statistics::FitLine(predicted[j], observed[j]));
    }
  }

  Vector ObserveState(std::span<const double> state, double time) const {
    Vector features = ComputeReadout(state, time);
    for (size_t j = 0; j < features.size(); ++j) {
      features[j] = calibrations_[j].intercept + calibrations_[j].slope * features[j];
    }
    return features;
  }

 private:
  Vector ComputeReadout(std::span<const double> state, double time) const {
    const double fraction = (time - run_.times[0]) / model_.duration;
    const auto evaluate_trend = [&](int row, double at) {
      return coefficients_[row] + at * (coefficients_[row + 1] + at * coefficients_[row + 2]);
    };
    const double centre = model_.signal_centre + model_.signal_scale * coefficients_[kCentre];
    Vector seen(state.begin(), state.end());
    seen[0] -= centre;
    const double excess =
        level_excess_ + evaluate_trend(kOffset, fraction) - evaluate_trend(kOffset, 0.5);
    const double gain =
        std::exp(evaluate_trend(kLogGain, fraction)) * (1 + coefficients_[kGainCoupling] * excess);
    for (double& value : seen) value *= gain;
    seen[0] += centre + model_.signal_scale * evaluate_trend(kOffset, fraction);
    return model_.PredictFeatures(seen, run_.parameters);
  }

  const LatentModel& model_;
  const Trajectory& run_;
  const Vector& coefficients_;
  double level_excess_;
  std::vector<statistics::Line> calibrations_;
};

}  // namespace

absl::StatusOr<LatentFit> FitLatentModel(const Trajectories& all_runs, const LatentOptions& options,
                                         const FitMonitor& monitor) {
  const Trajectories runs = SampleRuns(all_runs);
  const LatentModel initial = MakeInitialModel(runs, options);
  std::vector<Recording> recordings;
  double weighted_term_count = 0;
  for (const Trajectory& run : runs) {
    Recording& recording = recordings.emplace_back(MakeRecording(initial, run));
    const size_t frame_count = std::min(recording.times.size(), kMaxTotalFrameCount / runs.size());
    recording.times.resize(frame_count);
    recording.values.resize(frame_count);
    recording.is_scored.resize(frame_count);
    weighted_term_count += recording.weight * CountLikelihoodTerms(recording);
  }
  if (weighted_term_count == 0) {
    return MakeFailedPreconditionError(
        "the runs have 0 usable frames after the first {}; the latent method needs at least 1",
        kMaxLatentDimension);
  }
  LatentOptimizer optimizer(initial, recordings);
  FitState state = optimizer.Restore(monitor.resume.estimates) ? monitor.resume : FitState();
  while (state.step < options.max_iteration_count) {
    if (!monitor.progress(1.0 * state.step / options.max_iteration_count)) {
      return absl::CancelledError("training was cancelled");
    }
    const FitStage stage = state.step < kCubicIterationCount ? FitStage::kCubic : FitStage::kFull;
    optimizer.SetFreeCoefficients(ListFreeCoefficients(initial, options.degree_set, stage));
    const double decrease = optimizer.Iterate();
    state.losses.push_back(
        {++state.step,
         initial.signal_scale * std::exp(optimizer.ComputeObjective() / weighted_term_count)});
    if (state.step > kGainIterationCount + 4 && decrease < kTolerance) break;
    if (stage == FitStage::kFull) UpdateEffectDeviations(initial, state.step, optimizer);
    state.estimates = optimizer.Serialize();
    ONSET_RETURN_IF_ERROR(monitor.checkpoint(state));
  }
  if (!std::isfinite(optimizer.ComputeObjective())) {
    return MakeFailedPreconditionError(
        "the latent model's objective is {}; expected a finite value: check feature {} for "
        "outliers",
        optimizer.ComputeObjective(), options.signal);
  }
  LatentFit fit{optimizer.model(), std::move(state.losses)};
  fit.model.readout = FitReadout(optimizer, runs, recordings);
  return fit;
}

RunEstimate EstimateRun(const LatentModel& model, const Trajectory& run) {
  std::vector<Recording> recordings = {MakeRecording(model, run)};
  Recording& recording = recordings[0];
  recording.weight = 1;
  LatentOptimizer optimizer(model, recordings);
  for (int i = 0; i < kEffectIterationCount; ++i) {
    if (optimizer.Iterate() < kTolerance) break;
  }
  RunEstimate estimate{
      .coefficients = ComputeRunCoefficients(model, recording, optimizer.effects().GetRow(0)),
      .level_excess = recording.level_excess};
  estimate.states = FilterStates(model, recording, estimate.coefficients);
  for (const double time : recording.times) {
    estimate.times.push_back(run.times[0] + time * model.time_scale);
  }
  return estimate;
}

bool HasOscillatoryMode(const LatentModel& model, const Trajectories& runs) {
  return std::ranges::any_of(runs, [&](const Trajectory& run) {
    const Vector basis = model.EvaluateBasis(model.NormalizeParameters(run.parameters));
    Vector centre(model.dimension);
    centre[0] = model.signal_centre +
                model.signal_scale * ComputeDot(basis, model.coefficients.GetRow(kCentre));
    Vector rate(model.dimension);
    Matrix jacobian(model.dimension, model.dimension + model.parameter_count());
    model.Linearize(centre, run.parameters, rate, jacobian.values);
    return std::ranges::any_of(ComputeEigenvalues(GetLeftColumns(jacobian, model.dimension)),
                               [](Complex value) { return value.imag() > std::abs(value.real()); });
  });
}

LatentErrors ScoreLatentModel(const LatentModel& model, const Trajectory& run,
                              const DataSummary& summary) {
  const RunEstimate estimate = EstimateRun(model, run);
  const Observer observer(model, run, estimate);
  const Forecaster forecast = [&](const Vector& times) {
    // The filter needs a few frames to find the derivatives, and those are not forecast.
    const int first = std::max(FindFrame(estimate.times, times[0] - 1e-6 * model.time_scale),
                               std::min(2 * (model.dimension - 1), estimate.states.row_count - 1));
    Vector later = {estimate.times[first]};
    for (const double time : times) later.push_back(std::max(time, later[0]));
    const Array<double> states = ForecastStates(model, estimate.states.GetRow(first),
                                                run.parameters, later, model.GetStateScale(), 1e-5);
    Array<double> features({std::ssize(times), model.readout.row_count});
    for (int i = 0; i < features.row_count(); ++i) {
      const auto state = times[i] < later[0]
                             ? estimate.states.GetRow(FindFrame(estimate.times, times[i]))
                             : states.GetRow(1 + i);
      std::ranges::copy(observer.ObserveState(state, times[i]), features.GetRow(i).begin());
    }
    return features;
  };
  return {ComputeRunError(forecast, run, summary), ComputeIntervalError(forecast, run, summary)};
}

}  // namespace onset::learning
