#include "workers/numerics/features/scattering.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/align/aligned_allocator.hpp>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "hwy/aligned_allocator.h"
#include "workers/numerics/execution/parallel.h"
#include "workers/numerics/features/cpu/wavelet_kernels.h"
#include "workers/numerics/features/filter_bank.h"
#include "workers/numerics/features/pixels.h"

namespace onset {
namespace {

constexpr int kMaxScales = 10;
constexpr int kMaxOrientations = 32;
// Filters and work space take about this much for each padded pixel, and for each orientation.
constexpr int64_t kBytesPerPixel = 40;
constexpr int64_t kBytesPerOrientation = 10;
constexpr int64_t kMaxBytes = 800'000'000;
// An image whose range is below this fraction of its mean, 32 to 64 ulp, holds only the rounding
// error of a simulation that has converged to a uniform state.
constexpr float kFlatContrast = 0x1p-18F;

using AlignedFloats = std::vector<float, boost::alignment::aligned_allocator<float, HWY_ALIGNMENT>>;

// The filter that takes a spectrum of `level`, laid out for `from`, to the grid `to`.
FoldedFilter FoldFilter(const FilterBank& bank, const std::vector<float>& spectrum, int level,
                        const CascadeGrid& from, const CascadeGrid& to, int lane_count) {
  FoldedFilter filter{.imaginary_offset = from.imaginary_offset};
  std::vector<float> gains(lane_count);
  for (int first = 0; first < to.height; first += lane_count) {
    const int used = std::min(lane_count, to.height - first);
    std::ranges::fill(gains, 0);
    for (int folded = 0; folded < to.width; ++folded) {
      int32_t& count = filter.term_counts.emplace_back(0);
      for (int column = folded; column < from.width; column += to.width) {
        for (int row = first; row < from.height; row += to.height) {
          for (int i = 0; i < used; ++i) gains[i] = bank.GetGain(spectrum, level, row + i, column);
          if (std::ranges::count(gains, 0.0F) == lane_count) continue;
          filter.offsets.push_back(static_cast<int32_t>(column * from.spectrum_pitch + row));
          filter.gains.insert(filter.gains.end(), gains.begin(), gains.end());
          ++count;
        }
      }
    }
  }
  filter.gains.shrink_to_fit();
  return filter;
}

// An image on `from`, blurred by (1, 2, 1) / 4 and subsampled along the axes that `to` halves.
AlignedFloats DownsampleImage(const float* image, const CascadeGrid& from, const CascadeGrid& to) {
  const auto blurred = [](int position, int size, int shrunk, auto value_at) {
    if (size == shrunk) return value_at(position);
    const int centre = 2 * position;
    return (value_at((centre + size - 1) % size) + 2 * value_at(centre) + value_at(centre + 1)) / 4;
  };
  AlignedFloats out(to.height * to.image_pitch);
  for (int y = 0; y < to.height; ++y) {
    for (int x = 0; x < to.width; ++x) {
      out[y * to.image_pitch + x] = blurred(y, from.height, to.height, [&](int row) {
        return blurred(x, from.width, to.width,
                       [&](int column) { return image[row * from.image_pitch + column]; });
      });
    }
  }
  return out;
}

// Divides a mask by its mean square under the grid's pooling weights.
void NormalizeMask(float* mask, const CascadeGrid& grid) {
  double weights = 0;
  double squares = 0;
  for (int y = 0; y < grid.height; ++y) {
    for (int x = 0; x < grid.width; ++x) {
      const double weight = grid.row_weights[y] * grid.column_weights[x];
      weights += weight;
      squares += weight * mask[y * grid.image_pitch + x] * mask[y * grid.image_pitch + x];
    }
  }
  const auto factor = static_cast<float>(weights / squares);
  for (float& value : std::span(mask, grid.height * grid.image_pitch)) value *= factor;
}

bool IsValidPath(const ScatteringPath& path, const ScatteringOptions& options) {
  int last_scale = -1;
  for (const auto [scale, orientation] : path) {
    if (scale <= last_scale || scale >= options.scale_count) return false;
    if (orientation < 0 || orientation >= options.orientation_count) return false;
    last_scale = scale;
  }
  return path.size() <= 2;
}

}  // namespace

// Each set of paths is a tree, whose root is the image.
class Scattering::Cascade {
 public:
  Cascade(const ScatteringOptions& options,
          const std::vector<std::vector<ScatteringPath>>& path_sets)
      : width_(options.width), kernels_(GetWaveletKernels()) {
    FilterBank bank(options);
    rows_ = bank.rows().pixels();
    columns_ = bank.columns().pixels();
    for (int level = 0; level < options.scale_count; ++level) {
      grids_.emplace_back(bank.rows().ComputePoolingWeights(level),
                          bank.columns().ComputePoolingWeights(level));
    }
    for (const std::vector<ScatteringPath>& paths : path_sets) {
      Node& root = roots_.emplace_back();
      for (size_t i = 0; i < paths.size(); ++i) AddPath(root, paths[i], i);
    }
    MakeFilters(std::move(bank));
    const CascadeGrid& full = grids_[0];
    image_ = AlignedFloats(full.height * full.image_pitch);
    for (AlignedFloats& spectrum : spectra_)
      spectrum = AlignedFloats(full.width * full.spectrum_pitch);
    work_ = AlignedFloats(GetWorkSize(full.height, full.width));
    if (options.boundary == Boundary::kReflect) {
      pixel_weights_[0] = UnpadWeights(full.row_weights, rows_, options.height);
      pixel_weights_[1] = UnpadWeights(full.column_weights, columns_, options.width);
    }
  }

  void SetMask(std::span<const float> mask) {
    masks_.clear();
    if (mask.empty()) return;
    masks_.push_back(AlignedFloats(grids_[0].height * grids_[0].image_pitch));
    PadImage(mask, 0, 1, masks_[0].data());
    for (size_t level = 1; level < grids_.size(); ++level) {
      masks_.push_back(DownsampleImage(masks_.back().data(), grids_[level - 1], grids_[level]));
    }
    for (size_t level = 0; level < grids_.size(); ++level)
      NormalizeMask(masks_[level].data(), grids_[level]);
  }

  void TransformImage(std::span<const float> image, std::span<float> coefficients, int path_set) {
    const Node& root = roots_[path_set];
    const PixelRange range = ComputePixelRange(image);
    std::ranges::fill(coefficients, 0);
    for (const size_t i : root.outputs) coefficients[i] = ComputeOrderZero(image, range);
    // Wavelets ignore the mean and commute with scaling. Unit contrast keeps squares in range.
    const float contrast = range.high - range.low;
    const bool flat = contrast <= kFlatContrast * std::abs(range.mean) || !std::isnormal(contrast);
    if (flat || root.children.empty()) return;
    PadImage(image, static_cast<float>(range.mean), 1 / contrast, image_.data());
    VisitChildren(root, 0, 0, contrast, coefficients);
  }

 private:
  struct Node {
    // The coefficients that equal this node's pooled modulus.
    std::vector<size_t> outputs;
    const FoldedFilter* filter = nullptr;
    std::map<Wavelet, Node> children;
  };

  void AddPath(Node& root, const ScatteringPath& path, size_t output) {
    Node* node = &root;
    int level = 0;
    for (const Wavelet& wavelet : path) {
      node = &node->children[wavelet];
      node->filter = &(*filters_)[wavelet][level];
      level = wavelet.scale;
    }
    node->outputs.push_back(output);
  }

  void MakeFilters(FilterBank bank) {
    const int64_t thread_count = GetMaxThreads(int64_t{grids_[0].height} * grids_[0].width);
    std::vector<FilterBank> banks(thread_count - 1, bank);
    banks.push_back(std::move(bank));
    ParallelFor(thread_count, [&](int64_t thread) {
      for (int64_t index = 0; auto& [wavelet, by_level] : *filters_) {
        if (index++ % thread_count != thread) continue;
        const std::vector<float> spectrum = banks[thread].ComputeSpectrum(wavelet);
        for (auto& [level, filter] : by_level) {
          filter = FoldFilter(banks[thread], spectrum, level, grids_[level], grids_[wavelet.scale],
                              kernels_.lane_count);
        }
      }
    });
  }

  // Gives each pixel the weights of all its copies.
  static std::vector<double> UnpadWeights(const std::vector<float>& weights,
                                          const std::vector<int>& pixels, int size) {
    std::vector<double> gathered(size);
    for (size_t i = 0; i < pixels.size(); ++i) gathered[pixels[i]] += weights[i];
    return gathered;
  }

  float ComputeOrderZero(std::span<const float> image, const PixelRange& range) const {
    const auto& [row_weights, column_weights] = pixel_weights_;
    if (row_weights.empty()) return static_cast<float>(range.mean);
    double sum = 0;
    for (size_t y = 0; y < row_weights.size(); ++y) {
      sum += row_weights[y] * std::transform_reduce(column_weights.begin(), column_weights.end(),
                                                    &image[y * width_], 0.0);
    }
    return static_cast<float>(sum);
  }

  void PadImage(std::span<const float> image, float mean, float gain, float* out) const {
    for (const int y : rows_) {
      const float* row = &image[static_cast<size_t>(y) * width_];
      std::ranges::transform(columns_, out, [=](int x) { return (row[x] - mean) * gain; });
      out += grids_[0].image_pitch;
    }
  }

  // `image_` holds the modulus of `node`, which has `order` wavelets, on the grid of `level`.
  void VisitChildren(const Node& node, int order, int level, float contrast,
                     std::span<float> coefficients) {
    float* spectrum = spectra_[order].data();
    kernels_.compute_spectrum(grids_[level], image_.data(), spectrum, work_.data());
    for (const auto& [wavelet, child] : node.children) {
      float* modulus = child.children.empty() ? nullptr : image_.data();
      const float* mask = masks_.empty() ? nullptr : masks_[wavelet.scale].data();
      const float pooled = kernels_.compute_response(grids_[wavelet.scale], *child.filter, spectrum,
                                                     mask, modulus, work_.data());
      for (const size_t i : child.outputs) coefficients[i] = contrast * pooled;
      if (modulus != nullptr)
        VisitChildren(child, order + 1, wavelet.scale, contrast, coefficients);
    }
  }

  int width_;
  WaveletKernels kernels_;
  // The pixel that each padded row and column copies.
  std::vector<int> rows_;
  std::vector<int> columns_;
  // The pooling weights of the image's own rows and columns; empty where they are uniform.
  std::array<std::vector<double>, 2> pixel_weights_;
  std::vector<CascadeGrid> grids_;
  // By wavelet, and by the level of the spectrum that it filters.
  using Filters = std::map<Wavelet, std::map<int, FoldedFilter>>;
  std::shared_ptr<Filters> filters_ = std::make_shared<Filters>();
  std::vector<Node> roots_;
  // An image for each level, or none.
  std::vector<AlignedFloats> masks_;
  AlignedFloats image_;
  std::array<AlignedFloats, 2> spectra_;
  AlignedFloats work_;
};

std::vector<ScatteringPath> ListPaths(const ScatteringOptions& options, int order) {
  std::vector<ScatteringPath> paths = {{}};
  for (size_t parent = 0; parent < paths.size() && std::ssize(paths[parent]) < order; ++parent) {
    const int first = paths[parent].empty() ? 0 : paths[parent].back().scale + 1;
    for (int scale = first; scale < options.scale_count; ++scale) {
      for (int orientation = 0; orientation < options.orientation_count; ++orientation) {
        ScatteringPath path = paths[parent];
        path.push_back({scale, orientation});
        paths.push_back(std::move(path));
      }
    }
  }
  return paths;
}

int ChooseScaleCount(int height, int width) {
  const auto side = static_cast<unsigned>(std::min(height, width));
  return std::clamp(static_cast<int>(std::bit_width(side)) - 3, 1, 6);
}

int64_t EstimateScatteringBytes(const ScatteringOptions& options) {
  return GetPaddedSize(options.height, options) * GetPaddedSize(options.width, options) *
         (kBytesPerPixel + kBytesPerOrientation * options.orientation_count);
}

int64_t GetMaxThreads(int64_t pixels) {
  return std::min<int64_t>(GetCoreCount(), 1 + 250'000'000 / (kBytesPerPixel * pixels));
}

absl::Status ValidateOptions(const ScatteringOptions& options) {
  if (options.scale_count < 1 || options.scale_count > kMaxScales) {
    return MakeInvalidArgumentError("scales: is {}; expected 1 to {}", options.scale_count,
                                    kMaxScales);
  }
  if (options.orientation_count < 1 || options.orientation_count > kMaxOrientations) {
    return MakeInvalidArgumentError("orientations: is {}; expected 1 to {}",
                                    options.orientation_count, kMaxOrientations);
  }
  if (std::min(options.height, options.width) < 1 ||
      std::max(options.height, options.width) < (1 << options.scale_count)) {
    return MakeInvalidArgumentError(
        "scales: {} needs a side of at least {} pixels, but the image is {}x{}",
        options.scale_count, 1 << options.scale_count, options.height, options.width);
  }
  if (EstimateScatteringBytes(options) > kMaxBytes) {
    return MakeInvalidArgumentError(
        "scattering a {}x{} image at {} orientations needs {} MB, above the limit of {}; use "
        "fewer orientations, or split it with a patches step",
        options.height, options.width, options.orientation_count,
        EstimateScatteringBytes(options) / 1'000'000, kMaxBytes / 1'000'000);
  }
  return absl::OkStatus();
}

absl::StatusOr<Scattering> Scattering::Create(const ScatteringOptions& options,
                                              std::span<const ScatteringPath> paths) {
  return CreateShared(options, {std::vector(paths.begin(), paths.end())});
}

absl::StatusOr<Scattering> Scattering::CreateShared(
    const ScatteringOptions& options, const std::vector<std::vector<ScatteringPath>>& path_sets) {
  ONSET_RETURN_IF_ERROR(ValidateOptions(options));
  for (const std::vector<ScatteringPath>& paths : path_sets) {
    for (const ScatteringPath& path : paths) {
      if (IsValidPath(path, options)) continue;
      std::string text;
      for (const auto [scale, orientation] : path)
        text += fmt::format("({}, {})", scale, orientation);
      return MakeInvalidArgumentError(
          "a scattering path is {}; expected at most two (scale, orientation) pairs, with "
          "increasing scales < {} and orientations < {}",
          text, options.scale_count, options.orientation_count);
    }
  }
  return Scattering(std::make_unique<Cascade>(options, path_sets));
}

Scattering::Scattering(std::unique_ptr<Cascade> cascade) : cascade_(std::move(cascade)) {}
Scattering::Scattering(const Scattering& other)
    : cascade_(std::make_unique<Cascade>(*other.cascade_)) {}
Scattering::Scattering(Scattering&&) noexcept = default;
Scattering& Scattering::operator=(Scattering&&) noexcept = default;
Scattering::~Scattering() = default;

void Scattering::SetMask(std::span<const float> mask) { cascade_->SetMask(mask); }

void Scattering::TransformImage(std::span<const float> image, std::span<float> coefficients,
                                int path_set) {
  cascade_->TransformImage(image, coefficients, path_set);
}

}  // namespace onset
