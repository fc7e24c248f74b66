// Data parallelism within one task. No result may depend on the core count.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/progress.h"

namespace onset {

// The number of cores that this process may use: 1 by default and inside ParallelFor, and at most
// the number available. Any thread may set it, even during a parallel loop.
int GetCoreCount();
void SetCores(int core_count);

// Calls `work` with 0, ..., count - 1, in any order, and waits for all calls. Each call has the
// caller's floating-point settings.
void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> work);

// As above, but calls `progress` before each item, from one thread at a time. If that returns
// false, skips the remaining items and returns false.
bool ParallelFor(int64_t count, const Progress& progress, absl::FunctionRef<void(int64_t)> work);

// Returns work(0), ..., work(count - 1).
template <typename Work>
auto ParallelMap(int64_t count, Work work) {
  std::vector<decltype(work(count))> results(count);
  ParallelFor(count, [&](int64_t i) { results[i] = work(i); });
  return results;
}

}  // namespace onset
