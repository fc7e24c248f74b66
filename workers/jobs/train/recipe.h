// Converts the keys and messages of a `train` step to and from the types of `learning`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/train_task.pb.h"
#include "workers/jobs/job.h"
#include "workers/numerics/learning/fit.h"
#include "workers/numerics/learning/method_selection.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset {

absl::Status CheckTrainKeys(const v1::TrainSpec& spec);

// The methods that accept every key that `spec` sets. `spec` has passed CheckTrainKeys.
std::vector<learning::Method> ListAllowedMethods(const v1::TrainSpec& spec);
int GetMemberCount(const v1::TrainSpec& spec);
v1::TrainSpec::Method PackMethod(learning::Method method);
// The spelling in a study file.
std::string GetMethodName(v1::TrainSpec::Method method);

// The trials in `state`, each merged over its folds, in the order of learning::RankTrials.
std::vector<learning::Trial> ListRankedTrials(const v1::TrainState& state);

// Fits by `payload.method()`, with the checkpoints of MakeMonitor(task).
absl::StatusOr<learning::Fit> FitLearnedField(const v1::TrainSpec& spec,
                                              const v1::TrainPayload& payload,
                                              const learning::Trajectories& runs, Random random,
                                              Task& task);

// Resumes from the task's checkpoint, and saves new ones through it.
learning::FitMonitor MakeMonitor(Task& task);

v1::TrainLosses PackLosses(const std::vector<learning::LossPoint>& points);

}  // namespace onset
