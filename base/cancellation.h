// Cancellation of planning and replays, which run deep inside calls that take no Progress.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "base/progress.h"

namespace onset {

// During its lifetime, long loops started by its thread return a CancelledError soon after
// `is_cancelled` returns true. That function is called every few milliseconds, from any thread.
class CancellationScope {
 public:
  explicit CancellationScope(std::function<bool()> is_cancelled);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  // Returns false once the calling thread's innermost scope is cancelled; always true without a
  // scope. The result must not outlive that scope.
  static Progress GetProgress();

 private:
  using Clock = std::chrono::steady_clock;

  bool PollCancellation();

  const std::function<bool()> is_cancelled_;
  CancellationScope* const outer_;
  std::atomic<Clock::time_point> next_poll_ = Clock::time_point();
  std::atomic<bool> was_cancelled_ = false;
};

}  // namespace onset
