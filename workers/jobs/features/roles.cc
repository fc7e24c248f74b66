#include "workers/jobs/features/roles.h"

#include <algorithm>

#include "base/status.h"
#include "workers/jobs/features/recipe.h"
#include "workers/numerics/features/signal_selector.h"
#include "workers/results/feature_set.h"

namespace onset {
namespace {

using Spec = v1::FeaturesSpec;

// `columns` is empty for imported features and principal components.
v1::FeatureRecipe GetColumnRecipe(const v1::Result& features) {
  v1::FeatureRecipe recipe = GetFeatureRecipe(features).value_or(v1::FeatureRecipe());
  if (recipe.settings().pca() > 0) recipe.clear_columns();
  return recipe;
}

}  // namespace

absl::StatusOr<SignalChoice> SelectSignal(ResultSource& source, const v1::Result& features) {
  constexpr int kMaxRunCount = 64;
  const v1::FeatureRecipe recipe = GetColumnRecipe(features);
  std::vector<int> means;
  for (int i = 0; i < recipe.columns_size(); ++i) {
    if (recipe.columns(i).has_region()) return SignalChoice{i, CountChannels(features)};
    if (IsChannelMean(recipe.columns(i))) means.push_back(i);
  }
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(features));
  SignalSelector selector(info.labels_size());
  const int run_count = features.runs().rows_size();
  for (int index = 0; index < run_count; index += 1 + (run_count - 1) / kMaxRunCount) {
    if (!features.runs().rows(index).failure().empty()) continue;
    ONSET_ASSIGN_OR_RETURN(const FeatureRun run, LoadFeatureRun(source, features, index));
    selector.AddRun(run.values);
  }
  return SignalChoice{selector.SelectFeature(means),
                      std::max(CountChannels(features), selector.CountIndependentFeatures())};
}

std::vector<validation::PatternFeature> ListPatternFeatures(const v1::Result& features) {
  const v1::FeatureRecipe recipe = GetColumnRecipe(features);
  std::vector<validation::PatternFeature> patterns;
  for (int i = 0; i < recipe.columns_size(); ++i) {
    const v1::FeatureColumn& column = recipe.columns(i);
    if (IsChannelMean(column) || column.has_region()) continue;
    validation::PatternFeature& pattern = patterns.emplace_back();
    pattern.index = i;
    pattern.is_logarithmic = recipe.settings().log();
    const auto mean = std::ranges::find_if(recipe.columns(), [&](const v1::FeatureColumn& other) {
      return IsChannelMean(other) && other.channel() == column.channel();
    });
    if (mean != recipe.columns().end()) pattern.mean_index = mean - recipe.columns().begin();
  }
  return patterns;
}

int CountChannels(const v1::Result& features) {
  if (const auto recipe = GetFeatureRecipe(features); recipe.ok())
    return recipe->settings().channels_size();
  return GetFeaturesInfo(features).value_or(v1::FeaturesInfo()).labels_size();
}

}  // namespace onset
