// The simulator's SIMD loops. Neither a cell's arithmetic nor the order of any sum depends on the
// lane count, so all targets with fused multiply-add give bit-identical results.
#pragma once

#include <span>

#include "workers/numerics/simulation/cpu/lattice.h"

namespace onset::simulation {

// The vector width in floats on this processor; at most kTileCount.
int GetLaneCount();

// Whether this processor fuses multiply-adds and flushes denormals. If not, its results are not
// bit-identical to those of other processors.
bool HasReferenceArithmetic();

// `site_count` sites that are `step` floats apart, in each of `plane_count` planes.
struct SiteRange {
  float* first;
  int64_t site_count;
  int64_t step;
  int plane_count;
  int64_t plane_size;
};

// Fills the halo sites adjacent to `line`.
void PermuteHalos(std::span<const HaloPermutation> permutations, const SiteRange& line);
// The first fills rows -1 and `row_count`, the second the entire halo.
void FillEndHalos(Planes& planes);
void FillHalos(Planes& planes);

// Maximum norms over a range of rows of one plane; NaN if any cell is NaN.
struct StepNorms {
  float value;   // after
  float change;  // after - before
  float error;   // after - (2·halfway - before), which is of one order lower
};

StepNorms MeasureStep(const Lattice& lattice, int64_t row_count, const float* before,
                      const float* halfway, const float* after);

// With Y2 = y + h/2·f(y), Y3 = y + h/2·f(Y2), Y4 = y + h·f(Y3) and Z = Y4 + h/2·f(Y4), the
// classical Runge-Kutta step is (Y2 + 2·Y3 + Z - y) / 3. It overwrites `z`; the norms use Y3 as
// `halfway`.
StepNorms FinishRk4(const Lattice& lattice, int64_t row_count, const float* y, const float* y2,
                    const float* y3, float* z);

double ComputePlaneMean(const Lattice& lattice, const float* plane);

}  // namespace onset::simulation
