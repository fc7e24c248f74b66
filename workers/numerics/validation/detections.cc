#include "workers/numerics/validation/detections.h"

#include <algorithm>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

// At most 1 for points that may be the same.
double ComputeDissimilarity(const Ensemble& ensemble, const std::vector<Axis>& axes,
                            const Solution& a, const Solution& b) {
  if (a.kind != b.kind) return std::numeric_limits<double>::infinity();
  double square = std::pow(ensemble.ComputeDistance(a.state, b.state) / 1.5, 2);
  for (const Axis& axis : axes) {
    const double difference = a.parameters[axis.parameter] - b.parameters[axis.parameter];
    square += std::pow(difference / (0.15 * axis.width()), 2);
  }
  return std::sqrt(square);
}

struct Group {
  std::vector<size_t> detections;
  double dissimilarity = 0;
};

// `centre`, and each other member's detection that is most like it.
Group MakeGroup(const Ensemble& ensemble, const std::vector<Axis>& axes,
                const std::vector<MemberDetection>& detections, size_t centre) {
  Group group{{centre}};
  for (int member = 0; member < std::ssize(ensemble.members); ++member) {
    std::optional<size_t> best;
    double min_difference = 1;
    for (size_t i = 0; i < detections.size() && member != detections[centre].member; ++i) {
      if (detections[i].member != member || detections[i].side != detections[centre].side) continue;
      const double difference =
          ComputeDissimilarity(ensemble, axes, detections[centre].solution, detections[i].solution);
      if (difference <= min_difference) std::tie(min_difference, best) = std::pair(difference, i);
    }
    if (!best) continue;
    group.detections.push_back(*best);
    group.dissimilarity += min_difference;
  }
  return group;
}

DetectionCluster MakeCluster(std::vector<MemberDetection> detections, int parameter) {
  Solution median = detections[0].solution;
  for (Vector Solution::* entries : {&Solution::state, &Solution::parameters}) {
    for (size_t i = 0; i < (median.*entries).size(); ++i) {
      (median.*entries)[i] = statistics::ComputeMedian(
          detections, [&](const MemberDetection& v) { return (v.solution.*entries)[i]; });
    }
  }
  for (double Solution::* entry : {&Solution::frequency, &Solution::lyapunov}) {
    const auto value = [&](const MemberDetection& detection) { return detection.solution.*entry; };
    const auto known = [&](const MemberDetection& detection) {
      return std::isfinite(value(detection));
    };
    if (std::ranges::all_of(detections, known))
      median.*entry = statistics::ComputeMedian(detections, value);
  }
  const double centre = median.parameters[parameter];
  const double half = ComputePredictionHalfWidth(statistics::CollectValues(
      detections,
      [&](const MemberDetection& one) { return one.solution.parameters[parameter] - centre; }));
  return {std::move(median), {centre - half, centre + half}, std::move(detections)};
}

// Features do not contain a pattern's phase, so a model represents a Turing point or a branch point
// as a fold or a transition.
bool AreKindsCompatible(Kind learned, Kind exact) {
  const bool is_steady =
      exact == Kind::kFold || exact == Kind::kTuring || exact == Kind::kBranchPoint;
  return learned == exact ||
         (is_steady && (learned == Kind::kFold || learned == Kind::kTransition));
}

}  // namespace

std::vector<MemberDetection> ListDetections(const Diagram& diagram, int member, int parameter) {
  std::vector<MemberDetection> detections;
  for (const SolutionIndex index : diagram.points) {
    const continuation::Branch& branch = diagram.branches[index.branch];
    const Solution& point = diagram.at(index);
    const int last = static_cast<int>(branch.solutions.size()) - 1;
    const Solution& before = branch.solutions[std::max(index.index - 1, 0)];
    const Solution& after = branch.solutions[std::min(index.index + 1, last)];
    const Solution& less_stable = before.unstable_count > after.unstable_count ? before : after;
    const bool has_side = point.kind == Kind::kFold || point.kind == Kind::kHopf;
    const int side = less_stable.parameters[parameter] > point.parameters[parameter] ? 1 : -1;
    detections.push_back({member, point, has_side ? side : 0, index});
    detections.back().solution.unstable_count =
        std::min(before.unstable_count, after.unstable_count);
  }
  return detections;
}

// Close to Student's from four members on, and milder below that. One member in a poor local
// optimum says little about the others, so the largest deviation counts as at most twice the next.
double ComputePredictionHalfWidth(Vector deviations) {
  for (double& deviation : deviations) deviation = std::abs(deviation);
  std::ranges::sort(deviations, std::greater());
  if (deviations.size() > 3) deviations[0] = std::min(deviations[0], 2 * deviations[1]);
  const double degrees_of_freedom = std::max<double>(1, std::ssize(deviations) - 1);
  return (2 + 4 / degrees_of_freedom) * ComputeNorm(deviations) / std::sqrt(degrees_of_freedom);
}

bool ArePointsSimilar(const Ensemble& ensemble, const std::vector<Axis>& axes, const Solution& a,
                      const Solution& b) {
  return ComputeDissimilarity(ensemble, axes, a, b) <= 1;
}

std::vector<DetectionCluster> ClusterDetections(const Ensemble& ensemble,
                                                const std::vector<Axis>& axes,
                                                std::vector<MemberDetection> detections) {
  std::vector<DetectionCluster> clusters;
  while (!detections.empty()) {
    Group best;
    for (size_t centre = 0; centre < detections.size(); ++centre) {
      Group group = MakeGroup(ensemble, axes, detections, centre);
      if (std::pair(group.detections.size(), -group.dissimilarity) >
          std::pair(best.detections.size(), -best.dissimilarity)) {
        best = std::move(group);
      }
    }
    if (2 * best.detections.size() < ensemble.members.size()) break;
    std::vector<MemberDetection> matched;
    for (const size_t i : best.detections) {
      matched.push_back(detections[i]);
      detections[i].member = -1;
    }
    std::erase_if(detections,
                  [](const MemberDetection& detection) { return detection.member < 0; });
    clusters.push_back(MakeCluster(std::move(matched), axes[0].parameter));
  }
  std::ranges::sort(clusters, {}, [&](const DetectionCluster& cluster) {
    return cluster.solution.parameters[axes[0].parameter];
  });
  return clusters;
}

const Solution* FindExactMatch(const Solution& learned, const std::vector<Axis>& axes,
                               const std::vector<const Solution*>& exact,
                               const std::vector<Axis>& exact_axes) {
  const auto compute_distance = [&](const Solution* point) {
    double sum = AreKindsCompatible(*learned.kind, *point->kind) ? 0 : 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      const double offset =
          learned.parameters[axes[i].parameter] - point->parameters[exact_axes[i].parameter];
      sum += std::abs(offset) / axes[i].width();
    }
    return sum;
  };
  const auto nearest = std::ranges::min_element(exact, {}, compute_distance);
  return nearest != exact.end() && compute_distance(*nearest) < 0.2 ? *nearest : nullptr;
}

}  // namespace onset::validation
