#include "workers/numerics/simulation/cpu/kernels.h"

#include <bit>
#include <numeric>

#include "workers/numerics/execution/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/simulation/cpu/kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::simulation::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kTileCount>;
using Vec = hn::Vec<Floats>;

int GetLaneCount() { return static_cast<int>(hn::Lanes(Floats())); }

bool HasReferenceArithmetic() {
  const Floats d;
  [[maybe_unused]] const ScopedDenormalFlush flush;
  // Volatile, so that both are computed at run time and under `flush`.
  const volatile float epsilon = 0x1p-13F;
  const volatile float smallest_normal = 0x1p-126F;
  // (1 + e)(1 - e) - 1 is -e² when fused, and 0 when the product is rounded first.
  const volatile float residual =
      hn::GetLane(hn::MulAdd(hn::Set(d, 1 + epsilon), hn::Set(d, 1 - epsilon), hn::Set(d, -1)));
  const volatile float denormal = smallest_normal / 2;
  return residual != 0 && denormal == 0;
}

// Gives a function that reads the lanes of `source` for a site.
template <bool kCrossesBlocks>
HWY_INLINE auto MakeLaneReader(const HaloPermutation::Source& source) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const auto lanes = hn::SetTableIndices(d, source.lanes.data());
  const auto in_block = hn::And(hn::LoadU(di, source.lanes.data()), hn::Set(di, 3));
  const auto bytes = hn::Add(hn::Mul(in_block, hn::Set(di, 0x04040404)), hn::Set(di, 0x03020100));
  return [=, distance = source.distance](const float* site) HWY_ATTR {
    const Vec vector = hn::Load(d, site + distance);
    if constexpr (kCrossesBlocks) return hn::TableLookupLanes(vector, lanes);
    return hn::BitCast(d, hn::TableLookupBytes(hn::BitCast(di, vector), bytes));
  };
}

// `line` is passed by value, so that the stores cannot alias it.
template <bool kHasSecond, bool kCrossesBlocks>
HWY_INLINE void PermuteHalo(const HaloPermutation& permutation, const SiteRange line) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const auto second_mask =
      hn::MaskFromVec(hn::BitCast(d, hn::LoadU(di, permutation.second_mask.data())));
  const auto read = MakeLaneReader<kCrossesBlocks>(permutation.sources[0]);
  const auto read_second = MakeLaneReader<kCrossesBlocks>(permutation.sources[1]);
  float* first = line.first + permutation.first;
  for (int plane = 0; plane < line.plane_count; ++plane, first += line.plane_size) {
    float* site = first;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < line.site_count; ++i, site += line.step) {
      Vec halo = read(site);
      if constexpr (kHasSecond) halo = hn::IfThenElse(second_mask, read_second(site), halo);
      hn::Store(halo, d, site);
    }
  }
}

void PermuteHalos(std::span<const HaloPermutation> permutations, const SiteRange& line) {
  for (const HaloPermutation& permutation : permutations) {
    if (permutation.crosses_blocks) {
      permutation.has_second ? PermuteHalo<true, true>(permutation, line)
                             : PermuteHalo<false, true>(permutation, line);
    } else {
      permutation.has_second ? PermuteHalo<true, false>(permutation, line)
                             : PermuteHalo<false, false>(permutation, line);
    }
  }
}

// `after(i)` gives the new values from float i on. Magnitudes are compared as integers, among which
// NaN is the largest.
template <typename After>
HWY_INLINE StepNorms MeasureRows(const Lattice& lattice, int64_t row_count, const float* before,
                                 const float* halfway, After after) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const auto bits = hn::Set(di, 0x7fffffff);
  auto value = hn::Zero(di);
  auto change = value;
  auto error = value;
  const auto visit = [&](int64_t i) HWY_ATTR {
    const Vec initial = hn::Load(d, before + i);
    const Vec half = hn::Sub(hn::Load(d, halfway + i), initial);
    const Vec end = after(i);
    const Vec delta = hn::Sub(end, initial);
    const Vec estimate = hn::MulAdd(hn::Set(d, -2.0F), half, delta);
    value = hn::Max(value, hn::And(hn::BitCast(di, end), bits));
    change = hn::Max(change, hn::And(hn::BitCast(di, delta), bits));
    error = hn::Max(error, hn::And(hn::BitCast(di, estimate), bits));
  };
  for (int64_t row = 0; row < row_count * lattice.stride; row += lattice.stride) {
    const int64_t end = row + lattice.column_count * kTileCount;
    for (int64_t i = row; i < end; i += hn::Lanes(d)) visit(i);
  }
  const auto largest = [&](decltype(value) magnitudes) HWY_ATTR {
    return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(di, magnitudes)));
  };
  return {largest(value), largest(change), largest(error)};
}

StepNorms MeasureStep(const Lattice& lattice, int64_t row_count, const float* before,
                      const float* halfway, const float* after) {
  return MeasureRows(lattice, row_count, before, halfway,
                     [=](int64_t i) HWY_ATTR { return hn::Load(Floats(), after + i); });
}

StepNorms FinishRk4(const Lattice& lattice, int64_t row_count, const float* y, const float* y2,
                    const float* y3, float* z) {
  return MeasureRows(lattice, row_count, y, y3, [=](int64_t i) HWY_ATTR {
    const Floats d;
    const Vec initial = hn::Load(d, y + i);
    const Vec outer =
        hn::Add(hn::Sub(hn::Load(d, y2 + i), initial), hn::Sub(hn::Load(d, z + i), initial));
    const Vec sum = hn::MulAdd(hn::Set(d, 2.0F), hn::Sub(hn::Load(d, y3 + i), initial), outer);
    const Vec end = hn::MulAdd(hn::Set(d, 1.0F / 3), sum, initial);
    hn::Store(end, d, z + i);
    return end;
  });
}

// Each tile's differences from the first cell are summed in single precision over kBlockLength
// sites, and those sums in double precision.
double ComputePlaneMean(const Lattice& lattice, const float* plane) {
  constexpr int64_t kBlockLength = 128;
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const Vec first = hn::Set(d, plane[0]);
  std::array<double, kTileCount> totals{};
  for (size_t lane = 0; lane < kTileCount; lane += hn::Lanes(d)) {
    const auto repeated_rows = hn::LoadU(di, &lattice.vertical.overlap[lane]);
    const auto repeated_columns = hn::LoadU(di, &lattice.horizontal.overlap[lane]);
    Vec sum = hn::Zero(d);
    const auto flush = [&]() HWY_ATTR {
      float sums[kTileCount];
      hn::StoreU(sum, d, sums);
      for (size_t i = 0; i < hn::Lanes(d); ++i) totals[lane + i] += sums[i];
      sum = hn::Zero(d);
    };
    int64_t count = 0;
    for (int32_t row = 0; row < lattice.row_count; ++row) {
      // The number of columns of this row that each tile must still skip.
      auto skipped = hn::IfThenElse(hn::Lt(hn::Set(di, row), repeated_rows), hn::Set(di, INT32_MAX),
                                    repeated_columns);
      const float* site = plane + row * lattice.stride + lane;
      for (int64_t column = 0; column < lattice.column_count; ++column, site += kTileCount) {
        const auto repeated = hn::RebindMask(d, hn::Gt(skipped, hn::Zero(di)));
        sum = hn::Add(sum, hn::IfThenZeroElse(repeated, hn::Sub(hn::Load(d, site), first)));
        skipped = hn::Sub(skipped, hn::Set(di, 1));
        if (++count % kBlockLength == 0) flush();
      }
    }
    flush();
  }
  const double total = std::accumulate(totals.begin(), totals.end(), 0.0);
  return plane[0] + total / static_cast<double>(lattice.height * lattice.width);
}

}  // namespace onset::simulation::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::simulation {

HWY_EXPORT(GetLaneCount);
HWY_EXPORT(HasReferenceArithmetic);
HWY_EXPORT(PermuteHalos);
HWY_EXPORT(MeasureStep);
HWY_EXPORT(FinishRk4);
HWY_EXPORT(ComputePlaneMean);

int GetLaneCount() { return HWY_DYNAMIC_DISPATCH(GetLaneCount)(); }

bool HasReferenceArithmetic() { return HWY_DYNAMIC_DISPATCH(HasReferenceArithmetic)(); }

void PermuteHalos(std::span<const HaloPermutation> permutations, const SiteRange& line) {
  HWY_DYNAMIC_DISPATCH(PermuteHalos)(permutations, line);
}

void FillEndHalos(Planes& planes) {
  const Lattice& lattice = planes.lattice();
  PermuteHalos(lattice.end_permutations,
               {planes[0], lattice.column_count, kTileCount, planes.count(), lattice.plane_size});
}

void FillHalos(Planes& planes) {
  const Lattice& lattice = planes.lattice();
  PermuteHalos(lattice.side_permutations,
               {planes[0], lattice.row_count, lattice.stride, planes.count(), lattice.plane_size});
  FillEndHalos(planes);
}

StepNorms MeasureStep(const Lattice& lattice, int64_t row_count, const float* before,
                      const float* halfway, const float* after) {
  return HWY_DYNAMIC_DISPATCH(MeasureStep)(lattice, row_count, before, halfway, after);
}

StepNorms FinishRk4(const Lattice& lattice, int64_t row_count, const float* y, const float* y2,
                    const float* y3, float* z) {
  return HWY_DYNAMIC_DISPATCH(FinishRk4)(lattice, row_count, y, y2, y3, z);
}

double ComputePlaneMean(const Lattice& lattice, const float* plane) {
  return HWY_DYNAMIC_DISPATCH(ComputePlaneMean)(lattice, plane);
}

}  // namespace onset::simulation
#endif
