// Limits the coordinator's concurrent expensive operations, in total and for each user.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "absl/status/status.h"

namespace onset {

// Thread-safe.
class ConcurrencyLimiter {
 public:
  ConcurrencyLimiter(int total_limit, int user_limit)
      : total_limit_(total_limit), user_limit_(user_limit) {}

  // Waits for a slot, which goes to the least recently served user, then calls `work`. Returns
  // CancelledError if `is_cancelled` returns true during the wait.
  absl::Status RunInSlot(const std::string& user, const std::function<bool()>& is_cancelled,
                         const std::function<absl::Status()>& work);

 private:
  struct UserState {
    int running_count = 0;
    int waiting_count = 0;
    // The value of started_count_ when their last work started.
    int64_t last_start = 0;
  };

  // Needs mutex_.
  bool CanStart(const UserState& user) const;

  const int total_limit_;
  const int user_limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int running_count_ = 0;
  int64_t started_count_ = 0;
  std::map<std::string, UserState> users_;
};

}  // namespace onset
