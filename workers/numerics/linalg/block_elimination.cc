#include "workers/numerics/linalg/block_elimination.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/linalg/block_elimination.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::continuation::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, kPaddingColumns>;

// The start of the vector that contains `column`. Vectors never straddle that grid, so a load can
// take its value straight from an earlier store.
HWY_INLINE int AlignColumn(int column) {
  return column - column % static_cast<int>(hn::Lanes(Tag()));
}

// target -= factor * source, from the vector that contains column `first` on.
HWY_INLINE void SubtractScaled(double factor, const double* source, double* target, int first,
                               int end) {
  const Tag tag;
  const auto scale = hn::Set(tag, factor);
  for (int j = AlignColumn(first); j < end; j += hn::Lanes(tag)) {
    hn::StoreU(hn::NegMulAdd(scale, hn::LoadU(tag, source + j), hn::LoadU(tag, target + j)), tag,
               target + j);
  }
}

// The entries of one lane of blocks, or of as many as a vector holds.
struct Blocks {
  HWY_INLINE hn::Vec<Tag> Get(int64_t i, int64_t j) const {
    return hn::LoadU(Tag(), first + (i * column_count + j) * kLaneCount);
  }
  HWY_INLINE void Set(int64_t i, int64_t j, hn::Vec<Tag> value) const {
    hn::StoreU(value, Tag(), first + (i * column_count + j) * kLaneCount);
  }
  HWY_INLINE bool IsZero(int64_t i, int64_t j) const {
    return hn::AllTrue(Tag(), hn::Eq(Get(i, j), hn::Zero(Tag())));
  }

  double* first;
  int row_count;
  int column_count;
};

// Leaves a pivot of at least half the largest that column k offers, which spares most exchanges.
HWY_INLINE void SelectPivot(const Blocks a, int k) {
  auto threshold = hn::Abs(hn::Add(a.Get(k, k), a.Get(k, k)));
  for (int i = k + 1; i < a.row_count; ++i) {
    const auto is_larger = hn::Gt(hn::Abs(a.Get(i, k)), threshold);
    if (hn::AllFalse(Tag(), is_larger)) continue;
    for (int j = k; j < a.column_count; ++j) {
      const auto upper = a.Get(k, j);
      const auto lower = a.Get(i, j);
      a.Set(k, j, hn::IfThenElse(is_larger, lower, upper));
      a.Set(i, j, hn::IfThenElse(is_larger, upper, lower));
    }
    threshold = hn::Abs(hn::Add(a.Get(k, k), a.Get(k, k)));
  }
}

// Row i -= a(i, k) * row k, from column `begin` on.
HWY_INLINE void EliminateEntry(const Blocks a, int i, int k, int begin) {
  if (a.IsZero(i, k)) return;
  const auto factor = a.Get(i, k);
  HWY_UNROLL(2)
  for (int j = begin; j < a.column_count; ++j)
    a.Set(i, j, hn::NegMulAdd(factor, a.Get(k, j), a.Get(i, j)));
}

}  // namespace

void SolveAugmentedKernel(int rows, int columns, double* blocks) {
  const Tag tag;
  for (size_t lane = 0; lane < kLaneCount; lane += hn::Lanes(tag)) {
    const Blocks a = {blocks + lane, rows, columns};
    for (int k = 0; k < rows; ++k) {
      SelectPivot(a, k);
      const auto inverse = hn::Div(hn::Set(tag, 1), a.Get(k, k));
      for (int j = k + 1; j < columns; ++j) a.Set(k, j, hn::Mul(inverse, a.Get(k, j)));
      for (int i = k + 1; i < rows; ++i) EliminateEntry(a, i, k, k + 1);
    }
    for (int k = rows - 1; k > 0; --k) {
      for (int i = 0; i < k; ++i) EliminateEntry(a, i, k, rows);
    }
  }
}

void TriangularizeKernel(Matrix& block, int rows, int columns) {
  const Tag tag;
  const int end = block.column_count - kPaddingColumns;
  // The reflector is kept in the last column, which no vector reaches.
  const int reflector = block.column_count - 1;
  const auto row = [data = block.values.data(), stride = block.column_count](int i) {
    return data + i * stride;
  };
  for (int k = 0; k < columns; ++k) {
    double square = 0;
    for (int i = k; i < rows; ++i) {
      row(i)[reflector] = row(i)[k];
      square += row(i)[k] * row(i)[k];
    }
    const double length = std::copysign(std::sqrt(square), row(k)[k]);
    row(k)[reflector] += length;
    const auto weight = hn::Set(tag, 1 / (length * row(k)[reflector]));
    for (int j = AlignColumn(k); j < end; j += hn::Lanes(tag)) {
      auto sum = hn::Zero(tag);
      for (int i = k; i < rows; ++i) {
        sum = hn::MulAdd(hn::Set(tag, row(i)[reflector]), hn::LoadU(tag, row(i) + j), sum);
      }
      sum = hn::Mul(sum, weight);
      for (int i = k; i < rows; ++i) {
        hn::StoreU(hn::NegMulAdd(hn::Set(tag, row(i)[reflector]), sum, hn::LoadU(tag, row(i) + j)),
                   tag, row(i) + j);
      }
    }
    for (int i = rows; i < block.row_count; ++i)
      SubtractScaled(-row(i)[k] / length, row(k), row(i), k, end);
  }
}

}  // namespace onset::continuation::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::continuation {

HWY_EXPORT(SolveAugmentedKernel);
HWY_EXPORT(TriangularizeKernel);

void SolveAugmented(int rows, int columns, double* blocks) {
  HWY_DYNAMIC_DISPATCH(SolveAugmentedKernel)(rows, columns, blocks);
}

void TriangularizeBlock(Matrix& block, int rows, int columns) {
  HWY_DYNAMIC_DISPATCH(TriangularizeKernel)(block, rows, columns);
}

}  // namespace onset::continuation
#endif
