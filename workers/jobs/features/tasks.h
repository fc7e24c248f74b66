// The tasks of the `features` job.
#pragma once

#include <cstdint>
#include <span>

#include "onset/v1/feature_recipe.pb.h"
#include "workers/jobs/job.h"
#include "workers/results/dataset.h"

namespace onset {

// True if `dataset` stores the means that `recipe` measures, so that no frame is read.
bool UsesStoredMeans(const v1::FeatureRecipe& recipe, const DatasetReader& dataset);

// The number of frames that the features of `run` have.
int64_t CountMeasuredFrames(const v1::FeatureRecipe& recipe, const v1::Run& run);

absl::StatusOr<v1::FeatureReport> RunFeatureTask(const v1::FeatureWork& payload,
                                                 const DatasetReader& dataset, Task& task);

// Fits the floors of the logarithm and the principal components, or chooses a candidate, from the
// deferred values of the `training` runs, which are sorted. Updates `work.recipe` and `work.notes`.
absl::Status FitScaling(v1::FeatureWork& work, std::span<const int64_t> training,
                        const DatasetReader& dataset, Task& task);

}  // namespace onset
