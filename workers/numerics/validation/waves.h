// Detects waves, which cancel in an image's mean, by the phase differences between small regions.
#pragma once

#include "workers/numerics/learning/trajectories.h"
#include "workers/numerics/validation/options.h"

namespace onset::validation {

// The features of `run` are the means of small regions of one channel. Returns each region's late
// amplitude if regions keep oscillating out of phase, and otherwise zeros.
Vector MeasureWaveAmplitudes(const learning::Trajectory& run,
                             const ValidationOptions& options = {});

}  // namespace onset::validation
