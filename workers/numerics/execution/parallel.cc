#include "workers/numerics/execution/parallel.h"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <mutex>

namespace onset {
namespace {

std::atomic<int> core_limit = 1;
// Inside ParallelFor the cores are already in use.
thread_local bool is_nested = false;

class ScopedNesting {
 public:
  ScopedNesting() { is_nested = true; }
  ~ScopedNesting() { is_nested = false; }
  ScopedNesting(const ScopedNesting&) = delete;
  ScopedNesting& operator=(const ScopedNesting&) = delete;
};

}  // namespace

int GetCoreCount() { return is_nested ? 1 : core_limit.load(std::memory_order_relaxed); }

void SetCores(int core_count) {
  core_limit = std::clamp(core_count, 1, tbb::info::default_concurrency());
}

void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> work) {
  const int64_t thread_count = std::min<int64_t>(count, GetCoreCount());
  if (thread_count <= 1) {
    for (int64_t i = 0; i < count; ++i) work(i);
    return;
  }
  // Each thread starts on the same item as last time, whose data its cache still holds.
  std::atomic<int64_t> next = thread_count;
  const auto run_items = [&](int64_t first) {
    const ScopedNesting nesting;
    for (int64_t i = first; i < count; i = next++) work(i);
  };
  tbb::task_group_context context(tbb::task_group_context::isolated,
                                  tbb::task_group_context::fp_settings);
  tbb::parallel_for(int64_t{0}, thread_count, run_items, tbb::static_partitioner(), context);
}

bool ParallelFor(int64_t count, const Progress& progress, absl::FunctionRef<void(int64_t)> work) {
  std::mutex mutex;
  double started_count = 0;
  bool is_running = true;
  const auto report_progress = [&] {
    const std::lock_guard lock(mutex);
    return is_running = is_running && progress(started_count++ / static_cast<double>(count));
  };
  ParallelFor(count, [&](int64_t i) {
    if (report_progress()) work(i);
  });
  return is_running;
}

}  // namespace onset
