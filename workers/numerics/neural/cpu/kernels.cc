#include "workers/numerics/neural/cpu/kernels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/neural/cpu/kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::neural::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, kPadding>;
using Floats = hn::Vec<Tag>;
constexpr Tag d;
constexpr int kLanes = hn::MaxLanes(d);

// exp(scale·x) = numerator / denominator, so that a caller who divides by it needs one division.
HWY_INLINE void ComputeExpRatio(float scale, Floats x, Floats& numerator, Floats& denominator) {
  constexpr float kLn2 = std::numbers::ln2_v<float>;
  // The clamp keeps the power of two in range.
  const Floats exponent =
      hn::Min(hn::Max(hn::Mul(x, hn::Set(d, scale / kLn2)), hn::Set(d, -30)), hn::Set(d, 30));
  // A sum with this is rounded to a whole number n, which its last bits then hold.
  const Floats rounder = hn::Set(d, 0x1.8p23F);
  const Floats rounded = hn::Add(exponent, rounder);
  // For |r| <= 1/2, Padé's approximant of degree 3 is within 1e-8 of 2^r.
  const Floats r = hn::Sub(exponent, hn::Sub(rounded, rounder));
  const Floats square = hn::Mul(r, r);
  const Floats even = hn::MulAdd(square, hn::Set(d, kLn2 * kLn2 / 10), hn::Set(d, 1));
  const Floats odd = hn::MulAdd(square, hn::Set(d, kLn2 * kLn2 * kLn2 / 120), hn::Set(d, kLn2 / 2));
  const hn::RebindToUnsigned<Tag> bits;
  numerator = hn::BitCast(d, hn::Add(hn::BitCast(bits, hn::MulAdd(odd, r, even)),
                                     hn::ShiftLeft<23>(hn::BitCast(bits, rounded))));
  denominator = hn::NegMulAdd(odd, r, even);
}

// The derivative, from what a tape keeps of the activation.
template <Activation kKind>
HWY_INLINE Floats ComputeDerivative(Floats taped) {
  const Floats one = hn::Set(d, 1);
  if constexpr (kKind == Activation::kTanh) return hn::NegMulAdd(taped, taped, one);
  if constexpr (kKind == Activation::kRelu)
    return hn::IfThenElseZero(hn::Gt(taped, hn::Zero(d)), one);
  return taped;
}

// Returns the activation of z. Unless CanDeriveFromValue, also stores `derivative`.
template <Activation kKind>
HWY_INLINE Floats ApplyActivation(Floats z, float* derivative) {
  const Floats one = hn::Set(d, 1);
  if constexpr (kKind == Activation::kSilu) {
    Floats numerator, denominator;
    ComputeExpRatio(1, z, numerator, denominator);
    const Floats gate = hn::Div(numerator, hn::Add(numerator, denominator));
    const Floats value = hn::Mul(z, gate);
    hn::Store(hn::MulAdd(value, hn::Sub(one, gate), gate), d, derivative);
    return value;
  } else if constexpr (kKind == Activation::kSmoothRelu) {
    const Floats half = hn::Set(d, 0.5F);
    const Floats s = hn::Div(z, hn::Sqrt(hn::MulAdd(z, z, hn::Set(d, 4))));
    hn::Store(hn::MulAdd(s, hn::NegMulAdd(hn::Mul(half, s), s, one), half), d, derivative);
    return hn::Mul(z, hn::MulAdd(half, s, half));
  } else if constexpr (kKind == Activation::kTanh) {
    Floats numerator, denominator;
    ComputeExpRatio(2, z, numerator, denominator);
    return hn::Div(hn::Sub(numerator, denominator), hn::Add(numerator, denominator));
  } else {
    return hn::IfThenZeroElse(hn::Le(z, hn::Zero(d)), z);
  }
}

// Calls `visit` with the activation as a compile-time constant.
template <typename Visit>
HWY_INLINE void DispatchActivation(Activation activation, Visit visit) {
  using enum Activation;
  switch (activation) {
    case kSilu:
      return visit(std::integral_constant<Activation, kSilu>());
    case kSmoothRelu:
      return visit(std::integral_constant<Activation, kSmoothRelu>());
    case kTanh:
      return visit(std::integral_constant<Activation, kTanh>());
    case kRelu:
      return visit(std::integral_constant<Activation, kRelu>());
  }
}

void RunTanhKernel(int rows, int columns, Block values) {
  for (int row = 0; row < rows; ++row) {
    for (float* value = values[row]; value < values[row] + columns; value += kLanes) {
      hn::Store(ApplyActivation<Activation::kTanh>(hn::Load(d, value), nullptr), d, value);
    }
  }
}

// A tile of the product stays in registers: 6 rows of 2 vectors, or of 4 with AVX-512's 32. It
// takes 8 independent sums to saturate the FMA units.
constexpr int CountTileRows(int vectors) { return vectors == 1 ? 8 : 6; }
constexpr int kTileVectors = kLanes == kPadding ? 4 : 2;

// Inlining would need more address registers than exist.
template <int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyTile(const Product& p, int64_t row, int column) {
  const int64_t a_row = p.is_transposed ? 1 : p.a.stride;
  const int64_t a_depth = p.is_transposed ? p.a.stride : 1;
  const int64_t b_depth = p.b.stride;
  const float* a = p.a.data + row * a_row;
  const float* b = p.b.data + column;
  const Block c = {p.c[row] + column, p.c.stride};

  Floats sums[kRows * kVectors];
  // Calls `visit` with each sum and its address in `block`.
  const auto for_each_sum = [&](Block block, auto visit) HWY_ATTR {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r, block.data += block.stride) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) visit(sums[r * kVectors + v], block.data + v * kLanes);
    }
  };
  if (p.accumulate) {
    for_each_sum(c, [](Floats& sum, float* address) HWY_ATTR { sum = hn::Load(d, address); });
  } else {
    for_each_sum(c, [](Floats& sum, float*) HWY_ATTR { sum = hn::Zero(d); });
  }
  // These lie on a tape that exceeds the L1 and L2 caches.
  const Block derivatives =
      p.derivatives.data ? Block{p.derivatives[row] + column, p.derivatives.stride} : Block();
  if (derivatives.data != nullptr) {
    for_each_sum(derivatives, [](Floats&, float* address) HWY_ATTR { hwy::Prefetch(address); });
    for_each_sum(c, [](Floats&, float* address) HWY_ATTR { hwy::Prefetch(address); });
  }
  for (int k = p.depth; k > 0; --k, a += a_depth, b += b_depth) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      const Floats left = hn::Set(d, a[r * a_row]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        Floats& sum = sums[r * kVectors + v];
        sum = hn::MulAdd(left, hn::Load(d, b + v * kLanes), sum);
      }
    }
  }
  if (derivatives.data != nullptr) {
    DispatchActivation(p.activation, [&](auto kind) HWY_ATTR {
      if (p.is_backward) {
        for_each_sum(derivatives, [&](Floats& sum, float* address) HWY_ATTR {
          sum = hn::Mul(sum, ComputeDerivative<kind()>(hn::Load(d, address)));
        });
      } else {
        for_each_sum(derivatives, [&](Floats& sum, float* address)
                                      HWY_ATTR { sum = ApplyActivation<kind()>(sum, address); });
      }
    });
  }
  for_each_sum(c, [](Floats& sum, float* address) HWY_ATTR { hn::Store(sum, d, address); });
}

// Covers the rows from `row` on with tiles of kRows, and then of fewer.
template <int kRows, int kVectors>
HWY_INLINE void MultiplyPanel(const Product& p, int row, int column) {
  for (; row + kRows <= p.rows; row += kRows) MultiplyTile<kRows, kVectors>(p, row, column);
  if constexpr (kRows > 1) MultiplyPanel<kRows - 1, kVectors>(p, row, column);
}

// Covers the columns likewise. A panel of `b` stays in the first-level cache while it is used.
template <int kVectors>
void MultiplyColumns(const Product& p, int column) {
  for (; column + (kVectors - 1) * kLanes < p.columns; column += kVectors * kLanes) {
    MultiplyPanel<CountTileRows(kVectors), kVectors>(p, 0, column);
  }
  if constexpr (kVectors > 1) MultiplyColumns<kVectors / 2>(p, column);
}

void MultiplyKernel(const Product& product) { MultiplyColumns<kTileVectors>(product, 0); }

// Four rows at a time are interleaved into a short buffer, whose quads are columns.
void TransposeKernel(int rows, int columns, Block from, Block to) {
  constexpr int kQuad = 4;
  int row = 0;
  for (; row + kQuad <= rows; row += kQuad) {
    for (int first = 0; first < columns; first += kLanes) {
      const auto load = [&](int i) HWY_ATTR { return hn::Load(d, from[row + i] + first); };
      HWY_ALIGN float quads[kLanes][kQuad];
      hn::StoreInterleaved4(load(0), load(1), load(2), load(3), d, quads[0]);
      const int count = std::min(kLanes, columns - first);
      HWY_UNROLL(4)
      for (int i = 0; i < count; ++i)
        hwy::CopyBytes<sizeof quads[i]>(quads[i], to[first + i] + row);
    }
  }
  for (; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) to[column][row] = from[row][column];
  }
}

void AddStepsKernel(int columns, Block a, float factor, std::span<const float> steps, Block b,
                    Block sum) {
  for (int row = 0; row < std::ssize(steps); ++row) {
    const Floats step = hn::Set(d, factor * steps[row]);
    for (int i = 0; i < columns; i += kLanes) {
      hn::Store(hn::MulAdd(step, hn::Load(d, b[row] + i), hn::Load(d, a[row] + i)), d,
                sum[row] + i);
    }
  }
}

void AddToKernel(std::span<const float> values, float* sum) {
  size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
    hn::StoreU(hn::Add(hn::LoadU(d, sum + i), hn::LoadU(d, &values[i])), d, sum + i);
  }
  for (; i < values.size(); ++i) sum[i] += values[i];
}

}  // namespace onset::neural::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::neural {

HWY_EXPORT(MultiplyKernel);
HWY_EXPORT(TransposeKernel);
HWY_EXPORT(RunTanhKernel);
HWY_EXPORT(AddStepsKernel);
HWY_EXPORT(AddToKernel);

PaddedMatrix::PaddedMatrix(int64_t rows, int columns)
    : stride_(kPadding + PadWidth(columns)), data_(hwy::AllocateAligned<float>(rows * stride_)) {
  std::fill_n(data_.get(), rows * stride_, 0.F);
  for (int64_t row = 0; row < rows; ++row) *GetBlock(row).IncludeOnes().data = 1;
}

void MultiplyBlocks(const Product& product) { HWY_DYNAMIC_DISPATCH(MultiplyKernel)(product); }

void TransposeBlock(int rows, int columns, Block from, Block to) {
  HWY_DYNAMIC_DISPATCH(TransposeKernel)(rows, columns, from, to);
}

void ApplyTanh(int rows, int columns, Block values) {
  HWY_DYNAMIC_DISPATCH(RunTanhKernel)(rows, columns, values);
}

void AddSteps(int columns, Block a, float factor, std::span<const float> steps, Block b,
              Block sum) {
  HWY_DYNAMIC_DISPATCH(AddStepsKernel)(columns, a, factor, steps, b, sum);
}

void AddValues(std::span<const float> values, std::span<float> sum) {
  HWY_DYNAMIC_DISPATCH(AddToKernel)(values, sum.data());
}

}  // namespace onset::neural
#endif
