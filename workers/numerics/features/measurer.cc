#include "workers/numerics/features/measurer.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "workers/numerics/features/pixels.h"

namespace onset {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Forward differences, which see a checkerboard. One that meets a NaN is left out.
double ComputeMeanGradient(std::span<const float> image, const MeasurerOptions& options) {
  const auto [height, width, boundary, scales, orientations] = options.scattering;
  const auto next = [periodic = boundary == Boundary::kPeriodic](int i, int size) {
    if (i + 1 < size) return i + 1;
    return periodic ? 0 : std::max(i - 1, 0);
  };
  GradientSum gradients;
  for (int y = 0; y < height; ++y) {
    const std::span<const float> row = image.subspan(static_cast<size_t>(y) * width, width);
    const float* below = &image[static_cast<size_t>(next(y, height)) * width];
    AddGradients(row.first(width - 1), below, row.data() + 1, gradients);
    AddGradients(row.last(1), below + width - 1, &row[next(width - 1, width)], gradients);
  }
  return gradients.sum / gradients.count / options.spacing;
}

double ComputeRegionMean(std::span<const float> image, int region, const MeasurerOptions& options) {
  const auto get_range = [](int size, int index) {
    const int side = std::min(size, std::max(2, size / 16));
    const int first = (size - side) * (index + 1) / 4;
    return std::pair(first, first + side);
  };
  const int width = options.scattering.width;
  const auto [top, bottom] = get_range(options.scattering.height, region / 3);
  const auto [left, right] = get_range(width, region % 3);
  double sum = 0;
  for (int y = top; y < bottom; ++y) {
    const auto row = image.subspan(static_cast<size_t>(y) * width + left, right - left);
    sum = std::accumulate(row.begin(), row.end(), sum);
  }
  return sum / ((bottom - top) * (right - left));
}

}  // namespace

absl::StatusOr<Measurer> Measurer::Create(const MeasurerOptions& options,
                                          std::vector<Feature> features) {
  Measurer measurer;
  std::vector<std::vector<ScatteringPath>> paths;
  for (int i = 0; i < std::ssize(features); ++i) {
    const Feature& feature = features[i];
    measurer.channels_.resize(std::max<size_t>(paths.size(), feature.channel + 1));
    paths.resize(measurer.channels_.size());
    Channel& channel = measurer.channels_[feature.channel];
    channel.features.push_back(i);
    channel.path_count += feature.paths.size();
    channel.has_bands |= feature.measure == Feature::Measure::kBand;
    for (const ScatteringPath& path : feature.paths) paths[feature.channel].push_back(path);
  }
  const ScatteringOptions& image = options.scattering;
  for (const Channel& channel : measurer.channels_) {
    if (channel.path_count > 0 && !measurer.scattering_) {
      ONSET_ASSIGN_OR_RETURN(measurer.scattering_, Scattering::CreateShared(image, paths));
    }
    if (channel.has_bands && !measurer.bands_) {
      measurer.bands_.emplace(image.height, image.width, image.boundary, options.band_count);
    }
  }
  measurer.options_ = options;
  measurer.features_ = std::move(features);
  measurer.filled_.resize(static_cast<size_t>(image.height) * image.width);
  return measurer;
}

void Measurer::MeasureFrame(std::span<const float> frame, std::span<const float> mask,
                            std::span<float> values) {
  for (int index = 0; index < std::ssize(channels_); ++index) {
    if (channels_[index].features.empty()) continue;
    const std::span<const float> image = frame.subspan(index * filled_.size(), filled_.size());
    if (options_.zero_hidden) {
      FillHidden(image, mask, 0, filled_);
      MeasureChannel(index, filled_, {}, values);
    } else {
      MeasureChannel(index, image, mask, values);
    }
  }
}

// Most frames have the mask of the one before.
void Measurer::UpdateScatteringMask(std::span<const float> image, std::span<const float> mask,
                                    bool is_all_visible) {
  std::vector<float> visibility(is_all_visible ? 0 : image.size());
  for (size_t i = 0; i < visibility.size(); ++i) {
    visibility[i] = std::isfinite(image[i]) && (mask.empty() || mask[i] != 0) ? 1 : 0;
  }
  if (visibility == scattering_mask_) return;
  scattering_mask_ = std::move(visibility);
  scattering_->SetMask(scattering_mask_);
}

void Measurer::MeasureChannel(int index, std::span<const float> image, std::span<const float> mask,
                              std::span<float> values) {
  const Channel& channel = channels_[index];
  const VisiblePixels visible = MeasureVisible(image, mask);
  if (!std::isfinite(visible.mean)) {
    for (const int i : channel.features) values[i] = kNan;
    return;
  }
  const auto fill_hidden = [&](double value) -> std::span<const float> {
    if (visible.fraction == 1) return image;
    FillHidden(image, mask, static_cast<float>(value), filled_);
    return filled_;
  };
  coefficients_.resize(channel.path_count);
  if (channel.path_count > 0) {
    UpdateScatteringMask(image, mask, visible.fraction == 1);
    scattering_->TransformImage(fill_hidden(visible.mean), coefficients_, index);
  }
  std::vector<double> powers;
  if (channel.has_bands) powers = bands_->ComputePowers(fill_hidden(visible.mean));

  auto coefficient = coefficients_.begin();
  const auto measure = [&](const Feature& feature) {
    if (feature.measure == Feature::Measure::kMean) return visible.mean;
    if (feature.measure == Feature::Measure::kRegionMean) {
      return ComputeRegionMean(fill_hidden(visible.mean), feature.region, options_);
    }
    if (feature.measure == Feature::Measure::kBand) return powers[feature.band] / visible.fraction;
    if (feature.measure == Feature::Measure::kGradient) {
      return ComputeMeanGradient(fill_hidden(kNan), options_);
    }
    const auto first = std::exchange(coefficient, coefficient + std::ssize(feature.paths));
    return std::accumulate(first, coefficient, 0.0) / static_cast<double>(feature.paths.size());
  };
  for (const int i : channel.features) values[i] = static_cast<float>(measure(features_[i]));
}

}  // namespace onset
