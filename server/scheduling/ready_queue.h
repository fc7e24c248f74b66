// The order in which tasks start. Not thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "storage/jobs.h"

namespace onset {

// The user with the fewest running tasks goes first. One user's jobs go by priority, and
// round-robin at equal priority, so a small study never waits for a whole sweep.
class ReadyQueue {
 public:
  struct Task {
    int64_t job = 0;
    std::string owner;
    storage::Claim claim;
  };

  void AddTasks(const storage::ReadyTasks& tasks);
  void DropJob(int64_t job);
  // The next task that needs at most `memory` bytes and whose job is not in `excluded_jobs`. It
  // counts as running until ReleaseCore.
  std::optional<Task> PopTask(int64_t memory, const std::set<int64_t>& excluded_jobs);
  void ReleaseCore(const std::string& owner);
  // 0 for no limit.
  void LimitCores(const std::string& owner, int cores);
  // How many more cores the user's limit allows.
  int CountSpareCores(const std::string& owner) const;

  int64_t size() const { return size_; }
  // The tasks that the core limits allow to start now.
  int64_t CountStartableTasks() const;

 private:
  // (-priority, sequence number), in ascending order.
  using Rank = std::pair<int64_t, int64_t>;
  struct User {
    std::map<Rank, int64_t> jobs;
    int64_t queued_count = 0;
    int running_count = 0;
    int max_cores = 0;
    int64_t last_sequence = 0;
  };
  struct QueuedJob {
    std::string owner;
    Rank rank;
    int64_t memory = 0;
    std::deque<storage::Claim> claims;
  };

  std::map<std::string, User> users_;
  std::unordered_map<int64_t, QueuedJob> jobs_;
  int64_t sequence_ = 0;
  int64_t size_ = 0;
};

}  // namespace onset
