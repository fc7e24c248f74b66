#include "workers/numerics/learning/resampling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace onset::learning {

std::vector<Split> MakeValidationFolds(const RunList& runs, const std::vector<Vector>& parameters,
                                       Random random) {
  constexpr int kMinSettings = 8;
  constexpr int kTargetScoredCount = 24;
  if (runs.size() == 1) return {{runs, runs}};

  std::map<Vector, RunList> by_setting;
  for (size_t i = 0; i < runs.size(); ++i) by_setting[parameters[i]].push_back(runs[i]);
  std::vector<RunList> groups;
  if (by_setting.size() >= kMinSettings) {
    for (auto& [setting, repeats] : by_setting) groups.push_back(std::move(repeats));
  } else {
    for (const int run : runs) groups.push_back({run});
  }
  random.ShuffleItems(groups);

  const size_t per_fold = std::clamp<size_t>((groups.size() + 3) / 7, 1, kMaxScoredRuns);
  std::vector<Split> folds;
  size_t scored_settings = 0;
  for (; folds.size() < std::min<size_t>(3, groups.size()) && scored_settings < kTargetScoredCount;
       scored_settings += per_fold) {
    Split split;
    for (size_t group = 0; group < groups.size(); ++group) {
      RunList& list = group / per_fold == folds.size() ? split.scored : split.training;
      list.insert(list.end(), groups[group].begin(), groups[group].end());
    }
    folds.push_back(std::move(split));
  }
  return folds;
}

void AssignBootstrapWeights(Trajectories& runs, Random random) {
  for (Trajectory& run : runs) run.weight = 1e-3 - std::log(1 - random.DrawUniform());
}

}  // namespace onset::learning
