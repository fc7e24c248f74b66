// Transformations of a run's features: (time, feature).
#pragma once

#include "base/array.h"
#include "base/random.h"

namespace onset {

// Multiplies each value by 1 + level * N(0, 1).
void AddRelativeNoise(Array<float>& series, double level, Random random);

// A centred moving average over `window` frames; an even window weights its end frames by 1/2. The
// window shrinks near the ends of `series`, so that a linear trend is preserved.
void SmoothSeries(Array<float>& series, int window);

}  // namespace onset
