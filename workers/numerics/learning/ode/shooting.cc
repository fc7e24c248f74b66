#include "workers/numerics/learning/ode/shooting.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "base/status.h"
#include "workers/numerics/execution/denormals.h"
#include "workers/numerics/solvers/adam.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {
namespace {

constexpr int64_t kMaxTapeBytes = 500 << 20;
// The number of steps between loss records, divergence checks and checkpoints.
constexpr int kStepsPerBlock = 50;

// Draws batches of segments from the runs, in the network's coordinates and time.
class SegmentSource {
 public:
  SegmentSource(const Trajectories& runs, const DataSummary& summary,
                const Coordinates& coordinates, const ShootingOptions& options)
      : options_(options) {
    double stride = (summary.frame_count - 1) / 100.0;
    if (options.resolve_motion) stride = std::min(stride, summary.correlation_lag / 3);
    stride = std::max(1.0, std::floor(stride));
    time_unit_ = stride * summary.frame_interval / options.frame_time;
    for (const Trajectory& run : runs) {
      const int skip = std::min(static_cast<int>(stride), run.frame_count() - 1);
      Trajectory& thinned = runs_.emplace_back();
      thinned.states.shape = {0, coordinates.input_count()};
      for (int frame = 0; frame < run.frame_count(); frame += skip, ++thinned.states.shape[0]) {
        thinned.times.push_back(run.times[frame] / time_unit_);
        std::ranges::copy(coordinates.EncodeFrame(run, frame),
                          std::back_inserter(thinned.states.values));
      }
      max_length_ = std::max(max_length_, thinned.frame_count() - 1);
      cumulative_weight_.push_back(run.weight +
                                   (cumulative_weight_.empty() ? 0 : cumulative_weight_.back()));
    }
  }

  double time_unit() const { return time_unit_; }
  int max_length() const { return max_length_; }

  // Returns the loss of a constant forecast.
  double DrawBatch(Random random, neural::Segments& segments) const {
    double baseline_loss = 0;
    for (int row = 0; row < options_.batch; ++row) {
      const auto chosen = std::ranges::lower_bound(
          cumulative_weight_, random.DrawUniform() * cumulative_weight_.back());
      baseline_loss +=
          FillSegment(runs_[chosen - cumulative_weight_.begin()], row, random, segments);
    }
    return baseline_loss;
  }

 private:
  double FillSegment(const Trajectory& run, int row, Random& random,
                     neural::Segments& segments) const {
    const int frame_count = static_cast<int>(segments.steps.row_count());
    const int64_t states = segments.targets.shape[2];
    const int64_t inputs = run.states.shape[1];
    const int64_t first = random.DrawUniform() < options_.from_start
                              ? 0
                              : random.DrawIndex(std::max(1, run.frame_count() - frame_count));
    const std::span<float> initial_state = segments.initial_states.GetRow(row);
    std::ranges::copy(run.states.GetRow(first), initial_state.begin());
    for (float& value : initial_state.first(states))
      value += static_cast<float>(options_.start_noise * random.DrawNormal());

    const int burn_in = std::min(options_.burn_in, run.frame_count() / 2);
    double baseline_loss = 0;
    for (int i = 0; i <= frame_count; ++i) {
      const int64_t frame = std::min<int64_t>(first + i, run.frame_count() - 1);
      const float* observed = &run.states.values[frame * inputs];
      std::copy_n(observed, states, &segments.targets.values[(i * options_.batch + row) * states]);
      if (i == 0) continue;
      const bool present = frame == first + i;
      const int64_t at = (i - 1) * options_.batch + row;
      segments.steps.values[at] =
          present ? static_cast<float>(run.times[frame] - run.times[frame - 1]) : 0;
      segments.weights.values[at] =
          present && frame > burn_in ? 1.F / (frame_count * options_.batch) : 0;
      float distance = 0;
      for (int j = 0; j < states; ++j) distance += std::abs(observed[j] - initial_state[j]);
      baseline_loss += segments.weights.values[at] * (distance + 0.01);
    }
    return baseline_loss;
  }

  const ShootingOptions& options_;
  // Their `states` hold all the inputs.
  Trajectories runs_;
  Vector cumulative_weight_;
  double time_unit_ = 1;
  int max_length_ = 0;
};

// The steps from `begin` to `end` train on segments of `frame_count`, at up to `rate` of the full
// rate.
struct Stage {
  int begin, end, frame_count;
  double rate;
};

std::vector<Stage> PlanStages(const ShootingOptions& options, int max_length) {
  const int count = static_cast<int>(options.segments.size());
  const auto boundary = [&](int stage) {
    return static_cast<int>(
        std::lround(options.steps * (1 - std::pow(3, -stage)) / (1 - std::pow(3, -count))));
  };
  std::vector<Stage> stages(count);
  for (int i = 0; i < count; ++i) {
    stages[i] = {boundary(i), boundary(i + 1), std::min(options.segments[i], max_length),
                 std::pow(0.5, i)};
  }
  return stages;
}

// A linear warm-up and a cosine decay.
double AnnealRate(const Stage& stage, int step) {
  const double done = step - stage.begin;
  const double length = stage.end - stage.begin;
  const double ramp = std::min(1.0, (done + 1) / std::min(100.0, length / 5));
  return stage.rate * ramp * (1 + std::cos(std::numbers::pi * done / length)) / 2;
}

class Trainer {
 public:
  Trainer(const neural::Network& network, const SegmentSource& source,
          const ShootingOptions& options, const neural::RolloutOptions& rollout, Random random,
          const FitMonitor& monitor)
      : network_(network),
        source_(source),
        options_(options),
        rollout_(rollout),
        random_(random),
        monitor_(monitor) {}

  FitState InitializeState(double learning_rate) const {
    const std::vector<float> zeros(network_.CountWeights());
    return {.weights = neural::DrawInitialWeights(network_, random_.Fork("weights")),
            .control = learning_rate,
            .mean = zeros,
            .mean_square = zeros};
  }

  // Takes the steps that remain. Returns false if training diverged.
  absl::StatusOr<bool> Train(FitState& state) const {
    for (const Stage& stage : PlanStages(options_, source_.max_length())) {
      if (state.step >= stage.end) continue;
      neural::Rollout rollout(network_, rollout_, stage.frame_count);
      while (state.step < stage.end) {
        ONSET_ASSIGN_OR_RETURN(const bool is_stable, TrainBlock(stage, rollout, state));
        if (!is_stable) return false;
        ONSET_RETURN_IF_ERROR(monitor_.checkpoint(state));
      }
    }
    return true;
  }

 private:
  // Returns false if most steps have a loss over 1.5 times that of a constant forecast.
  absl::StatusOr<bool> TrainBlock(const Stage& stage, neural::Rollout& rollout,
                                  FitState& state) const {
    neural::Segments segments(network_, stage.frame_count, options_.batch);
    std::vector<float> gradient(state.weights.size());
    const int steps = std::min(kStepsPerBlock, stage.end - state.step);
    const float clip = options_.anneal ? 1 : std::numeric_limits<float>::max();
    Vector losses;
    for (int i = 0; i < steps; ++i) {
      if (!monitor_.progress(static_cast<double>(state.step) / options_.steps))
        return absl::CancelledError("cancelled");
      const double baseline_loss = source_.DrawBatch(random_.Fork(state.step), segments);
      const double loss = rollout.ComputeLossAndGradient(state.weights, segments, gradient);
      const double rate = state.control * (options_.anneal ? AnnealRate(stage, state.step) : 1);
      const solvers::Summary update =
          solvers::TakeAdamStep({static_cast<float>(rate), clip}, ++state.step, gradient,
                                state.mean, state.mean_square, state.weights);
      if (update.reason != solvers::TerminationReason::kNotFinite && loss <= 1.5 * baseline_loss)
        losses.push_back(loss);
    }
    if (2 * std::ssize(losses) < steps) return false;
    state.losses.push_back(
        {state.step, statistics::ComputeMedian(losses, statistics::Interpolation::kHigher)});
    return true;
  }

  const neural::Network& network_;
  const SegmentSource& source_;
  const ShootingOptions& options_;
  neural::RolloutOptions rollout_;
  Random random_;
  const FitMonitor& monitor_;
};

}  // namespace

ShootingOptions ShootingOptions::MakePaperOptions() {
  return {.hidden = {64, 64, 64, 64},
          .activation = neural::Activation::kRelu,
          .scaling = Scaling::kNone,
          .integrator = neural::Integrator::kEuler,
          .resolve_motion = false,
          .frame_time = 0.01,
          .segments = {200},
          .steps = 10000,
          .batch = 32,
          .from_start = 1,
          .start_noise = 0,
          .burn_in = 10,
          .derivative_weight = 1e-4,
          .learning_rate = 1e-4,
          .anneal = false};
}

absl::StatusOr<Fit> FitByShooting(const Trajectories& runs, const ShootingOptions& options,
                                  Random random, const FitMonitor& monitor) {
  const ScopedDenormalFlush flush;
  const DataSummary summary = SummarizeData(runs);
  ONSET_ASSIGN_OR_RETURN(const Coordinates coordinates,
                         FitCoordinates(runs, summary, options.scaling));
  const neural::Network network(coordinates.input_count(), options.hidden,
                                coordinates.state_count(), options.activation);
  const SegmentSource source(runs, summary, coordinates, options);
  const neural::RolloutOptions rollout{
      .integrator = options.integrator,
      .substep_count = options.resolve_motion && summary.correlation_lag < 3 ? 2 : 1,
      .derivative_weight = options.derivative_weight};
  const int frame_count = std::min(std::ranges::max(options.segments), source.max_length());
  if (const int64_t bytes =
          neural::Rollout::CountBytes(network, rollout, frame_count, options.batch);
      bytes > kMaxTapeBytes) {
    return MakeInvalidArgumentError(
        "batch: {} segments of {} frames need {} MiB with this network; expected at most {}",
        options.batch, frame_count, bytes >> 20, kMaxTapeBytes >> 20);
  }

  const double default_rate = ShootingOptions().learning_rate;
  const Trainer trainer(network, source, options, rollout, random, monitor);
  FitState state = monitor.resume.weights.empty() ? trainer.InitializeState(options.learning_rate)
                                                  : monitor.resume;
  while (true) {
    ONSET_ASSIGN_OR_RETURN(const bool is_stable, trainer.Train(state));
    if (is_stable) break;
    if (state.control < 2e-3 * std::min(options.learning_rate, default_rate)) {
      return MakeFailedPreconditionError(
          "learning_rate: training diverged at every rate from {:g} down to {:g}",
          options.learning_rate, state.control);
    }
    state = trainer.InitializeState(std::min(state.control / 10, default_rate));
  }
  Fit fit{coordinates.MakeField(UnpackLayers(network, state.weights),
                                Vector(coordinates.state_count(), 1 / source.time_unit())),
          state.losses};
  fit.field.activation = options.activation;
  return fit;
}

}  // namespace onset::learning
