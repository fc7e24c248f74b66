// Runs whose conditions drift are analysed as short windows, each at its mean conditions.
#pragma once

#include "onset/v1/result.pb.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset {

// Splits `run`, described by `row`, into consecutive windows. Their parameters are means over the
// row's ramp, if it has one. The period of the feature `signal` sets their length.
learning::Trajectories SplitIntoWindows(const learning::Trajectory& run, const v1::Run& row,
                                        int signal);

}  // namespace onset
