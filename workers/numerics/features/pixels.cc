#include "workers/numerics/features/pixels.h"

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/features/pixels.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls visit(tag, begin, end) on blocks of full vectors, then with one lane on the remainder. The
// blocks are short enough to be summed in single precision.
template <typename Use>
HWY_INLINE void ForEachBlock(size_t size, Use visit) {
  const hn::ScalableTag<float> tag;
  const size_t block = 32 * hn::Lanes(tag);
  const size_t vector_end = size - size % hn::Lanes(tag);
  for (size_t begin = 0; begin < vector_end; begin += block) {
    visit(tag, begin, std::min(begin + block, vector_end));
  }
  if (vector_end < size) visit(hn::CappedTag<float, 1>(), vector_end, size);
}

template <typename D>
HWY_INLINE hn::Mask<D> GetVisibleMask(D tag, hn::Vec<D> pixels, std::span<const float> mask,
                                      size_t offset) {
  const hn::Mask<D> finite = hn::IsFinite(pixels);
  return mask.empty() ? finite
                      : hn::And(finite, hn::Ne(hn::LoadU(tag, &mask[offset]), hn::Zero(tag)));
}

}  // namespace

PixelRange ComputePixelRangeSimd(std::span<const float> image) {
  PixelRange range{.low = image[0], .high = image[0]};
  ForEachBlock(image.size(), [&](auto tag, size_t begin, size_t end) HWY_ATTR {
    auto low = hn::LoadU(tag, &image[begin]);
    auto high = low;
    auto sum = hn::Zero(tag);
    for (size_t i = begin; i < end; i += hn::Lanes(tag)) {
      const auto pixels = hn::LoadU(tag, &image[i]);
      low = hn::Min(low, pixels);
      high = hn::Max(high, pixels);
      sum = hn::Add(sum, pixels);
    }
    range.low = std::min(range.low, hn::GetLane(hn::MinOfLanes(tag, low)));
    range.high = std::max(range.high, hn::GetLane(hn::MaxOfLanes(tag, high)));
    range.mean += hn::GetLane(hn::SumOfLanes(tag, sum));
  });
  range.mean /= static_cast<double>(image.size());
  return range;
}

VisiblePixels MeasureVisibleSimd(std::span<const float> image, std::span<const float> mask) {
  double total = 0;
  size_t count = 0;
  ForEachBlock(image.size(), [&](auto tag, size_t begin, size_t end) HWY_ATTR {
    auto sum = hn::Zero(tag);
    for (size_t i = begin; i < end; i += hn::Lanes(tag)) {
      const auto pixels = hn::LoadU(tag, &image[i]);
      const auto visible = GetVisibleMask(tag, pixels, mask, i);
      sum = hn::Add(sum, hn::IfThenElseZero(visible, pixels));
      count += hn::CountTrue(tag, visible);
    }
    total += hn::GetLane(hn::SumOfLanes(tag, sum));
  });
  return {.mean = total / static_cast<double>(count),
          .fraction = static_cast<double>(count) / static_cast<double>(image.size())};
}

void FillHiddenSimd(std::span<const float> image, std::span<const float> mask, float value,
                    std::span<float> out) {
  ForEachBlock(image.size(), [=](auto tag, size_t begin, size_t end) HWY_ATTR {
    for (size_t i = begin; i < end; i += hn::Lanes(tag)) {
      const auto pixels = hn::LoadU(tag, &image[i]);
      const auto visible = GetVisibleMask(tag, pixels, mask, i);
      hn::StoreU(hn::IfThenElse(visible, pixels, hn::Set(tag, value)), tag, &out[i]);
    }
  });
}

// In double precision, in which no square of a float overflows or vanishes.
template <typename D>
HWY_INLINE size_t AddGradientsFrom(D tag, size_t i, std::span<const float> pixels,
                                   const float* below, const float* right, GradientSum& gradients) {
  const hn::Rebind<float, D> floats;
  auto sum = hn::Zero(tag);
  size_t count = 0;
  for (; i + hn::Lanes(tag) <= pixels.size(); i += hn::Lanes(tag)) {
    const auto centre = hn::LoadU(floats, &pixels[i]);
    const auto down = hn::PromoteTo(tag, hn::Sub(hn::LoadU(floats, below + i), centre));
    const auto across = hn::PromoteTo(tag, hn::Sub(hn::LoadU(floats, right + i), centre));
    const auto magnitude = hn::Sqrt(hn::MulAdd(down, down, hn::Mul(across, across)));
    const auto known = hn::Not(hn::IsNaN(magnitude));
    sum = hn::Add(sum, hn::IfThenElseZero(known, magnitude));
    count += hn::CountTrue(tag, known);
  }
  gradients.sum += hn::GetLane(hn::SumOfLanes(tag, sum));
  gradients.count += static_cast<double>(count);
  return i;
}

void AddGradientsSimd(std::span<const float> pixels, const float* below, const float* right,
                      GradientSum& gradients) {
  const size_t done =
      AddGradientsFrom(hn::ScalableTag<double>(), 0, pixels, below, right, gradients);
  AddGradientsFrom(hn::CappedTag<double, 1>(), done, pixels, below, right, gradients);
}

}  // namespace onset::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset {

HWY_EXPORT(ComputePixelRangeSimd);
HWY_EXPORT(MeasureVisibleSimd);
HWY_EXPORT(FillHiddenSimd);
HWY_EXPORT(AddGradientsSimd);

PixelRange ComputePixelRange(std::span<const float> image) {
  return HWY_DYNAMIC_DISPATCH(ComputePixelRangeSimd)(image);
}

VisiblePixels MeasureVisible(std::span<const float> image, std::span<const float> mask) {
  return HWY_DYNAMIC_DISPATCH(MeasureVisibleSimd)(image, mask);
}

void FillHidden(std::span<const float> image, std::span<const float> mask, float value,
                std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(FillHiddenSimd)(image, mask, value, out);
}

void AddGradients(std::span<const float> pixels, const float* below, const float* right,
                  GradientSum& gradients) {
  HWY_DYNAMIC_DISPATCH(AddGradientsSimd)(pixels, below, right, gradients);
}

}  // namespace onset
#endif
