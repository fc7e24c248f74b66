// Measures a stream of frames in parallel.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/features/measurer.h"

namespace onset {

class MeasureQueue {
 public:
  // `pixel_count` is that of one channel.
  MeasureQueue(Measurer measurer, int64_t pixel_count);

  // As Measurer::MeasureFrame, but `values` may be written as late as the next Flush. `values` and
  // `mask` must remain valid until then.
  void AddFrame(std::span<const float> frame, std::span<const float> mask, std::span<float> values);
  void Flush();

 private:
  struct Entry {
    std::vector<float> frame;
    std::span<const float> mask;
    std::span<float> values;
  };

  int64_t pixel_count_;
  std::vector<Measurer> measurers_;
  // The first `pending_count_` are pending. The others are kept to reuse their buffers.
  std::vector<Entry> entries_;
  int64_t pending_count_ = 0;
};

}  // namespace onset
