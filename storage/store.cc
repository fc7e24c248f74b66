#include "storage/store.h"

#include <sqlite3.h>
#include <unistd.h>

#include <future>

#include "base/atomic_file.h"
#include "base/status.h"
#include "storage/database.h"
#include "storage/schema.h"
#include "storage/store_directory.h"

namespace onset::storage {
namespace {

constexpr int64_t kMaxQueuedBytes = 16 << 20;
constexpr int kMaxReaders = 8;

template <typename Function>
absl::Status CatchSqliteErrors(Function function) {
  try {
    return function();
  } catch (const SQLite::Exception& error) {
    switch (error.getErrorCode()) {
      case SQLITE_FULL:
      case SQLITE_IOERR:
        return MakeError(absl::StatusCode::kResourceExhausted,
                         "the store's disk is full or failing ({})", error.what());
      case SQLITE_INTERRUPT:
        return absl::CancelledError("the request was cancelled");
      case SQLITE_CORRUPT:
      case SQLITE_NOTADB:
        return MakeError(absl::StatusCode::kDataLoss, "the store is corrupt: {}", error.what());
      default:
        return MakeError(absl::StatusCode::kInternal, "the store: {}", error.what());
    }
  }
}

absl::Status RunTransaction(Database& db, const Store::Operation& operation) {
  const absl::Status status = CatchSqliteErrors([&] {
    db.Execute("BEGIN");
    ONSET_RETURN_IF_ERROR(operation(db));
    db.Execute("COMMIT");
    return absl::OkStatus();
  });
  if (db.in_transaction()) {
    CatchSqliteErrors([&] {
      db.Execute("ROLLBACK");
      return absl::OkStatus();
    }).IgnoreError();
  }
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& file) {
  // SQLite gives its log the permissions of the database, so that is made private first.
  if (!std::filesystem::exists(file)) close(OpenPrivateFile(file));
  std::unique_ptr<Database> writer;
  ONSET_RETURN_IF_ERROR(AddErrorContext(
      file.string(), CatchSqliteErrors([&] {
        writer = std::make_unique<Database>(file, SQLite::OPEN_READWRITE);
        ONSET_RETURN_IF_ERROR(CheckVersion(*writer));
        if (*writer->QueryValue("PRAGMA page_count") == 0) {
          writer->ExecuteScript("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL");
        }
        writer->ExecuteScript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF;"
            "PRAGMA cache_size = -16384;"
            "PRAGMA journal_size_limit = 16777216");
        MigrateSchema(*writer);
        return absl::OkStatus();
      })));
  return std::unique_ptr<Store>(new Store(file, std::move(writer)));
}

Store::Store(std::filesystem::path file, std::unique_ptr<Database> writer)
    : file_(std::move(file)), writer_(std::move(writer)), thread_([this] { WriteUntilClosed(); }) {}

Store::~Store() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  queued_.notify_one();
  thread_.join();
}

absl::Status Store::ReadSnapshot(const Operation& read) {
  std::unique_ptr<Database> reader;
  {
    std::unique_lock lock(readers_mutex_);
    reader_returned_.wait(lock, [&] { return busy_reader_count_ < kMaxReaders; });
    ++busy_reader_count_;
    if (!idle_readers_.empty()) {
      reader = std::move(idle_readers_.back());
      idle_readers_.pop_back();
    }
  }
  const absl::Status status = CatchSqliteErrors([&] {
    if (!reader) reader = std::make_unique<Database>(file_, SQLite::OPEN_READONLY);
    return RunTransaction(*reader, read);
  });
  const std::lock_guard lock(readers_mutex_);
  if (reader) idle_readers_.push_back(std::move(reader));
  --busy_reader_count_;
  reader_returned_.notify_one();
  return status;
}

absl::Status Store::RunOutsideTransaction(const Operation& work) {
  return CatchSqliteErrors([&] {
    Database db(file_, SQLite::OPEN_READWRITE);
    return work(db);
  });
}

absl::Status Store::ReadBackup(const std::filesystem::path& file, const Operation& read) {
  std::string uri = "file:";
  for (const unsigned char byte : absolute(file).string()) {
    uri += byte == '/' ? "/" : fmt::format("%{:02X}", byte);
  }
  return CatchSqliteErrors([&] {
    Database db(uri + "?immutable=1", SQLite::OPEN_READONLY | SQLite::OPEN_URI);
    return read(db);
  });
}

void Store::PostWrite(Operation write, Callback done, int64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back({std::move(write), std::move(done), bytes});
    queued_bytes_ += bytes;
  }
  queued_.notify_one();
}

absl::Status Store::Write(const Operation& write) {
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> committed = outcome->get_future();
  PostWrite(std::cref(write),
            [outcome](const absl::Status& status) { outcome->set_value(status); });
  return committed.get();
}

void Store::WaitForQueueSpace() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [&] { return queued_bytes_ < kMaxQueuedBytes; });
}

int64_t Store::WaitForEvent(int64_t cursor, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  event_committed_.wait_until(lock, deadline, [&] { return last_event_ > cursor; });
  return last_event_;
}

void Store::WriteUntilClosed() {
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [&] { return is_closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    std::vector<PendingWrite> group = std::exchange(queue_, {});
    const int64_t bytes = queued_bytes_;
    lock.unlock();
    CommitGroup(group);
    group.clear();
    lock.lock();
    queued_bytes_ -= bytes;
    drained_.notify_all();
  }
}

void Store::CommitGroup(std::span<PendingWrite> group) {
  while (!group.empty()) {
    // A failure rolls back the whole transaction, so the writes before it are tried again without
    // it, and then it is tried alone.
    size_t count = group.size();
    size_t reached = 0;
    int64_t last_event = 0;
    const Operation write_all = [&](Database& db) {
      for (reached = 0; reached < count; ++reached) ONSET_RETURN_IF_ERROR(group[reached].write(db));
      last_event = *db.QueryValue("SELECT max(id) FROM events");
      return absl::OkStatus();
    };
    absl::Status status = RunTransaction(*writer_, write_all);
    while (!status.ok() && count > 1) {
      count = reached < count ? std::max<size_t>(reached, 1) : count / 2;
      status = RunTransaction(*writer_, write_all);
    }
    for (const PendingWrite& pending : group.first(count)) {
      if (pending.done) pending.done(status);
    }
    group = group.subspan(count);
    if (const std::lock_guard lock(mutex_); status.ok() && last_event > last_event_) {
      last_event_ = last_event;
      event_committed_.notify_all();
    }
  }
}

}  // namespace onset::storage
