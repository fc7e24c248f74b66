// The memory layout of the simulator's fields.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "hwy/aligned_allocator.h"
#include "workers/numerics/model/boundary.h"

namespace onset::simulation {

// The grid is divided into this many equal tiles, one per SIMD lane. A site holds the same cell of
// every tile, so its neighbours are aligned sites too.
inline constexpr int kTileCount = 16;
// The maximum number of sites that a pass processes at a time.
inline constexpr int kBlockSites = 16;
inline constexpr int kBlockFloats = kTileCount * kBlockSites;

// Fills one SIMD vector of each site along one side of the halo. Distances are in floats.
struct HaloPermutation {
  // Output lane i is lane lanes[i] of the vector at offset `distance`.
  struct Source {
    int64_t distance = 0;
    std::array<int32_t, kTileCount> lanes = {};
  };

  // The offset of the first vector from site (0, 0).
  int64_t first = 0;
  // Lane i comes from sources[1] if second_mask[i] is set.
  std::array<Source, 2> sources;
  std::array<int32_t, kTileCount> second_mask = {};
  bool has_second = false;
  // Whether a lane comes from another 128-bit block of its source, which needs a slower shuffle.
  bool crosses_blocks = false;
};

// Site (row, column) of a plane is at row·stride + column·kTileCount. Rows -1 and `row_count` and
// columns -1 and `column_count` are the halo, which holds the cells adjacent to each tile. Other
// padding is arbitrary, NaN included, and no result depends on it.
struct Lattice {
  // Each tile's position along one axis. If the grid does not divide evenly, a tile's first
  // `overlap` cells also belong to earlier tiles, and are computed twice.
  struct Placement {
    std::array<int32_t, kTileCount> first_cell;
    std::array<int32_t, kTileCount> overlap;
  };

  Lattice(int64_t grid_height, int64_t grid_width, Boundary boundary);

  // The number of bands of rows to process in parallel, given the current core count.
  int64_t ChooseBandCount() const;
  int64_t GetFirstRow(int64_t band, int64_t band_count) const {
    return row_count * band / band_count;
  }

  int64_t height;
  int64_t width;
  int64_t row_count;
  int64_t column_count;
  Placement vertical;
  Placement horizontal;
  int64_t stride;
  // The distance between planes, in floats.
  int64_t plane_size;
  // The number of rows that stay in the L1 cache between the passes of a stage.
  int64_t rows_per_block;
  // For the halo's columns, and for its rows.
  std::vector<HaloPermutation> side_permutations;
  std::vector<HaloPermutation> end_permutations;
};

// One plane for each species or parameter. The data alternate between two offsets, one row apart.
// An in-place stage that traverses the rows against the shift overwrites only rows that it has
// already read, and begins with those that the previous stage left in the cache.
class Planes {
 public:
  // `lattice` must outlive them.
  Planes(const Lattice& lattice, int count);

  const Lattice& lattice() const { return *lattice_; }
  int count() const { return count_; }
  // Site (0, 0).
  float* operator[](int plane) { return values_.get() + GetOffset(plane); }
  const float* operator[](int plane) const { return values_.get() + GetOffset(plane); }

  bool is_shifted() const { return is_shifted_; }
  // Changes the offset without moving the values, which must then be rewritten.
  void set_shifted(bool is_shifted) { is_shifted_ = is_shifted; }

  // `values` is (row, column) for one plane, and (plane, row, column) for all.
  void SetPlane(int plane, std::span<const float> values);
  void CopyTo(std::span<float> values) const;
  void CopyFrom(const Planes& other);

 private:
  int64_t GetOffset(int plane) const {
    return plane * lattice_->plane_size + (is_shifted_ ? 2 : 1) * lattice_->stride + kTileCount;
  }

  const Lattice* lattice_;
  int count_;
  bool is_shifted_ = false;
  hwy::AlignedFreeUniquePtr<float[]> values_;
};

}  // namespace onset::simulation
