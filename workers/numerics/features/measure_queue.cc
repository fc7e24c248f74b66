#include "workers/numerics/features/measure_queue.h"

#include <algorithm>

#include "workers/numerics/execution/parallel.h"

namespace onset {

MeasureQueue::MeasureQueue(Measurer measurer, int64_t pixel_count) : pixel_count_(pixel_count) {
  measurers_.push_back(std::move(measurer));
}

void MeasureQueue::AddFrame(std::span<const float> frame, std::span<const float> mask,
                            std::span<float> values) {
  // Less than this is not worth handing to another thread.
  constexpr int64_t kMinValuesPerThread = 1 << 16;
  const int64_t thread_count = GetMaxThreads(pixel_count_);
  if (thread_count == 1) return measurers_[0].MeasureFrame(frame, mask, values);
  if (pending_count_ == std::ssize(entries_)) entries_.emplace_back();
  Entry& entry = entries_[pending_count_++];
  entry.frame.assign(frame.begin(), frame.end());
  entry.mask = mask;
  entry.values = values;
  if (pending_count_ >= thread_count * (1 + kMinValuesPerThread / std::ssize(frame))) Flush();
}

void MeasureQueue::Flush() {
  const int64_t thread_count = std::min(pending_count_, GetMaxThreads(pixel_count_));
  while (std::ssize(measurers_) < thread_count) measurers_.push_back(measurers_[0]);
  ParallelFor(thread_count, [&](int64_t thread) {
    for (int64_t i = thread; i < pending_count_; i += thread_count) {
      measurers_[thread].MeasureFrame(entries_[i].frame, entries_[i].mask, entries_[i].values);
    }
  });
  pending_count_ = 0;
}

}  // namespace onset
