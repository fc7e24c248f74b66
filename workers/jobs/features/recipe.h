// Converts the keys of a `features` step to the columns that it measures.
#pragma once

#include <string>
#include <vector>

#include "onset/v1/dataset.pb.h"
#include "onset/v1/feature_recipe.pb.h"
#include "workers/jobs/job.h"
#include "workers/numerics/features/measurer.h"

namespace onset {

// Checks `spec` against its inputs, and applies the defaults. Nothing is fitted yet, unless the
// recipe comes from `like`.
absl::StatusOr<v1::FeatureRecipe> PlanRecipe(const v1::FeaturesSpec& spec, const Inputs& inputs);

// The recipe of a result of type "features", which may be a JobMetadata result.
absl::StatusOr<v1::FeatureRecipe> GetFeatureRecipe(const v1::Result& features);

bool IsChannelMean(const v1::FeatureColumn& column);

// True if `select` is "top" and the columns have not been ranked yet.
bool NeedsRanking(const v1::FeatureRecipe& recipe);

// One for each column of the result.
std::vector<std::string> MakeFeatureLabels(const v1::FeatureRecipe& recipe);

ScatteringOptions MakeScatteringOptions(const v1::FeatureRecipe& recipe);

// The paths whose coefficients a column averages; none unless it is of the kind scattering.
std::vector<ScatteringPath> ListScatteringPaths(const v1::FeatureColumn& column, int orientations);

int FindChannelIndex(const v1::DatasetInfo& dataset, const std::string& channel);

absl::StatusOr<Measurer> MakeMeasurer(const v1::FeatureRecipe& recipe,
                                      const v1::DatasetInfo& dataset);

}  // namespace onset
