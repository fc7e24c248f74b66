#include "workers/jobs/train/recipe.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "workers/jobs/spec_checks.h"
#include "workers/numerics/learning/latent/model.h"
#include "workers/numerics/learning/ode/collocation.h"
#include "workers/numerics/learning/ode/polynomial.h"
#include "workers/numerics/learning/ode/shooting.h"
#include "workers/results/model/ode_member.h"

namespace onset {
namespace {

using Spec = v1::TrainSpec;

constexpr std::chrono::seconds kCheckpointInterval(2);
// A trial only has to rank the methods, so it takes this fraction of the default steps.
constexpr double kTrialStepFraction = 0.4;

// Indexed by learning::Method.
constexpr std::array kMethods = {Spec::COLLOCATION, Spec::SHOOTING, Spec::POLYNOMIAL, Spec::LATENT};

// `method` is one of kMethods.
learning::Method UnpackMethod(Spec::Method method) {
  return static_cast<learning::Method>(std::ranges::find(kMethods, method) - kMethods.begin());
}

bool IsPaperPreset(const Spec& spec) {
  return ParsePreset(spec.preset()).value_or(Preset::kNone) == Preset::kPaper;
}

// A key of the spec, and the methods that read it.
struct MethodKey {
  const char* name;
  bool is_set;
  std::vector<Spec::Method> methods;
};

std::vector<MethodKey> ListMethodKeys(const Spec& spec) {
  return {{"preset", IsPaperPreset(spec), {Spec::SHOOTING}},
          {"hidden", !spec.hidden().empty(), {Spec::COLLOCATION, Spec::SHOOTING}},
          {"activation", spec.activation() != 0, {Spec::COLLOCATION, Spec::SHOOTING}},
          {"steps", spec.has_steps(), {Spec::COLLOCATION, Spec::SHOOTING}},
          {"window", spec.has_window(), {Spec::COLLOCATION, Spec::POLYNOMIAL}},
          {"degree", spec.has_degree(), {Spec::POLYNOMIAL}},
          {"threshold", spec.has_threshold(), {Spec::POLYNOMIAL}},
          {"segments", !spec.segments().empty(), {Spec::SHOOTING}},
          {"batch", spec.has_batch(), {Spec::SHOOTING}},
          {"learning_rate", spec.has_learning_rate(), {Spec::SHOOTING}},
          {"start_noise", spec.has_start_noise(), {Spec::SHOOTING}},
          {"burn_in", spec.has_burn_in(), {Spec::SHOOTING}},
          {"derivative_weight", spec.has_derivative_weight(), {Spec::SHOOTING}},
          {"integrator", spec.integrator() != 0, {Spec::SHOOTING}},
          {"dimension", spec.has_dimension(), {Spec::LATENT}}};
}

// Fails at the first key that leaves no method.
absl::StatusOr<std::vector<Spec::Method>> FilterMethods(const Spec& spec) {
  std::vector<Spec::Method> allowed = {Spec::POLYNOMIAL, Spec::COLLOCATION, Spec::SHOOTING,
                                       Spec::LATENT};
  if (spec.method() != Spec::AUTO) allowed = {spec.method()};
  for (const MethodKey& key : ListMethodKeys(spec)) {
    if (!key.is_set) continue;
    const Spec::Method example = allowed.front();
    std::erase_if(
        allowed, [&](Spec::Method method) { return std::ranges::count(key.methods, method) == 0; });
    if (allowed.empty())
      return MakeInvalidArgumentError("{}: the method {} has no use for this key", key.name,
                                      GetMethodName(example));
  }
  return allowed;
}

absl::Status CheckRanges(const Spec& spec) {
  absl::Status status;
  const auto check = [&](const char* key, bool is_set, double value, double low, double high) {
    if (is_set && !(value >= low && value <= high)) {
      status.Update(MakeInvalidArgumentError("{}: {} is outside the range from {} to {}", key,
                                             value, low, high));
    }
  };
  check("members", spec.has_members(), spec.members(), 1, 100);
  check("dimension", spec.has_dimension(), spec.dimension(), 1, learning::kMaxLatentDimension);
  check("steps", spec.has_steps(), spec.steps(), 1, 1e7);
  check("window", spec.has_window(), spec.window(), 3, 1001);
  check("degree", spec.has_degree(), spec.degree(), 1, 9);
  check("threshold", spec.has_threshold(), spec.threshold(), 0, 1);
  check("batch", spec.has_batch(), spec.batch(), 1, 4096);
  check("learning_rate", spec.has_learning_rate(), spec.learning_rate(), 1e-12, 1e6);
  check("start_noise", spec.has_start_noise(), spec.start_noise(), 0, 1);
  check("burn_in", spec.has_burn_in(), spec.burn_in(), 0, 1e6);
  check("derivative_weight", spec.has_derivative_weight(), spec.derivative_weight(), 0, 1e6);
  for (const int frames : spec.segments()) check("segments", true, frames, 1, 1e4);
  for (const int width : spec.hidden()) check("hidden", true, width, 1, 256);
  if (spec.hidden_size() > 5)
    return MakeInvalidArgumentError("hidden: a network has up to 5 layers, not {}",
                                    spec.hidden_size());
  if (spec.segments_size() > 10)
    return MakeInvalidArgumentError("segments: there are up to 10 stages, not {}",
                                    spec.segments_size());
  if (spec.has_window() && spec.window() % 2 == 0)
    status.Update(MakeInvalidArgumentError("window: {} is not odd", spec.window()));
  return status;
}

// Applies the keys that both kinds of network have.
template <typename Options>
Options ApplyNetworkKeys(const Spec& spec, const v1::TrainPayload& payload, Options options) {
  if (!spec.hidden().empty()) options.hidden.assign(spec.hidden().begin(), spec.hidden().end());
  if (spec.activation() != Spec::ACTIVATION_UNSPECIFIED)
    options.activation = ConvertActivation(spec.activation());
  if (spec.has_steps()) options.steps = spec.steps();
  if (payload.purpose() == v1::TrainPayload::TRIAL)
    options.steps = static_cast<int>(std::ceil(options.steps * kTrialStepFraction));
  return options;
}

learning::ShootingOptions MakeShootingOptions(const Spec& spec, const v1::TrainPayload& payload) {
  learning::ShootingOptions options =
      ApplyNetworkKeys(spec, payload,
                       IsPaperPreset(spec) ? learning::ShootingOptions::MakePaperOptions()
                                           : learning::ShootingOptions());
  if (!spec.segments().empty())
    options.segments.assign(spec.segments().begin(), spec.segments().end());
  if (spec.has_batch()) options.batch = spec.batch();
  if (spec.has_learning_rate()) options.learning_rate = spec.learning_rate();
  if (spec.has_start_noise()) options.start_noise = spec.start_noise();
  if (spec.has_burn_in()) options.burn_in = spec.burn_in();
  if (spec.has_derivative_weight()) options.derivative_weight = spec.derivative_weight();
  if (spec.integrator() == Spec::EULER) options.integrator = neural::Integrator::kEuler;
  if (spec.integrator() == Spec::MIDPOINT) options.integrator = neural::Integrator::kMidpoint;
  if (spec.integrator() == Spec::RK4) options.integrator = neural::Integrator::kRk4;
  return options;
}

std::string SerializeState(const learning::FitState& state) {
  v1::TrainCheckpoint saved;
  saved.set_step(state.step);
  saved.set_control(state.control);
  saved.mutable_weights()->Add(state.weights.begin(), state.weights.end());
  saved.mutable_mean()->Add(state.mean.begin(), state.mean.end());
  saved.mutable_mean_square()->Add(state.mean_square.begin(), state.mean_square.end());
  saved.mutable_estimates()->Add(state.estimates.begin(), state.estimates.end());
  *saved.mutable_losses() = PackLosses(state.losses);
  return saved.SerializeAsString();
}

learning::FitState ParseState(const std::string& checkpoint) {
  v1::TrainCheckpoint saved;
  if (!saved.ParseFromString(checkpoint)) return {};
  learning::FitState state{.step = saved.step(),
                           .weights = {saved.weights().begin(), saved.weights().end()},
                           .control = saved.control(),
                           .mean = {saved.mean().begin(), saved.mean().end()},
                           .mean_square = {saved.mean_square().begin(), saved.mean_square().end()},
                           .estimates = {saved.estimates().begin(), saved.estimates().end()}};
  for (int i = 0; i < saved.losses().steps_size(); ++i) {
    state.losses.push_back({saved.losses().steps(i), saved.losses().values(i)});
  }
  return state;
}

absl::StatusOr<learning::Fit> FitByMethod(const Spec& spec, const v1::TrainPayload& payload,
                                          const learning::Trajectories& runs, Random random,
                                          Task& task) {
  if (payload.method() == Spec::SHOOTING) {
    return learning::FitByShooting(runs, MakeShootingOptions(spec, payload), random,
                                   MakeMonitor(task));
  }
  if (payload.method() == Spec::COLLOCATION) {
    return learning::FitByCollocation(
        runs,
        ApplyNetworkKeys(spec, payload, learning::CollocationOptions{.window = spec.window()}),
        random, MakeMonitor(task));
  }
  learning::PolynomialOptions options{.window = spec.window()};
  if (spec.has_degree()) options.degree = spec.degree();
  if (spec.has_threshold()) options.threshold = spec.threshold();
  return learning::FitPolynomial(runs, options, random);
}

}  // namespace

absl::Status CheckTrainKeys(const Spec& spec) {
  ONSET_RETURN_IF_ERROR(ParsePreset(spec.preset()).status());
  if (!Spec::Method_IsValid(spec.method())) {
    return MakeInvalidArgumentError("method: the value is {}; expected a TrainSpec.Method",
                                    static_cast<int>(spec.method()));
  }
  ONSET_RETURN_IF_ERROR(CheckRanges(spec));
  return FilterMethods(spec).status();
}

std::vector<learning::Method> ListAllowedMethods(const Spec& spec) {
  const auto allowed = FilterMethods(spec).value_or(std::vector<Spec::Method>());
  std::vector<learning::Method> methods(allowed.size());
  std::ranges::transform(allowed, methods.begin(), UnpackMethod);
  return methods;
}

int GetMemberCount(const Spec& spec) {
  if (spec.has_members()) return spec.members();
  return IsPaperPreset(spec) ? 1 : 5;
}

Spec::Method PackMethod(learning::Method method) { return kMethods[static_cast<size_t>(method)]; }

std::string GetMethodName(Spec::Method method) {
  return absl::AsciiStrToLower(Spec::Method_Name(method));
}

std::vector<learning::Trial> ListRankedTrials(const v1::TrainState& state) {
  std::vector<learning::Trial> trials;
  for (const v1::TrainOutcome& outcome : state.outcomes()) {
    const v1::TrainPayload& payload = outcome.payload();
    if (payload.purpose() != v1::TrainPayload::TRIAL) continue;
    // The folds of one trial are consecutive.
    if (payload.index() == 0) {
      trials.push_back({.method = UnpackMethod(payload.method()),
                        .noise = outcome.noise(),
                        .dimension = payload.dimension()});
    }
    learning::Trial& trial = trials.back();
    if (!outcome.failure().empty()) trial.failure = outcome.failure();
    trial.negative_log_likelihood +=
        (outcome.negative_log_likelihood() - trial.negative_log_likelihood) / (payload.index() + 1);
    std::ranges::copy(outcome.run_errors(), std::back_inserter(trial.run_errors));
    std::ranges::copy(outcome.interval_errors(), std::back_inserter(trial.interval_errors));
  }
  return learning::RankTrials(std::move(trials), state.signal_choice().independent_count());
}

absl::StatusOr<learning::Fit> FitLearnedField(const Spec& spec, const v1::TrainPayload& payload,
                                              const learning::Trajectories& runs, Random random,
                                              Task& task) {
  ONSET_ASSIGN_OR_RETURN(learning::Fit fit, FitByMethod(spec, payload, runs, random, task));
  if (!fit.field.IsFinite()) {
    return MakeFailedPreconditionError(
        "training by {} gave weights that are not finite; look for extreme values among the "
        "features",
        GetMethodName(payload.method()));
  }
  return fit;
}

learning::FitMonitor MakeMonitor(Task& task) {
  using Clock = std::chrono::steady_clock;
  learning::FitMonitor monitor{.resume = ParseState(task.checkpoint()),
                               .progress = task.progress()};
  if (monitor.resume.step > 0)
    task.WriteLog(fmt::format("training resumes at step {}", monitor.resume.step));
  monitor.checkpoint = [&task, saved = Clock::now()](const learning::FitState& state) mutable {
    if (Clock::now() - saved < kCheckpointInterval) return absl::OkStatus();
    saved = Clock::now();
    return task.SaveCheckpoint(SerializeState(state));
  };
  return monitor;
}

v1::TrainLosses PackLosses(const std::vector<learning::LossPoint>& points) {
  v1::TrainLosses losses;
  for (const auto& [step, loss] : points) {
    losses.add_steps(step);
    losses.add_values(loss);
  }
  return losses;
}

}  // namespace onset
