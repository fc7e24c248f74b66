// A permutation test of whether measurements depend on a parameter.
#pragma once

#include <vector>

#include "workers/numerics/linalg/matrix.h"

namespace onset::statistics {

// The p-value of the hypothesis that the runs are exchangeable: that none of `measurements`, each
// of which has a value for every one of the ascending `positions`, depends on the position.
//
// The statistic is the largest, over the measurements, of the rank correlation with the position
// and the rank correlation between neighbours. It is compared with its values under 1,999 fixed
// permutations of whole runs, so the p-value needs no correction for the number of measurements.
double ComputeDependencePValue(const Vector& positions, const std::vector<Vector>& measurements);

}  // namespace onset::statistics
