// Dark, saturated or spiking frames in a series of measurements.
#pragma once

#include <span>
#include <vector>

#include "base/array.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

// Interpolates over each bad frame of `series`, and returns their indices. A frame is bad if it is
// far outside the range of the series, or an isolated outlier from a local cubic.
std::vector<int> RepairBadFrames(std::span<double> series);

// One feature of `values`, which is (time, feature).
Vector ExtractColumn(const Array<float>& values, int feature);

}  // namespace onset
