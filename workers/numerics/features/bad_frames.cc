#include "workers/numerics/features/bad_frames.h"

#include <algorithm>
#include <cmath>

#include "workers/numerics/statistics/descriptive.h"

namespace onset {
namespace {

// A bad frame departs by this many times the usual departure.
constexpr double kOutlierFactor = 8;
constexpr int kMinFrameCount = 12;
// The neighbours on each side that set the usual departure.
constexpr int kNeighbourCount = 6;

// A cubic through two frames on each side; at the end of the series, the previous frame.
double InterpolateFrame(std::span<const double> series, int frame) {
  if (frame + 1 == std::ssize(series)) return series[frame - 1];
  const double inner = series[frame - 1] + series[frame + 1];
  if (frame < 2 || frame + 2 >= std::ssize(series)) return inner / 2;
  return (4 * inner - series[frame - 2] - series[frame + 2]) / 6;
}

double ComputeResidual(std::span<const double> series, int frame) {
  return std::abs(series[frame] - InterpolateFrame(series, frame));
}

// Catches several bad frames in a row. The first frames may be a fast transient, and are kept.
void RepairExtremeFrames(std::span<double> series, std::vector<int>& bad_frames) {
  const Vector values(series.begin(), series.end());
  const double low = statistics::ComputeQuantile(values, 0.02);
  const double high = statistics::ComputeQuantile(values, 0.98);
  const double margin = kOutlierFactor * (high - low);
  const auto is_extreme = [&](double value) {
    return value < low - margin || value > high + margin;
  };
  if (!(margin > 0)) return;
  for (auto frame = std::ranges::find_if_not(series, is_extreme); frame != series.end(); ++frame) {
    if (!is_extreme(*frame)) continue;
    *frame = *(frame - 1);
    bad_frames.push_back(static_cast<int>(frame - series.begin()));
  }
}

}  // namespace

std::vector<int> RepairBadFrames(std::span<double> series) {
  std::vector<int> bad_frames;
  const int frame_count = static_cast<int>(series.size());
  if (frame_count < kMinFrameCount) return bad_frames;
  RepairExtremeFrames(series, bad_frames);
  const double noise = statistics::EstimateWhiteNoise(series);
  for (int frame = 1; frame < frame_count; ++frame) {
    const double residual = ComputeResidual(series, frame);
    if (residual <= kOutlierFactor * noise) continue;
    // If this frame alone is at fault, replacing it makes its neighbours smooth too.
    const double original = std::exchange(series[frame], InterpolateFrame(series, frame));
    const int first = std::max(1, frame - kNeighbourCount);
    const int last = std::min(frame_count - 1, frame + kNeighbourCount);
    double sum = 0;
    for (int i = first; i <= last; ++i) sum += std::pow(ComputeResidual(series, i), 2);
    if (residual > kOutlierFactor * std::sqrt(sum / (last - first))) {
      bad_frames.push_back(frame);
    } else {
      series[frame] = original;
    }
  }
  return bad_frames;
}

Vector ExtractColumn(const Array<float>& values, int feature) {
  Vector column(values.row_count());
  const int64_t stride = values.row_size();
  for (int64_t i = 0; i < std::ssize(column); ++i) column[i] = values.values[i * stride + feature];
  return column;
}

}  // namespace onset
