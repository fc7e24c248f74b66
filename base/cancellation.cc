#include "base/cancellation.h"

#include <utility>

namespace onset {
namespace {

thread_local CancellationScope* innermost_scope = nullptr;

}  // namespace

CancellationScope::CancellationScope(std::function<bool()> is_cancelled)
    : is_cancelled_(std::move(is_cancelled)), outer_(std::exchange(innermost_scope, this)) {}

CancellationScope::~CancellationScope() { innermost_scope = outer_; }

Progress CancellationScope::GetProgress() {
  if (innermost_scope == nullptr) return IgnoreProgress;
  return [scope = innermost_scope](double) { return !scope->PollCancellation(); };
}

bool CancellationScope::PollCancellation() {
  constexpr std::chrono::milliseconds kPollInterval(5);
  if (const Clock::time_point now = Clock::now(); now >= next_poll_.load()) {
    next_poll_ = now + kPollInterval;
    if (is_cancelled_()) was_cancelled_ = true;
  }
  return was_cancelled_;
}

}  // namespace onset
