// One SQLite connection and its prepared statements. All functions throw SQLite::Exception, which
// Store converts to a status.
#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

namespace onset::storage {

// Bytes to bind as a BLOB. They must outlive the query.
struct Blob {
  std::string_view bytes;
};

using BlockSink = std::function<void(std::string_view)>;

// A query's cursor. The same SQL text must not be executed again while it is open.
class Rows {
 public:
  explicit Rows(SQLite::Statement& statement) : statement_(&statement) {}

  bool FetchRow() { return statement_->executeStep(); }
  int64_t GetInteger(int column) const { return statement_->getColumn(column).getInt64(); }
  double GetReal(int column) const { return statement_->getColumn(column).getDouble(); }
  // Text or bytes.
  std::string GetText(int column) const { return statement_->getColumn(column).getString(); }

  template <typename T>
  T GetValue(int column) const {
    if constexpr (std::is_same_v<T, std::string>) {
      return GetText(column);
    } else {
      return GetInteger(column);
    }
  }

 private:
  struct Reset {
    void operator()(SQLite::Statement* statement) const { statement->tryReset(); }
  };
  std::unique_ptr<SQLite::Statement, Reset> statement_;
};

// Not thread-safe.
class Database {
 public:
  Database(const std::string& path, int flags);

  // `sql` may hold several statements, but no parameters.
  void ExecuteScript(const char* sql) { connection_.exec(sql); }

  template <typename... Args>
  Rows Query(std::string_view sql, const Args&... args) {
    SQLite::Statement& statement = PrepareStatement(sql);
    [[maybe_unused]] int position = 0;
    (BindValue(statement, ++position, args), ...);
    return Rows(statement);
  }

  // Returns the number of rows changed.
  template <typename... Args>
  int Execute(std::string_view sql, const Args&... args) {
    Query(sql, args...).FetchRow();
    return connection_.getChanges();
  }

  // The first column of the first row.
  template <typename T = int64_t, typename... Args>
  std::optional<T> QueryValue(std::string_view sql, const Args&... args) {
    Rows rows = Query(sql, args...);
    return rows.FetchRow() ? std::optional(rows.GetValue<T>(0)) : std::nullopt;
  }

  // The first column of every row.
  template <typename T = int64_t, typename... Args>
  std::vector<T> QueryColumn(std::string_view sql, const Args&... args) {
    std::vector<T> values;
    for (Rows rows = Query(sql, args...); rows.FetchRow();) values.push_back(rows.GetValue<T>(0));
    return values;
  }

  int64_t last_row_id() const { return connection_.getLastInsertRowid(); }
  bool in_transaction() const;

  // After this call, a statement fails with SQLITE_INTERRUPT once `is_cancelled` returns true.
  void SetCancellation(std::function<bool()> is_cancelled);

  // Fills `bytes` from the database file itself, without the write-ahead log.
  void ReadFile(int64_t offset, std::span<char> bytes);
  // Fills `bytes` from part of a BLOB, without loading the rest.
  void ReadBlob(const char* table, const char* column, int64_t rowid, int64_t offset,
                std::span<char> bytes);
  // Overwrites a BLOB with the bytes that `produce` passes to its sink, which does not throw.
  void WriteBlob(const char* table, const char* column, int64_t rowid,
                 const std::function<void(const BlockSink&)>& produce);

 private:
  struct TextHash {
    using is_transparent = void;
    size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  };

  SQLite::Statement& PrepareStatement(std::string_view sql);

  template <typename T>
  static void BindValue(SQLite::Statement& statement, int position, const T& value) {
    if constexpr (std::is_same_v<T, Blob>) {
      statement.bindNoCopy(position, value.bytes.empty() ? "" : value.bytes.data(),
                           static_cast<int>(value.bytes.size()));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      statement.bind(position, static_cast<int64_t>(value));
    } else {
      statement.bind(position, value);
    }
  }

  std::function<bool()> is_cancelled_;
  SQLite::Database connection_;
  std::unordered_map<std::string, SQLite::Statement, TextHash, std::equal_to<>> statements_;
};

// Sets the temporary directory of all connections of this process. None may be in use.
void SetTemporaryDirectory(const std::string& directory);

// In seconds.
double GetUnixTime();

// Studies, jobs and results share one id sequence.
int64_t AllocateId(Database& db);

}  // namespace onset::storage
