// Statistics over the forecasts of an ensemble's members. `forecasts` is not empty, and each has
// shape (time, feature), with NaN rows after divergence.
#pragma once

#include <optional>
#include <span>

#include "base/array.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset::learning {

// (time, feature, 3): the mean, the mean - 2 standard deviations, and the mean + 2 standard
// deviations. It ends before the first time at which a member is NaN.
Array<double> ComputeForecastBands(std::span<const Array<double>> forecasts);

// Each feature's median at the last time over the finite members, or nullopt if there are none.
std::optional<Vector> ComputeMedianFinalState(std::span<const Array<double>> forecasts);

}  // namespace onset::learning
