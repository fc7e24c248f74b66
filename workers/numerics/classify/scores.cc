#include "workers/numerics/classify/scores.h"

#include <algorithm>
#include <cmath>

namespace onset {

Matrix ComputeConfusion(std::span<const int> labels, std::span<const int> predicted) {
  const int class_count = std::max(std::ranges::max(labels), std::ranges::max(predicted)) + 1;
  Matrix confusion(class_count, class_count);
  for (size_t i = 0; i < labels.size(); ++i) {
    if (predicted[i] >= 0) ++confusion(labels[i], predicted[i]);
  }
  return confusion;
}

double ComputeMacroF1(const Matrix& confusion) {
  double sum = 0;
  int class_count = 0;
  for (int i = 0; i < confusion.row_count; ++i) {
    double involved = 0;
    for (int j = 0; j < confusion.row_count; ++j) involved += confusion(i, j) + confusion(j, i);
    if (involved == 0) continue;
    sum += 2 * confusion(i, i) / involved;
    ++class_count;
  }
  return sum / class_count;
}

double ComputeAccuracy(const Matrix& confusion) {
  double correct_count = 0;
  for (int i = 0; i < confusion.row_count; ++i) correct_count += confusion(i, i);
  return correct_count / std::reduce(confusion.values.begin(), confusion.values.end());
}

double EstimateMacroF1Error(const Matrix& confusion, Random random) {
  constexpr int kResampleCount = 200;
  std::vector<size_t> cells;
  for (size_t cell = 0; cell < confusion.values.size(); ++cell) {
    cells.insert(cells.end(), static_cast<size_t>(confusion.values[cell]), cell);
  }
  const double score = ComputeMacroF1(confusion);
  double variance = 0;
  for (int trial = 0; trial < kResampleCount; ++trial) {
    Matrix resampled(confusion.row_count, confusion.column_count);
    for (size_t i = 0; i < cells.size(); ++i)
      ++resampled.values[cells[random.DrawIndex(std::ssize(cells))]];
    variance += std::pow(ComputeMacroF1(resampled) - score, 2) / kResampleCount;
  }
  return std::sqrt(variance);
}

}  // namespace onset
