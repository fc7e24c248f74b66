// Classification by libsvm's support vector machine, with a Gaussian kernel on standardised inputs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "base/random.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

// The fold, and the prediction, of a sample that is used only for training.
inline constexpr int kUntested = -1;

struct SvmOptions {
  // C, with gamma = 1 / inputs. If absent, both are chosen within each training set.
  std::optional<double> penalty;
};

// Assigns the samples of each class round-robin to folds 0 to `count` - 1.
std::vector<int> AssignStratifiedFolds(std::span<const int> labels, int count, Random random);

// Predicts the label of each row of `inputs` by an SVM that was standardised, tuned and trained on
// the samples outside that row's fold. No fold may contain all the samples.
absl::StatusOr<std::vector<int>> PredictByFold(const Matrix& inputs, std::span<const int> labels,
                                               std::span<const int> folds,
                                               const SvmOptions& options, Random random,
                                               const Progress& progress);

}  // namespace onset
