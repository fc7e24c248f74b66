#include "workers/numerics/continuation/mesh.h"

#include <algorithm>

namespace onset::continuation {
namespace {

constexpr int kMinIntervals = 10;

}  // namespace

NodeWeights ComputeValueWeights(double fraction) {
  const double x = kDegree * fraction;
  const double low = x * (x - 1);
  const double high = (x - 3) * (x - 4);
  return {(x - 1) * (x - 2) * high * (1.0 / 24), x * (x - 2) * high * (-1.0 / 6), low * high / 4,
          low * (x - 2) * (x - 4) * (-1.0 / 6), low * (x - 2) * (x - 3) * (1.0 / 24)};
}

// A five-point difference is exact for a quartic.
NodeWeights ComputeDerivativeWeights(double fraction) {
  constexpr double kStep = 1.0 / kDegree;
  NodeWeights weights{};
  for (const auto& [offset, factor] : {std::pair(-2, 1), {-1, -8}, {1, 8}, {2, -1}}) {
    AddScaled(factor / (12 * kStep), ComputeValueWeights(fraction + offset * kStep), weights);
  }
  return weights;
}

const std::array<GaussStage, kDegree>& GetGaussStages() {
  const auto stage = [](double fraction, double weight) {
    return GaussStage{weight, ComputeValueWeights(fraction), ComputeDerivativeWeights(fraction)};
  };
  static const std::array stages = {stage(0.0694318442029737124, 0.1739274225687269287),
                                    stage(0.3300094782075718676, 0.3260725774312730713),
                                    stage(0.6699905217924281324, 0.3260725774312730713),
                                    stage(0.9305681557970262876, 0.1739274225687269287)};
  return stages;
}

Mesh Mesh::CreateCoarsest(int variable_count) {
  Vector edges(kMinIntervals + 1);
  for (int j = 0; j <= kMinIntervals; ++j) edges[j] = 1.0 * j / kMinIntervals;
  return {edges, variable_count};
}

double Mesh::GetTime(int node) const {
  const int interval = node / kDegree;
  return edges_[interval] + GetWidth(interval) * (node % kDegree) / kDegree;
}

// Boole's rule.
double Mesh::GetWeight(int node) const {
  const int interval = node / kDegree;
  if (node % kDegree != 0) return GetWidth(interval) * (node % 2 == 1 ? 32 : 12) / 90;
  return (GetWidth(interval) + GetWidth((interval > 0 ? interval : interval_count()) - 1)) * 7 / 90;
}

double Mesh::InterpolateValue(std::span<const double> orbit, double time, int variable) const {
  time -= std::floor(time);
  const auto after = std::upper_bound(edges_.begin(), edges_.end() - 1, time);
  const int interval = static_cast<int>(after - edges_.begin()) - 1;
  return CombineNodes(orbit, interval,
                      ComputeValueWeights((time - edges_[interval]) / GetWidth(interval)),
                      variable);
}

Vector Mesh::ComputeMean(std::span<const double> orbit) const {
  Vector mean(variable_count_);
  for (int node = 0; node < node_count(); ++node) {
    AddScaled(GetWeight(node), orbit.subspan(GetOffset(node), variable_count_), mean);
  }
  return mean;
}

Vector Mesh::FindExtremes(std::span<const double> orbit, double sign) const {
  Vector extremes(variable_count_);
  for (int i = 0; i < variable_count_; ++i) {
    int best = 0;
    for (int node = 1; node < node_count(); ++node) {
      if (sign * orbit[GetOffset(node) + i] > sign * orbit[GetOffset(best) + i]) best = node;
    }
    // Two parabolas, each through points closer to the top than the last's.
    double time = GetTime(best);
    double spacing = GetWidth(best / kDegree) / kDegree;
    double top = sign * orbit[GetOffset(best) + i];
    for (int round = 0; round < 2; ++round, spacing /= 16) {
      const double before = sign * InterpolateValue(orbit, time - spacing, i);
      const double after = sign * InterpolateValue(orbit, time + spacing, i);
      const double curvature = 2 * top - before - after;
      if (!(curvature > 0)) break;
      time += spacing * std::clamp((after - before) / (2 * curvature), -1.0, 1.0);
      top = sign * InterpolateValue(orbit, time, i);
    }
    extremes[i] = sign * std::max(top, sign * orbit[GetOffset(best) + i]);
  }
  return extremes;
}

Vector Mesh::ComputeRoughness(std::span<const double> orbit, const Vector& scales) const {
  double size = 0;
  std::vector<bool> keeps_sign(variable_count_, true);
  for (int node = 1; node < node_count(); ++node) {
    for (int i = 0; i < variable_count_; ++i) {
      size = std::max(size, std::abs(orbit[GetOffset(node) + i] - orbit[i]) / scales[i]);
      if (orbit[GetOffset(node) + i] * orbit[i] <= 0) keeps_sign[i] = false;
    }
  }
  // The fourth derivative is constant on an interval, and its jumps stand for the fifth.
  Matrix fourth(interval_count(), variable_count_);
  for (int j = 0; j < interval_count(); ++j) {
    const double unit =
        size * std::pow(GetWidth(j) / kDegree, 2) * std::pow(GetWidth(j) / kDegree, 2);
    for (int i = 0; i < variable_count_; ++i) {
      fourth(j, i) = CombineNodes(orbit, j, {1, -4, 6, -4, 1}, i) / (scales[i] * unit);
    }
  }
  Vector roughness(interval_count());
  for (int j = 0; j < interval_count(); ++j) {
    const int next = (j + 1) % interval_count();
    double jump = 0;
    for (int i = 0; i < variable_count_; ++i) {
      // A concentration matters even where it is small, so it is resolved relative to its value.
      const double fraction = 4 * std::abs(orbit[GetOffset(kDegree * next) + i]) / scales[i];
      const double local = keeps_sign[i] ? std::clamp(fraction, 1e-14, 1.0) : 1;
      jump += std::pow((fourth(next, i) - fourth(j, i)) / local, 2);
    }
    const double root = std::pow(std::sqrt(jump) / std::midpoint(GetWidth(j), GetWidth(next)), 0.2);
    roughness[j] += root / 2;
    roughness[next] += root / 2;
  }
  return roughness;
}

Vector Mesh::ComputeDemand(std::span<const double> orbit, const Vector& scales,
                           double accuracy) const {
  const Vector roughness = ComputeRoughness(orbit, scales);
  double mean = 0;
  for (int j = 0; j < interval_count(); ++j) mean += roughness[j] * GetWidth(j);
  // A quartic through even nodes is off by at most 3e-5 h^5 |d^5x/dt^5|.
  const double span = std::pow(accuracy / 3e-5, 0.2);
  Vector demand(interval_count(), 1);
  // The uniform term keeps some intervals in long, smooth parts of the orbit.
  for (int j = 0; j < interval_count() && std::isnormal(mean); ++j) {
    demand[j] = (roughness[j] + 0.3 * mean) * GetWidth(j) / span;
  }
  return demand;
}

Mesh Mesh::MakeAdaptedMesh(const Vector& demand) const {
  Vector cumulative(demand.size() + 1);
  std::partial_sum(demand.begin(), demand.end(), cumulative.begin() + 1);
  const double total_demand = cumulative.back();
  const int count =
      static_cast<int>(std::clamp<double>(total_demand, kMinIntervals, kMaxIntervals));
  Vector edges = {0};
  for (int j = 0; std::ssize(edges) < count;) {
    const double level = cumulative.back() * std::ssize(edges) / count;
    while (cumulative[j + 1] < level) ++j;
    edges.push_back(edges_[j] +
                    GetWidth(j) * (level - cumulative[j]) / (cumulative[j + 1] - cumulative[j]));
  }
  edges.push_back(1);
  return {edges, variable_count_};
}

Mesh Mesh::MakeDoubledMesh() const {
  Vector edges = {0};
  for (const double period : {0, 1}) {
    for (int j = 1; j <= interval_count(); ++j) edges.push_back((period + edges_[j]) / 2);
  }
  return {edges, variable_count_};
}

Vector Mesh::TransferOrbit(std::span<const double> orbit, const Mesh& target) const {
  Vector moved;
  for (int node = 0, j = 0; node < target.node_count(); ++node) {
    const double time = target.GetTime(node);
    while (edges_[j + 1] < time) ++j;
    const NodeWeights weights = ComputeValueWeights((time - edges_[j]) / GetWidth(j));
    for (int i = 0; i < variable_count_; ++i) moved.push_back(CombineNodes(orbit, j, weights, i));
  }
  moved.insert(moved.end(), orbit.begin() + node_count() * variable_count_, orbit.end());
  return moved;
}

}  // namespace onset::continuation
