// Synthesis of an image from its scattering coefficients.
#pragma once

#include <vector>

#include "base/progress.h"
#include "base/random.h"
#include "workers/numerics/features/scattering.h"

namespace onset {

// `value` is the target for the mean coefficient of `paths`, which all have the same order.
struct ScatteringTarget {
  std::vector<ScatteringPath> paths;
  double value = 0;
};

struct ReconstructionOptions {
  ScatteringOptions scattering;
  int max_iterations = 300;
};

struct Reconstruction {
  // (height, width)
  std::vector<float> image;
  // |coefficients - targets| / |targets|, over the targets of orders 1 and 2.
  double error = 0;
  int iteration_count = 0;
};

// Minimises the error by L-BFGS, from white noise. The result is not unique: the coefficients are
// invariant to a translation of the image and to a reflection of its values about their mean.
absl::StatusOr<Reconstruction> ReconstructImage(const ReconstructionOptions& options,
                                                const std::vector<ScatteringTarget>& targets,
                                                Random random, const Progress& progress);

}  // namespace onset
