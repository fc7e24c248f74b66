#include "server/concurrency_limiter.h"

#include <algorithm>
#include <chrono>

#include "absl/cleanup/cleanup.h"

namespace onset {

bool ConcurrencyLimiter::CanStart(const UserState& user) const {
  const auto has_priority = [&](const auto& entry) {
    const UserState& other = entry.second;
    return other.waiting_count > 0 && other.running_count < user_limit_ &&
           other.last_start < user.last_start;
  };
  return running_count_ < total_limit_ && user.running_count < user_limit_ &&
         std::ranges::none_of(users_, has_priority);
}

absl::Status ConcurrencyLimiter::RunInSlot(const std::string& user,
                                           const std::function<bool()>& is_cancelled,
                                           const std::function<absl::Status()>& work) {
  constexpr std::chrono::milliseconds kPollInterval(100);
  std::unique_lock lock(mutex_);
  UserState& state = users_[user];
  ++state.waiting_count;
  while (!changed_.wait_for(lock, kPollInterval, [&] { return CanStart(state); })) {
    if (!is_cancelled()) continue;
    --state.waiting_count;
    return absl::CancelledError("the request was cancelled");
  }
  --state.waiting_count;
  ++state.running_count;
  ++running_count_;
  state.last_start = ++started_count_;
  changed_.notify_all();
  lock.unlock();
  const absl::Cleanup free_slot = [&] {
    lock.lock();
    --running_count_;
    --state.running_count;
    changed_.notify_all();
  };
  return is_cancelled() ? absl::CancelledError("the request was cancelled") : work();
}

}  // namespace onset
