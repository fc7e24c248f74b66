#include "workers/jobs/train/latent.h"

#include "base/status.h"
#include "workers/jobs/train/recipe.h"
#include "workers/numerics/learning/latent/fit.h"
#include "workers/results/model/latent_member.h"

namespace onset {

absl::Status RunLatentTask(const SplitRuns& runs, Task& task, v1::TrainOutcome& outcome) {
  // A trial only has to rank the methods.
  constexpr int kTrialIterationCount = 30;
  const v1::TrainPayload& payload = outcome.payload();
  const bool is_member = payload.purpose() == v1::TrainPayload::MEMBER;
  learning::LatentOptions options{.signal = payload.signal(), .dimension = payload.dimension()};
  if (is_member) {
    options.degree_set = payload.index();
  } else {
    options.max_iteration_count = kTrialIterationCount;
  }
  ONSET_ASSIGN_OR_RETURN(const learning::LatentFit fit,
                         FitLatentModel(runs.training, options, MakeMonitor(task)));

  const bool is_overdamped =
      payload.dimension() > 1 && !HasOscillatoryMode(fit.model, runs.training);
  outcome.set_negative_log_likelihood(
      learning::ComputeLatentTrialLoss(fit.losses.back().loss, is_overdamped));
  const learning::DataSummary statistics = learning::SummarizeData(runs.training);
  outcome.set_noise(statistics.ComputeRelativeNoise());
  for (const learning::Trajectory& run : runs.scored) {
    const learning::LatentErrors errors = ScoreLatentModel(fit.model, run, statistics);
    outcome.add_run_errors(errors.run_error);
    outcome.add_interval_errors(errors.interval_error);
  }
  if (!is_member) return absl::OkStatus();
  outcome.mutable_member()->set_method(payload.method());
  *outcome.mutable_member()->mutable_latent() = DescribeLatentModel(fit.model);
  *outcome.mutable_losses() = PackLosses(fit.losses);
  const Vector& weights = fit.model.coefficients.values;
  return WriteArray(task, "weights", payload.index(),
                    Array<double>({std::ssize(weights)}, weights));
}

}  // namespace onset
