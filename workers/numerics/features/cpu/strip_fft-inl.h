// Fourier transforms of strips, compiled once for each SIMD target.
//
// A strip is an array of rows. A row is a vector of real parts, then a vector of imaginary parts.

#if defined(ONSET_STRIP_FFT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONSET_STRIP_FFT_INL_H_
#undef ONSET_STRIP_FFT_INL_H_
#else
#define ONSET_STRIP_FFT_INL_H_
#endif

#include <numbers>

#include "hwy/highway.h"
#include "workers/numerics/features/cpu/strip_fft.h"

HWY_BEFORE_NAMESPACE();
namespace onset::HWY_NAMESPACE::strips {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, kMaxLanes>;
using Floats = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr int kLaneCount = hn::MaxLanes(kTag);
inline constexpr ptrdiff_t kRowSize = 2 * kLaneCount;

struct Row {
#if HWY_ARCH_ARM
  // An implicit constructor lacks the target attribute that the constructor of NEON's vector needs.
  HWY_INLINE Row() {}
  HWY_INLINE Row(Floats real, Floats imaginary) : re(real), im(imaginary) {}
#endif
  Floats re;
  Floats im;
};

HWY_INLINE Row LoadRow(const float* address) {
  return {hn::Load(kTag, address), hn::Load(kTag, address + kLaneCount)};
}

HWY_INLINE void StoreRow(Row row, float* address) {
  hn::Store(row.re, kTag, address);
  hn::Store(row.im, kTag, address + kLaneCount);
}

HWY_INLINE Row AddRows(Row a, Row b) { return {hn::Add(a.re, b.re), hn::Add(a.im, b.im)}; }
HWY_INLINE Row SubtractRows(Row a, Row b) { return {hn::Sub(a.re, b.re), hn::Sub(a.im, b.im)}; }
// a + i b and a - i b
HWY_INLINE Row AddTimesI(Row a, Row b) { return {hn::Sub(a.re, b.im), hn::Add(a.im, b.re)}; }
HWY_INLINE Row SubtractTimesI(Row a, Row b) { return {hn::Add(a.re, b.im), hn::Sub(a.im, b.re)}; }

// a + factor * b
HWY_INLINE Row AddScaled(Row a, Floats factor, Row b) {
  return {hn::MulAdd(factor, b.re, a.re), hn::MulAdd(factor, b.im, a.im)};
}

HWY_INLINE Row RotateRow(Row a, const std::complex<float>& twiddle) {
  const Floats cosine = hn::Set(kTag, twiddle.real());
  const Floats sine = hn::Set(kTag, twiddle.imag());
  return {hn::NegMulAdd(a.im, sine, hn::Mul(a.re, cosine)),
          hn::MulAdd(a.re, sine, hn::Mul(a.im, cosine))};
}

// The rows of one butterfly. If kTwiddled, outputs are multiplied by `twiddles`.
template <bool kTwiddled>
struct ButterflyRows {
  HWY_INLINE Row Load(int m) const { return LoadRow(first + m * step); }
  HWY_INLINE void Store(int m, Row row) const {
    StoreRow(kTwiddled && m > 0 ? RotateRow(row, twiddles[m - 1]) : row, first + m * step);
  }

  float* first;
  ptrdiff_t step;
  const std::complex<float>* twiddles;
};

// Stores the transform of (a, b, c, d) in rows 0, spacing, 2 * spacing and 3 * spacing.
template <typename Rows>
HWY_INLINE void RunRadix4(const Rows& rows, int spacing, Row a, Row b, Row c, Row d) {
  const Row even_sum = AddRows(a, c);
  const Row odd_sum = AddRows(b, d);
  const Row even_difference = SubtractRows(a, c);
  const Row odd_difference = SubtractRows(b, d);
  rows.Store(0, AddRows(even_sum, odd_sum));
  rows.Store(2 * spacing, SubtractRows(even_sum, odd_sum));
  rows.Store(spacing, SubtractTimesI(even_difference, odd_difference));
  rows.Store(3 * spacing, AddTimesI(even_difference, odd_difference));
}

template <typename Rows>
HWY_INLINE void RunRadix8(const Rows& rows) {
  Row sums[4];
  Row differences[4];
#pragma GCC unroll 4
  for (int m = 0; m < 4; ++m) {
    sums[m] = AddRows(rows.Load(m), rows.Load(m + 4));
    differences[m] = SubtractRows(rows.Load(m), rows.Load(m + 4));
  }
  RunRadix4(rows, 2, sums[0], sums[1], sums[2], sums[3]);

  // The odd bins transform differences[m] * exp(-i pi m / 4).
  const Floats root_half = hn::Set(kTag, std::numbers::sqrt2_v<float> / 2);
  const Floats minus_root_half = hn::Neg(root_half);
  const Row low = SubtractTimesI(differences[0], differences[2]);
  const Row high = AddTimesI(differences[0], differences[2]);
  const Row low_odd = SubtractTimesI(differences[1], differences[3]);
  const Row high_odd = AddTimesI(differences[1], differences[3]);
  const Row low_rotated = SubtractTimesI(low_odd, low_odd);
  const Row high_rotated = AddTimesI(high_odd, high_odd);
  rows.Store(1, AddScaled(low, root_half, low_rotated));
  rows.Store(5, AddScaled(low, minus_root_half, low_rotated));
  rows.Store(3, AddScaled(high, minus_root_half, high_rotated));
  rows.Store(7, AddScaled(high, root_half, high_rotated));
}

// Bins k and radix - k share the sums and differences of rows m and radix - m.
template <typename Rows>
HWY_INLINE void RunOddRadix(const Rows& rows, int radix, const std::complex<float>* roots,
                            float* HWY_RESTRICT scratch) {
  const Row first = rows.Load(0);
  Row total = first;
#pragma GCC unroll 2
  for (int m = 1; m <= radix / 2; ++m) {
    const Row sum = AddRows(rows.Load(m), rows.Load(radix - m));
    StoreRow(SubtractRows(rows.Load(m), rows.Load(radix - m)), scratch + (radix - m) * kRowSize);
    StoreRow(sum, scratch + m * kRowSize);
    total = AddRows(total, sum);
  }
  rows.Store(0, total);
#pragma GCC unroll 2
  for (int k = 1; k <= radix / 2; ++k) {
    Row cosines = first;
    Row sines = {hn::Zero(kTag), hn::Zero(kTag)};
    int phase = 0;
#pragma GCC unroll 2
    for (int m = 1; m <= radix / 2; ++m) {
      phase += phase + k < radix ? k : k - radix;
      cosines =
          AddScaled(cosines, hn::Set(kTag, roots[phase].real()), LoadRow(scratch + m * kRowSize));
      sines = AddScaled(sines, hn::Set(kTag, roots[phase].imag()),
                        LoadRow(scratch + (radix - m) * kRowSize));
    }
    rows.Store(k, SubtractTimesI(cosines, sines));
    rows.Store(radix - k, AddTimesI(cosines, sines));
  }
}

// A `kRadix` of 0 stands for any odd radix.
template <int kRadix, typename Rows>
HWY_INLINE void RunButterfly(const Rows& rows, int radix, const std::complex<float>* roots,
                             float* scratch) {
  if constexpr (kRadix == 2) {
    const Row difference = SubtractRows(rows.Load(0), rows.Load(1));
    rows.Store(0, AddRows(rows.Load(0), rows.Load(1)));
    rows.Store(1, difference);
  } else if constexpr (kRadix == 4) {
    RunRadix4(rows, 1, rows.Load(0), rows.Load(1), rows.Load(2), rows.Load(3));
  } else if constexpr (kRadix == 8) {
    RunRadix8(rows);
  } else {
    RunOddRadix(rows, radix, roots, scratch);
  }
}

template <int kRadix>
void RunPass(const StripFft::Pass& pass, int size, float* strip, float* scratch) {
  const int radix = kRadix == 0 ? pass.radix : kRadix;
  const ptrdiff_t step = pass.stride * kRowSize;
  const std::complex<float>* roots = pass.roots.data();
  const std::complex<float>* first_twiddles = pass.twiddles.data();
  for (float* block = strip; block < strip + size * kRowSize; block += radix * step) {
    RunButterfly<kRadix>(ButterflyRows<false>{block, step, nullptr}, radix, roots, scratch);
    const std::complex<float>* twiddles = first_twiddles;
    for (float* first = block + kRowSize; first < block + step; first += kRowSize) {
      twiddles += radix - 1;
      RunButterfly<kRadix>(ButterflyRows<true>{first, step, twiddles}, radix, roots, scratch);
    }
  }
}

// Writes bin k to row fft.row_of_bin[k]. `scratch` has as many rows as `strip`.
inline void TransformStrip(const StripFft& fft, float* strip, float* scratch) {
  for (const StripFft::Pass& pass : fft.passes) {
    switch (pass.radix) {
      case 2:
        RunPass<2>(pass, fft.size, strip, scratch);
        break;
      case 3:
        RunPass<3>(pass, fft.size, strip, scratch);
        break;
      case 4:
        RunPass<4>(pass, fft.size, strip, scratch);
        break;
      case 5:
        RunPass<5>(pass, fft.size, strip, scratch);
        break;
      case 8:
        RunPass<8>(pass, fft.size, strip, scratch);
        break;
      default:
        RunPass<0>(pass, fft.size, strip, scratch);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR

inline constexpr int kTransposedRows = 1;

HWY_INLINE void TransposeRows(const float* strip, const int* rows, float* out) {
  *out = strip[*rows * kRowSize];
}

#else

inline constexpr int kTransposedRows = 4;

// Stores each group of four lanes four rows below the last.
template <typename D>
HWY_INLINE void StoreQuads(D tag, hn::Vec<D> values, float* out) {
  constexpr ptrdiff_t kCount = hn::MaxLanes(D());
  if constexpr (kCount == 4) {
    hn::Store(values, tag, out);
  } else {
    const hn::Half<D> half;
    StoreQuads(half, hn::LowerHalf(half, values), out);
    StoreQuads(half, hn::UpperHalf(half, values), out + kCount / 2 * kRowSize);
  }
}

// Lane c of rows[i] goes to lane i of row c of `out`. Interleaving works within groups of four.
HWY_INLINE void TransposeRows(const float* strip, const int* rows, float* out) {
  const Floats a = hn::Load(kTag, strip + rows[0] * kRowSize);
  const Floats b = hn::Load(kTag, strip + rows[1] * kRowSize);
  const Floats c = hn::Load(kTag, strip + rows[2] * kRowSize);
  const Floats d = hn::Load(kTag, strip + rows[3] * kRowSize);
  const Floats ac_low = hn::InterleaveLower(kTag, a, c);
  const Floats bd_low = hn::InterleaveLower(kTag, b, d);
  const Floats ac_high = hn::InterleaveUpper(kTag, a, c);
  const Floats bd_high = hn::InterleaveUpper(kTag, b, d);
  StoreQuads(kTag, hn::InterleaveLower(kTag, ac_low, bd_low), out);
  StoreQuads(kTag, hn::InterleaveUpper(kTag, ac_low, bd_low), out + kRowSize);
  StoreQuads(kTag, hn::InterleaveLower(kTag, ac_high, bd_high), out + 2 * kRowSize);
  StoreQuads(kTag, hn::InterleaveUpper(kTag, ac_high, bd_high), out + 3 * kRowSize);
}

#endif

// The transposed two-dimensional transform of an array of `vertical.size` rows and
// `horizontal.size` columns. fill(column, strip) supplies the strip that begins at `column`.
// consume(bin, strip) receives the strip whose lanes are the vertical bins from `bin` on, and whose
// rows are the horizontal bins. Lanes beyond the last bin repeat bin 0. `work` holds GetWorkSize
// floats.
template <typename Fill, typename Use>
HWY_INLINE void TransformPlane(const StripFft& vertical, const StripFft& horizontal, float* work,
                               Fill fill, Use consume) {
  const ptrdiff_t longest = std::max(vertical.size, horizontal.size) * kRowSize;
  float* strip = work;
  float* scratch = work + longest;
  float* transposed = scratch + longest;
  // The extra row keeps the strips from sharing cache sets.
  const ptrdiff_t pitch = (RoundUp(horizontal.size, kLaneCount) + 1) * kRowSize;
  const int bin_count = vertical.size;
  const int* row_of_bin = vertical.row_of_bin.data();
  for (int column = 0; column < horizontal.size; column += kLaneCount) {
    fill(column, strip);
    TransformStrip(vertical, strip, scratch);
    float* out = transposed + column * kRowSize;
    for (int bin = 0; bin < bin_count; bin += kLaneCount, out += pitch) {
      for (int lane = 0; lane < kLaneCount; lane += kTransposedRows) {
        TransposeRows(strip, row_of_bin + bin + lane, out + lane);
        TransposeRows(strip + kLaneCount, row_of_bin + bin + lane, out + kLaneCount + lane);
      }
    }
  }
  for (int bin = 0; bin < bin_count; bin += kLaneCount, transposed += pitch) {
    TransformStrip(horizontal, transposed, scratch);
    consume(bin, transposed);
  }
}

}  // namespace onset::HWY_NAMESPACE::strips
HWY_AFTER_NAMESPACE();

#endif
