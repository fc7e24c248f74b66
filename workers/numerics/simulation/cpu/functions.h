// The functions that a reaction may call, in single precision.
#pragma once

#include <cstdint>

#include "workers/numerics/formula/graph.h"

namespace onset::simulation {

// a[i] = op(a[i], b[i]) for i < `count`, which is a multiple of kTileCount.
void ApplyFunction(formula::Op op, int64_t count, float* a, const float* b);

}  // namespace onset::simulation
