// Classification metrics. Labels count from 0, and a negative prediction marks an untested sample.
#pragma once

#include <span>

#include "base/random.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

// The number of samples, by (true label, predicted label).
Matrix ComputeConfusion(std::span<const int> labels, std::span<const int> predicted);

// The mean of 2 TP / (2 TP + FP + FN) over the classes that occur or are predicted.
double ComputeMacroF1(const Matrix& confusion);

double ComputeAccuracy(const Matrix& confusion);

// The bootstrap standard error of the macro-F1 score.
double EstimateMacroF1Error(const Matrix& confusion, Random random);

}  // namespace onset
