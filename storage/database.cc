#include "storage/database.h"

#include <sqlite3.h>

#include <chrono>
#include <utility>

namespace onset::storage {
namespace {

// `transfer` returns an SQLite result code.
void AccessBlob(SQLite::Database& connection, const char* table, const char* column, int64_t rowid,
                bool is_writable, const std::function<int(sqlite3_blob*)>& transfer) {
  sqlite3_blob* blob = nullptr;
  int code =
      sqlite3_blob_open(connection.getHandle(), "main", table, column, rowid, is_writable, &blob);
  if (code == SQLITE_OK) code = transfer(blob);
  const int close_code = sqlite3_blob_close(blob);
  if (code == SQLITE_OK) code = close_code;
  if (code != SQLITE_OK) throw SQLite::Exception(sqlite3_errstr(code), code);
}

}  // namespace

Database::Database(const std::string& path, int flags)
    : connection_(path, flags | SQLite::OPEN_NOMUTEX, /*aBusyTimeoutMs=*/30'000) {}

bool Database::in_transaction() const {
  return sqlite3_get_autocommit(connection_.getHandle()) == 0;
}

SQLite::Statement& Database::PrepareStatement(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end()) return known->second;
  const std::string text(sql);
  return statements_.try_emplace(text, connection_, text).first->second;
}

void Database::SetCancellation(std::function<bool()> is_cancelled) {
  constexpr int kInstructionsPerPoll = 200;
  is_cancelled_ = std::move(is_cancelled);
  const auto poll = [](void* self) -> int { return static_cast<Database*>(self)->is_cancelled_(); };
  sqlite3_progress_handler(connection_.getHandle(), kInstructionsPerPoll, poll, this);
}

void Database::ReadBlob(const char* table, const char* column, int64_t rowid, int64_t offset,
                        std::span<char> bytes) {
  AccessBlob(connection_, table, column, rowid, /*is_writable=*/false, [&](sqlite3_blob* blob) {
    return sqlite3_blob_read(blob, bytes.data(), static_cast<int>(bytes.size()),
                             static_cast<int>(offset));
  });
}

void Database::WriteBlob(const char* table, const char* column, int64_t rowid,
                         const std::function<void(const BlockSink&)>& produce) {
  AccessBlob(connection_, table, column, rowid, /*is_writable=*/true, [&](sqlite3_blob* blob) {
    int code = SQLITE_OK;
    int offset = 0;
    produce([&](std::string_view bytes) {
      const int size = static_cast<int>(bytes.size());
      if (code == SQLITE_OK) code = sqlite3_blob_write(blob, bytes.data(), size, offset);
      offset += size;
    });
    return code;
  });
}

// Through SQLite's descriptor, since closing another one would drop the process's POSIX locks.
void Database::ReadFile(int64_t offset, std::span<char> bytes) {
  sqlite3_file* file = nullptr;
  int code = sqlite3_file_control(connection_.getHandle(), "main", SQLITE_FCNTL_FILE_POINTER,
                                  static_cast<void*>(&file));
  if (code == SQLITE_OK) {
    code = file->pMethods->xRead(file, bytes.data(), static_cast<int>(bytes.size()), offset);
  }
  if (code != SQLITE_OK) throw SQLite::Exception(sqlite3_errstr(code), SQLITE_IOERR);
}

void SetTemporaryDirectory(const std::string& directory) {
  sqlite3_free(std::exchange(sqlite3_temp_directory, sqlite3_mprintf("%s", directory.c_str())));
}

double GetUnixTime() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

int64_t AllocateId(Database& db) {
  db.Execute("UPDATE last_id SET id = id + 1");
  return *db.QueryValue("SELECT id FROM last_id");
}

}  // namespace onset::storage
