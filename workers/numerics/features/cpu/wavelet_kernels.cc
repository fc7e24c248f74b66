#include "workers/numerics/features/cpu/wavelet_kernels.h"

#include <span>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/features/cpu/wavelet_kernels.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"
#include "workers/numerics/features/cpu/strip_fft-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onset::HWY_NAMESPACE {
namespace strips {

void ComputeSpectrum(const CascadeGrid& grid, const float* image, float* spectrum, float* work) {
  const auto fill = [&](int column, float* strip) HWY_ATTR {
    const ptrdiff_t pitch = grid.image_pitch;
    for (int y = 0, height = grid.height; y < height; ++y) {
      StoreRow({hn::Load(kTag, image + y * pitch + column), hn::Zero(kTag)}, strip + y * kRowSize);
    }
  };
  const auto store = [&](int bin, const float* strip) HWY_ATTR {
    const ptrdiff_t pitch = grid.spectrum_pitch;
    const ptrdiff_t imaginary = grid.imaginary_offset;
    float* out = spectrum + bin;
    for (const int row : std::span(grid.horizontal.row_of_bin).first(grid.width)) {
      const Row values = LoadRow(strip + row * kRowSize);
      hn::Store(values.re, kTag, out);
      hn::Store(values.im, kTag, out + imaginary);
      out += pitch;
    }
  };
  TransformPlane(grid.vertical, grid.horizontal, work, fill, store);
}

float ComputeResponse(const CascadeGrid& grid, const FoldedFilter& filter, const float* spectrum,
                      const float* mask, float* modulus, float* work) {
  const int32_t* next_count = filter.term_counts.data();
  const int32_t* next_offset = filter.offsets.data();
  const float* next_gains = filter.gains.data();
  // Exchanging the real and imaginary parts turns the forward transform into the inverse, with
  // its parts exchanged too, which the modulus does not see.
  const auto fold = [&](int /*column*/, float* strip) HWY_ATTR {
    const float* real = spectrum;
    const float* imaginary = spectrum + filter.imaginary_offset;
    const int32_t* offset = next_offset;
    const float* gains = next_gains;
    for (const int32_t count : std::span(next_count, grid.width)) {
      Row sum = {hn::Zero(kTag), hn::Zero(kTag)};
      for (const int32_t* end = offset + count; offset < end; ++offset, gains += kLaneCount) {
        sum = AddScaled(sum, hn::LoadU(kTag, gains),
                        {hn::LoadU(kTag, imaginary + *offset), hn::LoadU(kTag, real + *offset)});
      }
      StoreRow(sum, strip);
      strip += kRowSize;
    }
    next_count += grid.width;
    next_offset = offset;
    next_gains = gains;
  };
  Floats pooled = hn::Zero(kTag);
  const auto pool = [&](int column, const float* strip) HWY_ATTR {
    const ptrdiff_t pitch = grid.image_pitch;
    const int* rows = grid.vertical.row_of_bin.data();
    const float* weights = grid.row_weights.data();
    const float* visibility = mask;
    float* out = modulus;
    Floats sum = hn::Zero(kTag);
    for (int y = 0, height = grid.height; y < height; ++y) {
      const Row z = LoadRow(strip + rows[y] * kRowSize);
      const Floats size = hn::Sqrt(hn::MulAdd(z.re, z.re, hn::Mul(z.im, z.im)));
      Floats weight = hn::Set(kTag, weights[y]);
      if (visibility != nullptr)
        weight = hn::Mul(weight, hn::Load(kTag, visibility + y * pitch + column));
      sum = hn::MulAdd(size, weight, sum);
      if (out != nullptr) hn::Store(size, kTag, out + y * pitch + column);
    }
    pooled = hn::MulAdd(sum, hn::LoadU(kTag, &grid.column_weights[column]), pooled);
  };
  TransformPlane(grid.horizontal, grid.vertical, work, fold, pool);
  return hn::GetLane(hn::SumOfLanes(kTag, pooled));
}

}  // namespace strips

WaveletKernels GetTargetKernels() {
  return {strips::kLaneCount, strips::ComputeSpectrum, strips::ComputeResponse};
}

}  // namespace onset::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset {

HWY_EXPORT(GetTargetKernels);

WaveletKernels GetWaveletKernels() { return HWY_DYNAMIC_DISPATCH(GetTargetKernels)(); }

CascadeGrid::CascadeGrid(std::vector<float> weights_of_rows, std::vector<float> weights_of_columns)
    : height(static_cast<int>(weights_of_rows.size())),
      width(static_cast<int>(weights_of_columns.size())),
      // The spare vector keeps rows from sharing cache sets, and lets a fold read past a row's end.
      image_pitch(RoundUp(width, kMaxLanes) + kMaxLanes),
      imaginary_offset(RoundUp(height, kMaxLanes)),
      spectrum_pitch(2 * imaginary_offset + kMaxLanes),
      vertical(height),
      horizontal(width),
      row_weights(std::move(weights_of_rows)),
      column_weights(std::move(weights_of_columns)) {
  column_weights.resize(image_pitch);
}

}  // namespace onset
#endif
