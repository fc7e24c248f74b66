#include "workers/numerics/linalg/band_matrix.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/linalg/band_matrix.cc"
#include "hwy/foreach_target.h"  // must precede highway.h
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kBlock = BandMatrix::kBlock;
// A block's column is a whole number of pairs of these vectors.
constexpr hn::CappedTag<double, kBlock / 2> kTag;

// The rows of block `block`: entry (kBlock·block + i, column) is at [kBlock·column + i].
template <typename T>
T* GetBlockRow(T* values, int band_blocks, int block) {
  return values + static_cast<size_t>(block + 1) * band_blocks * kBlock * kBlock;
}

// Subtracts from columns `column` to `column` + 3 of `rows` the sum, over the columns k from
// `first` up to them, of rows(·, k)·pivots(column, k).
HWY_INLINE void UpdateFourColumns(double* rows, const double* pivots, int first, int column) {
  const int lanes = hn::Lanes(kTag);
  for (int i = 0; i < kBlock; i += 2 * lanes) {
    hn::Vec<decltype(kTag)> low[4];
    hn::Vec<decltype(kTag)> high[4];
    double* const out = rows + column * kBlock + i;
    for (int c = 0; c < 4; ++c) {
      low[c] = hn::Load(kTag, out + c * kBlock);
      high[c] = hn::Load(kTag, out + c * kBlock + lanes);
    }
    const double* pivot = pivots + first * kBlock + column % kBlock;
    for (const double* in = rows + first * kBlock + i; in != out; in += kBlock, pivot += kBlock) {
      const auto in_low = hn::Load(kTag, in);
      const auto in_high = hn::Load(kTag, in + lanes);
      for (int c = 0; c < 4; ++c) {
        const auto factor = hn::Set(kTag, pivot[c]);
        low[c] = hn::NegMulAdd(in_low, factor, low[c]);
        high[c] = hn::NegMulAdd(in_high, factor, high[c]);
      }
    }
    for (int c = 0; c < 4; ++c) {
      hn::Store(low[c], kTag, out + c * kBlock);
      hn::Store(high[c], kTag, out + c * kBlock + lanes);
    }
  }
}

// The rest of that sum for one of the four columns, and a scaling.
HWY_INLINE void FinishColumn(double* rows, const double* pivots, int column, double scale) {
  for (int i = 0; i < kBlock; i += hn::Lanes(kTag)) {
    auto sum = hn::Load(kTag, rows + column * kBlock + i);
    for (int k = column / 4 * 4; k < column; ++k) {
      sum = hn::NegMulAdd(hn::Load(kTag, rows + k * kBlock + i),
                          hn::Set(kTag, pivots[k * kBlock + column % kBlock]), sum);
    }
    hn::Store(hn::Mul(sum, hn::Set(kTag, scale)), kTag, rows + column * kBlock + i);
  }
}

bool FactorBand(double* values, int band_blocks, int size, double* inverse_diagonal) {
  for (int block = 0; block < size / kBlock; ++block) {
    double* const rows = GetBlockRow(values, band_blocks, block);
    const int first = std::max(0, block - band_blocks) * kBlock;
    for (int group = first; group < block * kBlock; group += 4) {
      const double* const pivots = GetBlockRow(values, band_blocks, group / kBlock);
      UpdateFourColumns(rows, pivots, first, group);
      for (int c = 0; c < 4; ++c)
        FinishColumn(rows, pivots, group + c, inverse_diagonal[group + c]);
    }
    for (int i = 0; i < kBlock; ++i) {
      const int column = block * kBlock + i;
      if (i % 4 == 0) UpdateFourColumns(rows, rows, first, column);
      FinishColumn(rows, rows, column, 1);
      double* const entries = rows + column * kBlock;
      if (!(entries[i] > 0 && std::isfinite(entries[i]))) return false;
      inverse_diagonal[column] = 1 / std::sqrt(entries[i]);
      for (int j = 0; j < kBlock; ++j) entries[j] *= j < i ? 0 : inverse_diagonal[column];
    }
  }
  return true;
}

// One block of x = L⁻¹·b.
HWY_INLINE void SolveForward(const double* rows, int first, int offset,
                             const double* inverse_diagonal, double* x) {
  for (int i = 0; i < kBlock; i += hn::Lanes(kTag)) {
    hn::Vec<decltype(kTag)> sums[4] = {hn::LoadU(kTag, x + offset + i), hn::Zero(kTag),
                                       hn::Zero(kTag), hn::Zero(kTag)};
    for (int k = first; k < offset; k += 4) {
      for (int c = 0; c < 4; ++c) {
        sums[c] = hn::NegMulAdd(hn::Load(kTag, rows + (k + c) * kBlock + i),
                                hn::Set(kTag, x[k + c]), sums[c]);
      }
    }
    hn::StoreU(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), kTag, x + offset + i);
  }
  for (int k = offset; k < offset + kBlock; ++k) {
    x[k] *= inverse_diagonal[k];
    for (int i = k - offset + 1; i < kBlock; ++i) x[offset + i] -= rows[k * kBlock + i] * x[k];
  }
}

// One block of x = L'⁻¹·b, which depends on the blocks up to `last`.
HWY_INLINE void SolveBackward(const double* values, int band_blocks, int block, int last,
                              const double* inverse_diagonal, double* x) {
  const int offset = block * kBlock;
  hn::Vec<decltype(kTag)> sums[kBlock];
  for (auto& sum : sums) sum = hn::Zero(kTag);
  for (int below = block + 1; below <= last; ++below) {
    const double* const entries = GetBlockRow(values, band_blocks, below) + offset * kBlock;
    for (int i = 0; i < kBlock; i += hn::Lanes(kTag)) {
      const auto known = hn::LoadU(kTag, x + below * kBlock + i);
      for (int c = 0; c < kBlock; ++c) {
        sums[c] = hn::MulAdd(hn::Load(kTag, entries + c * kBlock + i), known, sums[c]);
      }
    }
  }
  for (int c = 0; c < kBlock; ++c) x[offset + c] -= hn::GetLane(hn::SumOfLanes(kTag, sums[c]));
  const double* const diagonal = GetBlockRow(values, band_blocks, block) + offset * kBlock;
  for (int c = kBlock - 1; c >= 0; --c) {
    x[offset + c] *= inverse_diagonal[offset + c];
    for (int k = 0; k < c; ++k) x[offset + k] -= diagonal[k * kBlock + c] * x[offset + c];
  }
}

// The vectors advance together, so that the factor is read from memory once each way.
void SolveBand(const double* values, int band_blocks, int size, const double* inverse_diagonal,
               std::span<double> vectors) {
  const int block_count = size / kBlock;
  for (int block = 0; block < block_count; ++block) {
    for (size_t at = 0; at < vectors.size(); at += size) {
      SolveForward(GetBlockRow(values, band_blocks, block),
                   std::max(0, block - band_blocks) * kBlock, block * kBlock, inverse_diagonal,
                   &vectors[at]);
    }
  }
  for (int block = block_count - 1; block >= 0; --block) {
    for (size_t at = 0; at < vectors.size(); at += size) {
      SolveBackward(values, band_blocks, block, std::min(block_count - 1, block + band_blocks),
                    inverse_diagonal, &vectors[at]);
    }
  }
}

}  // namespace onset::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset {

HWY_EXPORT(FactorBand);
HWY_EXPORT(SolveBand);

BandMatrix::BandMatrix(int size, int bandwidth)
    : band_blocks_((bandwidth + kBlock - 1) / kBlock),
      inverse_diagonal_((size + kBlock - 1) / kBlock * kBlock) {
  const size_t count = inverse_diagonal_.size() * (band_blocks_ + 1) * kBlock;
  values_ = hwy::AllocateAligned<double>(count);
  std::fill_n(values_.get(), count, 0.0);
  for (int i = size; i < padded_size(); ++i) (*this)(i, i) = 1;
}

bool BandMatrix::Factor() {
  return HWY_DYNAMIC_DISPATCH(FactorBand)(values_.get(), band_blocks_, padded_size(),
                                          inverse_diagonal_.data());
}

void BandMatrix::Solve(std::span<double> vectors) const {
  HWY_DYNAMIC_DISPATCH(SolveBand)
  (values_.get(), band_blocks_, padded_size(), inverse_diagonal_.data(), vectors);
}

}  // namespace onset
#endif
