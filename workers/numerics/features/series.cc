#include "workers/numerics/features/series.h"

#include <algorithm>

namespace onset {

void AddRelativeNoise(Array<float>& series, double level, Random random) {
  if (level == 0) return;
  for (float& value : series.values) value *= static_cast<float>(1 + level * random.DrawNormal());
}

void SmoothSeries(Array<float>& series, int window) {
  if (window <= 1) return;
  const int64_t frame_count = series.row_count();
  const int64_t column_count = series.row_size();
  // sums[t] is the sum of the frames before t.
  std::vector<double> sums(frame_count + 1);
  for (int64_t column = 0; column < column_count; ++column) {
    float* values = series.values.data() + column;
    for (int64_t t = 0; t < frame_count; ++t) sums[t + 1] = sums[t] + values[t * column_count];
    for (int64_t t = 0; t < frame_count; ++t) {
      const int64_t margin = std::min(t, frame_count - 1 - t);
      const int64_t outer = std::min<int64_t>(window / 2, margin);
      const int64_t inner = std::min<int64_t>((window - 1) / 2, margin);
      const double sum =
          (sums[t + outer + 1] - sums[t - outer]) + (sums[t + inner + 1] - sums[t - inner]);
      values[t * column_count] =
          static_cast<float>(sum / static_cast<double>(2 * (outer + inner + 1)));
    }
  }
}

}  // namespace onset
