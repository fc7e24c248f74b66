// The SQLite store: many readers, and one writer that commits in groups. Thread-safe.
#pragma once

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"

namespace onset::storage {

class Database;

class Store {
 public:
  using Operation = std::function<absl::Status(Database&)>;
  using Callback = std::function<void(const absl::Status&)>;

  // Creates or migrates the database. The caller must hold the StoreLock.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& file);
  // Finishes the queued writes.
  ~Store();

  // Calls `read` on one snapshot of the committed data. `read` returns a Status or a StatusOr.
  template <typename Function>
  auto Read(Function read) {
    std::invoke_result_t<Function, Database&> result = absl::UnknownError("");
    const absl::Status status = ReadSnapshot([&](Database& db) {
      result = read(db);
      return absl::OkStatus();
    });
    if (!status.ok()) result = status;
    return result;
  }

  // Queues `write`, which is atomic: an error rolls it back. It may be called more than once.
  // `done` is called on the writer thread after the commit is on disk, in queue order. `bytes` is
  // the memory that `write` holds.
  void PostWrite(Operation write, Callback done, int64_t bytes = 0);

  // PostWrite, then waits for the commit. A full disk gives ResourceExhaustedError.
  absl::Status Write(const Operation& write);

  // Waits until the queued writes hold less than 16 MiB.
  void WaitForQueueSpace();

  // Waits until `deadline` for an event after `cursor`. Returns the latest cursor.
  int64_t WaitForEvent(int64_t cursor, std::chrono::steady_clock::time_point deadline);

  // Calls `work` on a new connection.
  absl::Status RunOutsideTransaction(const Operation& work);

  // Calls `read` on a database file that no process writes. It creates no file beside it.
  static absl::Status ReadBackup(const std::filesystem::path& file, const Operation& read);

  const std::filesystem::path& file() const { return file_; }

 private:
  struct PendingWrite {
    Operation write;
    Callback done;
    int64_t bytes;
  };

  Store(std::filesystem::path file, std::unique_ptr<Database> writer);
  absl::Status ReadSnapshot(const Operation& read);
  void WriteUntilClosed();
  void CommitGroup(std::span<PendingWrite> group);

  const std::filesystem::path file_;
  const std::unique_ptr<Database> writer_;

  std::mutex readers_mutex_;
  std::condition_variable reader_returned_;
  std::vector<std::unique_ptr<Database>> idle_readers_;
  int busy_reader_count_ = 0;

  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable drained_;
  std::condition_variable event_committed_;
  std::vector<PendingWrite> queue_;
  int64_t queued_bytes_ = 0;
  int64_t last_event_ = 0;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace onset::storage
