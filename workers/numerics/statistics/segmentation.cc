#include "workers/numerics/statistics/segmentation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace onset::statistics {
namespace {

constexpr int kTypeCount = 3;
constexpr int kMixed = static_cast<int>(SegmentType::kMixed);
constexpr double kProfileThreshold = 3;
// A mixed segment is the more complex hypothesis.
constexpr double kMixedPenalty = 2;

using Costs = std::array<double, kTypeCount>;

// The samples at one position, with their negative log likelihood under each type of segment.
struct Group {
  double position = 0;
  Costs costs = {};
};

std::vector<Group> GroupSamples(const std::vector<LabelledPosition>& samples, double error_rate) {
  std::vector<Group> groups;
  for (const auto& [position, label] : samples) {
    if (groups.empty() || groups.back().position != position) groups.push_back({position});
    Costs& costs = groups.back().costs;
    costs[label ? 1 : 0] -= std::log(1 - error_rate);
    costs[label ? 0 : 1] -= std::log(error_rate);
    costs[kMixed] += std::numbers::ln2;
  }
  return groups;
}

// Viterbi's algorithm. Returns the type of each group.
std::vector<int> DecodeTypes(const std::vector<Group>& groups, double change_penalty) {
  std::vector<std::array<int, kTypeCount>> predecessors;
  Costs totals = {0, 0, kMixedPenalty};
  for (const Group& group : groups) {
    const int best = static_cast<int>(std::ranges::min_element(totals) - totals.begin());
    const double best_total = totals[best];
    auto& predecessor = predecessors.emplace_back();
    for (int type = 0; type < kTypeCount; ++type) {
      const double changed = best_total + change_penalty + (type == kMixed ? kMixedPenalty : 0);
      predecessor[type] = changed < totals[type] ? best : type;
      totals[type] = std::min(changed, totals[type]) + group.costs[type];
    }
  }
  std::vector<int> types(groups.size());
  int type = static_cast<int>(std::ranges::min_element(totals) - totals.begin());
  for (size_t i = groups.size(); i-- > 0; type = predecessors[i][type]) types[i] = type;
  return types;
}

}  // namespace

std::vector<ChangePoint> FindChangePoints(const std::vector<LabelledPosition>& samples,
                                          double error_rate) {
  const std::vector<Group> groups = GroupSamples(samples, error_rate);
  const double penalty =
      std::max(0.5 - std::log(error_rate), 1 + std::log1p(static_cast<double>(samples.size())));
  const std::vector<int> types = DecodeTypes(groups, penalty);
  const int group_count = static_cast<int>(groups.size());
  // The farthest group that the segment of `other_type` may leave out, from `first` on.
  const auto find_limit = [&](int first, int direction, int other_type) {
    int limit = first;
    double cost = 0;
    for (int i = first;
         i + direction >= 0 && i + direction < group_count && types[i + direction] == types[first];
         i += direction) {
      cost += groups[i].costs[other_type] - groups[i].costs[types[i]];
      if (cost < kProfileThreshold) limit = i + direction;
    }
    return groups[limit].position;
  };
  std::vector<ChangePoint> changes;
  for (int i = 1; i < group_count; ++i) {
    if (types[i] == types[i - 1]) continue;
    changes.push_back({static_cast<SegmentType>(types[i - 1]), static_cast<SegmentType>(types[i]),
                       find_limit(i - 1, -1, types[i]), find_limit(i, 1, types[i - 1])});
  }
  return changes;
}

}  // namespace onset::statistics
