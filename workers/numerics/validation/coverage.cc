#include "workers/numerics/validation/coverage.h"

#include <algorithm>
#include <limits>

#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double ComputeDistance(const Vector& a, const Vector& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(sum);
}

// A direction in which the runs do not vary gets a tiny scale, so any step along it is far.
Matrix ComputeWhitening(const std::vector<ObservedRun>& runs) {
  const int count = static_cast<int>(runs[0].parameters.size());
  const double fraction = 1.0 / std::ssize(runs);
  Vector mean(count);
  for (const ObservedRun& run : runs) AddScaled(fraction, run.parameters, mean);
  Matrix moments(count, count);
  for (const ObservedRun& run : runs) {
    Vector centred = run.parameters;
    AddScaled(-1, mean, centred);
    for (int i = 0; i < count; ++i) AddScaled(fraction * centred[i], centred, moments.GetRow(i));
  }
  Vector scale(count);
  for (int i = 0; i < count; ++i) {
    scale[i] = std::max({std::sqrt(moments(i, i)), 1e-4 * std::abs(mean[i]), 1e-100});
  }
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < count; ++j) moments(i, j) /= scale[i] * scale[j];
  }
  SymmetricEigensystem axes = ComputeSymmetricEigensystem(moments);
  for (int i = 0; i < count; ++i) {
    const double deviation = std::sqrt(std::max(axes.values[i], 1e-4));
    for (int j = 0; j < count; ++j) axes.vectors(i, j) /= deviation * scale[j];
  }
  return axes.vectors;
}

// The distance within which nine runs in ten have a neighbour that is not a repeat.
double ComputeTypicalSpacing(const std::vector<Vector>& points) {
  constexpr size_t kMaxProbeCount = 300;
  Vector spacings;
  for (size_t i = 0; i < points.size(); i += points.size() / kMaxProbeCount + 1) {
    double nearest = kInfinity;
    for (const Vector& other : points) {
      const double distance = ComputeDistance(points[i], other);
      if (distance > 1e-6) nearest = std::min(nearest, distance);
    }
    spacings.push_back(std::isfinite(nearest) ? nearest : 0);
  }
  std::ranges::sort(spacings);
  return spacings[spacings.size() * 9 / 10];
}

// Over at least a decade, with no step twice as long as the usual one. A zero control is allowed.
bool IsLogSpaced(const std::vector<Neighbour>& runs) {
  Vector steps;
  for (size_t i = 1; i < runs.size(); ++i) {
    if (runs[i - 1].position <= 0 || runs[i].position == runs[i - 1].position) continue;
    steps.push_back(std::log10(runs[i].position / runs[i - 1].position));
  }
  return runs[0].position >= 0 && steps.size() >= 3 &&
         std::reduce(steps.begin(), steps.end()) >= 1 &&
         std::ranges::max(steps) < 2 * statistics::ComputeMedian(steps);
}

}  // namespace

Interval LineCoverage::FindBracket(double position) const {
  const auto above = std::ranges::upper_bound(near_runs, position, {}, &Neighbour::position);
  return {above == near_runs.begin() ? -kInfinity : std::prev(above)->position,
          above == near_runs.end() ? kInfinity : above->position};
}

std::optional<Interval> LineCoverage::FindGap(double position) const {
  for (const Interval& gap : gaps) {
    if (gap.low < position && position < gap.high) return gap;
  }
  return std::nullopt;
}

double LineCoverage::ComputeDistanceToRuns(double position) const {
  double nearest = kInfinity;
  for (const Neighbour& run : runs) {
    nearest = std::min(nearest, std::hypot(run.position - position, run.offset / unit));
  }
  return nearest;
}

bool LineCoverage::HasWideGapAt(double position, double max_width) const {
  const std::optional<Interval> gap = FindGap(position);
  return gap && gap->width() > max_width * extent.width();
}

std::vector<size_t> LineCoverage::ListNearest(double position, int side, int count) const {
  const auto above = side > 0
                         ? std::ranges::upper_bound(near_runs, position, {}, &Neighbour::position)
                         : std::ranges::lower_bound(near_runs, position, {}, &Neighbour::position);
  std::vector<size_t> nearest;
  for (int64_t i = above - near_runs.begin() - (side > 0 ? 0 : 1);
       i >= 0 && i < std::ssize(near_runs) && std::ssize(nearest) < count; i += side) {
    nearest.push_back(i);
  }
  return nearest;
}

double LineCoverage::ComputeMidpoint(Interval interval) const {
  return is_log_spaced && interval.low > 0 ? std::sqrt(interval.low * interval.high)
                                           : std::midpoint(interval.low, interval.high);
}

Coverage::Coverage(const std::vector<ObservedRun>& runs)
    : runs_(runs), whitening_(ComputeWhitening(runs)) {
  for (const ObservedRun& run : runs)
    whitened_.push_back(MultiplyMatrix(whitening_, run.parameters));
  radius_ = 1.5 * ComputeTypicalSpacing(whitened_);
}

bool Coverage::IsSampled(const Vector& parameters) const {
  const Vector point = MultiplyMatrix(whitening_, parameters);
  return std::ranges::any_of(
      whitened_, [&](const Vector& run) { return ComputeDistance(run, point) <= radius_; });
}

LineCoverage Coverage::ProjectOntoLine(int parameter, Vector parameters) const {
  const double anchor = parameters[parameter] = runs_[0].parameters[parameter];
  const Vector origin = MultiplyMatrix(whitening_, parameters);
  Vector direction(whitening_.row_count);
  for (int i = 0; i < whitening_.row_count; ++i) direction[i] = whitening_(i, parameter);

  LineCoverage line{.unit = ComputeNorm(direction)};
  for (size_t i = 0; i < runs_.size(); ++i) {
    Vector difference = whitened_[i];
    AddScaled(-1, origin, difference);
    const double along = ComputeDot(difference, direction) / (line.unit * line.unit);
    AddScaled(-along, direction, difference);
    // A run on the line keeps its exact value, so that rounding cannot part it from its replicates.
    const bool is_on_line = ComputeNorm(difference) < 1e-9;
    line.runs.push_back({&runs_[i], is_on_line ? runs_[i].parameters[parameter] : anchor + along,
                         is_on_line ? 0 : ComputeNorm(difference)});
  }
  std::ranges::sort(line.runs, {}, [](const Neighbour& neighbour) {
    return std::pair(neighbour.position, neighbour.run);
  });
  line.offset = std::ranges::min(line.runs, {}, &Neighbour::offset).offset;
  line.is_unsampled = line.offset > radius_;
  for (const Neighbour& run : line.runs) {
    if (run.offset <= std::hypot(line.offset, radius_)) line.near_runs.push_back(run);
  }
  line.extent = {line.near_runs.front().position, line.near_runs.back().position};
  line.is_log_spaced = IsLogSpaced(line.near_runs);

  const double max_spacing =
      std::clamp(2 * radius_ / line.unit, 0.04 * line.extent.width(), 0.25 * line.extent.width());
  line.gaps.push_back({-kInfinity, line.extent.low});
  for (size_t i = 1; i < line.near_runs.size(); ++i) {
    const Interval between{line.near_runs[i - 1].position, line.near_runs[i].position};
    if (between.width() <= max_spacing || line.is_log_spaced) continue;
    // Among random runs an interval may be empty by chance, while other runs lie just off the line.
    const double clearance = line.ComputeDistanceToRuns(std::midpoint(between.low, between.high));
    if (clearance > 1.3 * radius_ / line.unit || between.width() > 0.2 * line.extent.width()) {
      line.gaps.push_back(between);
    }
  }
  line.gaps.push_back({line.extent.high, kInfinity});
  return line;
}

}  // namespace onset::validation
