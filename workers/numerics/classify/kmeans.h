#pragma once

#include <vector>

#include "base/random.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

// The cluster of each row of the non-empty `samples`: the best of ten runs of Lloyd's algorithm
// with k-means++ initialisation. Clusters are numbered by the ascending sum of their centres'
// coordinates. There are fewer than `count` if there are fewer distinct samples.
std::vector<int> RunKMeans(const Matrix& samples, int count, Random random);

}  // namespace onset
