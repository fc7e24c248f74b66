#include "workers/numerics/simulation/cpu/lattice.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "hwy/base.h"
#include "workers/numerics/execution/parallel.h"
#include "workers/numerics/simulation/cpu/kernels.h"

namespace onset::simulation {
namespace {

// The number of tiles across the grid that gives the fewest sites, halo included.
int ChooseTileColumns(int64_t height, int64_t width) {
  // Three rows of wider tiles would not stay in the first-level cache.
  constexpr int64_t kMaxTileWidth = 64;
  return std::ranges::min({4, 8, 2, 16, 1}, {}, [&](int across) {
    const int64_t columns = hwy::DivCeil(width, across);
    return std::pair(std::max(columns, kMaxTileWidth),
                     (hwy::DivCeil(height, kTileCount / across) + 2) * (columns + 2));
  });
}

// One axis of the grid: `tile_count` tiles of `size` cells, `lane_stride` lanes apart. The even
// tiles come first, so that each half of a site has all its neighbours in the other half.
struct Axis {
  int64_t GetFirstCell(int64_t tile) const { return std::min(tile * size, cell_count - size); }
  int GetLane(int tile) const { return (tile / 2 + tile % 2 * (tile_count / 2)) * lane_stride; }
  int GetTile(int lane) const {
    const int twice = 2 * (lane / lane_stride % tile_count);
    return twice % tile_count + twice / tile_count;
  }

  int64_t cell_count;
  int tile_count;
  int lane_stride;
  int64_t size = hwy::DivCeil(cell_count, tile_count);
};

Lattice::Placement ComputePlacement(const Axis& axis) {
  Lattice::Placement placement{};
  for (int lane = 0; lane < kTileCount; ++lane) {
    const int tile = axis.GetTile(lane);
    placement.first_cell[lane] = static_cast<int32_t>(axis.GetFirstCell(tile));
    placement.overlap[lane] = static_cast<int32_t>(tile * axis.size - axis.GetFirstCell(tile));
  }
  return placement;
}

// The halo at `index`, which is -1 or the tile's size, along an axis whose sites are `pitch` apart.
void AddHaloPermutations(const Axis& axis, Boundary boundary, int64_t index, int64_t pitch,
                         std::vector<HaloPermutation>& permutations) {
  constexpr int kLanesPerBlock = 4;
  const int width = GetLaneCount();
  for (int first = 0; first < kTileCount; first += width) {
    // Source distance -> (output lane -> source lane).
    std::map<int64_t, std::map<int, int>> lane_maps;
    for (int lane = first; lane < first + width; ++lane) {
      const int64_t beyond = axis.GetFirstCell(axis.GetTile(lane)) + index;
      const int64_t cell = boundary == Boundary::kPeriodic
                               ? (beyond + axis.cell_count) % axis.cell_count
                               : std::clamp<int64_t>(beyond, 0, axis.cell_count - 1);
      const int owner = static_cast<int>(cell / axis.size);
      const int source = lane + axis.GetLane(owner) - axis.GetLane(axis.GetTile(lane));
      const int64_t site = (cell - axis.GetFirstCell(owner) - index) * pitch;
      lane_maps[site + source - source % width - first][lane - first] = source % width;
    }
    HaloPermutation permutation = {.first = index * pitch + first};
    for (int count = 0; const auto& [distance, lanes] : lane_maps) {
      permutation.has_second = count++ > 0;
      HaloPermutation::Source& source = permutation.sources[permutation.has_second ? 1 : 0];
      source.distance = distance;
      permutation.second_mask = {};
      for (const auto& [lane, source_lane] : lanes) {
        source.lanes[lane] = source_lane;
        permutation.second_mask[lane] = -1;
        permutation.crosses_blocks |= lane / kLanesPerBlock != source_lane / kLanesPerBlock;
      }
      if (!permutation.has_second && lane_maps.size() > 1) continue;
      permutations.push_back(permutation);
      // Any further source is blended into what is there by then.
      permutation.sources[0].distance = 0;
      std::iota(permutation.sources[0].lanes.begin(), permutation.sources[0].lanes.begin() + width,
                0);
    }
  }
}

// Calls `copy(index in the plane, index in the grid)` for every cell of every tile.
template <typename Copy>
void ForEachCell(const Lattice& lattice, Copy copy) {
  const int64_t columns = lattice.column_count;
  for (int64_t row = 0; row < lattice.row_count; ++row) {
    for (int lane = 0; lane < kTileCount; ++lane) {
      const int64_t site = row * lattice.stride + lane;
      const int64_t cell = (lattice.vertical.first_cell[lane] + row) * lattice.width +
                           lattice.horizontal.first_cell[lane];
      HWY_UNROLL(4)
      for (int64_t column = 0; column < columns; ++column) {
        copy(site + column * kTileCount, cell + column);
      }
    }
  }
}

}  // namespace

Lattice::Lattice(int64_t grid_height, int64_t grid_width, Boundary boundary)
    : height(grid_height), width(grid_width) {
  const Axis x{
      .cell_count = width, .tile_count = ChooseTileColumns(height, width), .lane_stride = 1};
  const Axis y{
      .cell_count = height, .tile_count = kTileCount / x.tile_count, .lane_stride = x.tile_count};
  row_count = y.size;
  column_count = x.size;
  vertical = ComputePlacement(y);
  horizontal = ComputePlacement(x);
  stride = (column_count + 2) * kTileCount;
  plane_size = (row_count + 3) * stride;
  rows_per_block = std::clamp<int64_t>(256 / column_count, 1, row_count);
  for (const int64_t column : {int64_t{-1}, column_count})
    AddHaloPermutations(x, boundary, column, kTileCount, side_permutations);
  for (const int64_t row : {int64_t{-1}, row_count})
    AddHaloPermutations(y, boundary, row, stride, end_permutations);
}

int64_t Lattice::ChooseBandCount() const {
  // A smaller band takes less time than dispatching it to another thread.
  constexpr int64_t kMinSites = 2048;
  constexpr int64_t kMinRows = 4;
  return std::clamp<int64_t>(std::min(row_count * column_count / kMinSites, row_count / kMinRows),
                             1, GetCoreCount());
}

Planes::Planes(const Lattice& lattice, int count)
    : lattice_(&lattice), count_(count), values_(hwy::AllocateAligned<float>(GetOffset(count))) {
  std::fill_n(values_.get(), GetOffset(count), 0.0F);
}

void Planes::SetPlane(int plane, std::span<const float> values) {
  ForEachCell(*lattice_, [&, sites = (*this)[plane]](int64_t site, int64_t cell) {
    sites[site] = values[cell];
  });
}

void Planes::CopyTo(std::span<float> values) const {
  for (int plane = 0; plane < count_; ++plane) {
    float* const cells = &values[plane * lattice_->height * lattice_->width];
    ForEachCell(*lattice_, [cells, sites = (*this)[plane]](int64_t site, int64_t cell) {
      cells[cell] = sites[site];
    });
  }
}

void Planes::CopyFrom(const Planes& other) {
  for (int plane = 0; plane < count_; ++plane) {
    std::copy_n(other[plane], lattice_->row_count * lattice_->stride, (*this)[plane]);
  }
}

}  // namespace onset::simulation
