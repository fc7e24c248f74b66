#include "server/scheduling/ready_queue.h"

#include <algorithm>
#include <limits>

namespace onset {

void ReadyQueue::AddTasks(const storage::ReadyTasks& tasks) {
  User& user = users_[tasks.owner];
  const auto [entry, added] = jobs_.try_emplace(tasks.job);
  QueuedJob& job = entry->second;
  if (added) {
    job = {tasks.owner, {-int64_t{tasks.priority}, ++sequence_}, tasks.memory, {}};
    user.jobs[job.rank] = tasks.job;
  }
  job.claims.insert(job.claims.end(), tasks.claims.begin(), tasks.claims.end());
  user.queued_count += std::ssize(tasks.claims);
  size_ += std::ssize(tasks.claims);
}

void ReadyQueue::DropJob(int64_t job) {
  const auto entry = jobs_.find(job);
  if (entry == jobs_.end()) return;
  User& user = users_[entry->second.owner];
  user.jobs.erase(entry->second.rank);
  user.queued_count -= std::ssize(entry->second.claims);
  size_ -= std::ssize(entry->second.claims);
  jobs_.erase(entry);
}

std::optional<ReadyQueue::Task> ReadyQueue::PopTask(int64_t memory,
                                                    const std::set<int64_t>& excluded_jobs) {
  User* chosen = nullptr;
  int64_t id = 0;
  for (auto& [name, user] : users_) {
    if (user.max_cores > 0 && user.running_count >= user.max_cores) continue;
    if (chosen != nullptr && std::pair(user.running_count, user.last_sequence) >=
                                 std::pair(chosen->running_count, chosen->last_sequence)) {
      continue;
    }
    const auto fitting = std::ranges::find_if(user.jobs, [&](const auto& ranked) {
      return jobs_.at(ranked.second).memory <= memory && !excluded_jobs.contains(ranked.second);
    });
    if (fitting == user.jobs.end()) continue;
    chosen = &user;
    id = fitting->second;
  }
  if (chosen == nullptr) return std::nullopt;

  QueuedJob& job = jobs_.at(id);
  Task task = {id, job.owner, job.claims.front()};
  job.claims.pop_front();
  --size_;
  --chosen->queued_count;
  ++chosen->running_count;
  chosen->jobs.erase(job.rank);
  chosen->last_sequence = job.rank.second = ++sequence_;
  if (job.claims.empty()) {
    jobs_.erase(id);
  } else {
    chosen->jobs[job.rank] = id;
  }
  return task;
}

void ReadyQueue::ReleaseCore(const std::string& owner) { --users_[owner].running_count; }

void ReadyQueue::LimitCores(const std::string& owner, int cores) {
  users_[owner].max_cores = cores;
}

int ReadyQueue::CountSpareCores(const std::string& owner) const {
  const User& user = users_.at(owner);
  return user.max_cores == 0 ? std::numeric_limits<int>::max()
                             : std::max(0, user.max_cores - user.running_count);
}

int64_t ReadyQueue::CountStartableTasks() const {
  int64_t count = 0;
  for (const auto& [name, user] : users_) {
    count += user.max_cores == 0
                 ? user.queued_count
                 : std::clamp<int64_t>(user.max_cores - user.running_count, 0, user.queued_count);
  }
  return count;
}

}  // namespace onset
