#include "workers/numerics/classify/kmeans.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "workers/numerics/execution/parallel.h"

namespace onset {
namespace {

constexpr int kTrialCount = 10;
constexpr int kMaxIterations = 100;

struct Clustering {
  std::vector<Vector> centres;
  std::vector<int> labels;
  // The sum of squared distances to the centres.
  double inertia = std::numeric_limits<double>::infinity();
};

double ComputeSquaredDistance(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](double x, double y) { return (x - y) * (x - y); });
}

// Each centre is drawn with a chance proportional to its squared distance from the earlier ones.
std::vector<Vector> DrawCentres(const Matrix& samples, int count, Random& random) {
  std::vector<Vector> centres;
  Vector nearest(samples.row_count, std::numeric_limits<double>::infinity());
  Vector totals(samples.row_count);
  for (int64_t drawn = random.DrawIndex(samples.row_count);
       drawn < samples.row_count && std::ssize(centres) < count;) {
    centres.emplace_back(samples.GetRow(drawn).begin(), samples.GetRow(drawn).end());
    for (int i = 0; i < samples.row_count; ++i) {
      nearest[i] = std::min(nearest[i], ComputeSquaredDistance(samples.GetRow(i), centres.back()));
    }
    std::partial_sum(nearest.begin(), nearest.end(), totals.begin());
    // Past the end once every sample is a centre.
    drawn = std::ranges::upper_bound(totals, random.DrawUniform(0, totals.back())) - totals.begin();
  }
  return centres;
}

// Returns whether any sample changed its cluster.
bool AssignClusters(const Matrix& samples, Clustering& clustering) {
  bool changed = false;
  clustering.inertia = 0;
  Vector distances(clustering.centres.size());
  for (int i = 0; i < samples.row_count; ++i) {
    std::ranges::transform(clustering.centres, distances.begin(), [&](const Vector& centre) {
      return ComputeSquaredDistance(samples.GetRow(i), centre);
    });
    const auto best = static_cast<int>(std::ranges::min_element(distances) - distances.begin());
    clustering.inertia += distances[best];
    changed |= std::exchange(clustering.labels[i], best) != best;
  }
  return changed;
}

// A centre with no samples stays where it is.
void UpdateCentres(const Matrix& samples, Clustering& clustering) {
  std::vector<int> sizes(clustering.centres.size());
  for (const int label : clustering.labels) {
    if (sizes[label]++ == 0) std::ranges::fill(clustering.centres[label], 0);
  }
  for (int i = 0; i < samples.row_count; ++i) {
    const int label = clustering.labels[i];
    AddScaled(1.0 / sizes[label], samples.GetRow(i), clustering.centres[label]);
  }
}

}  // namespace

std::vector<int> RunKMeans(const Matrix& samples, int count, Random random) {
  std::vector<Clustering> trials(kTrialCount);
  for (Clustering& trial : trials) trial.centres = DrawCentres(samples, count, random);
  ParallelFor(kTrialCount, [&](int64_t index) {
    Clustering& trial = trials[index];
    trial.labels.assign(samples.row_count, -1);
    for (int iteration = 0; iteration < kMaxIterations && AssignClusters(samples, trial);
         ++iteration) {
      UpdateCentres(samples, trial);
    }
  });
  Clustering& best = *std::ranges::min_element(trials, {}, &Clustering::inertia);
  std::vector<std::pair<double, int>> sums;
  sums.reserve(best.centres.size());
  for (const Vector& centre : best.centres) {
    sums.emplace_back(std::reduce(centre.begin(), centre.end()), sums.size());
  }
  for (int& label : best.labels) {
    label =
        static_cast<int>(std::ranges::count_if(sums, [&](auto sum) { return sum < sums[label]; }));
  }
  return best.labels;
}

}  // namespace onset
