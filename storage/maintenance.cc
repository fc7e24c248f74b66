#include "storage/maintenance.h"

#include <unistd.h>

#include <fstream>
#include <future>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/atomic_file.h"
#include "base/status.h"
#include "proto/wire/arrays.h"
#include "storage/database.h"
#include "storage/garbage_collection.h"
#include "storage/jobs.h"
#include "storage/results.h"
#include "storage/schema.h"

namespace onset::storage {
namespace {

namespace fs = std::filesystem;
using ByteSink = std::function<absl::Status(std::string_view)>;

void AddResultFault(Database& db, int64_t result, const absl::Status& fault,
                    IntegrityReport& integrity) {
  const auto origin = db.QueryValue<std::string>(
      "SELECT origin FROM results WHERE id = ? AND state != 'removed'", result);
  if (!origin) return;
  integrity.corrupt_results[result] = *origin;
  integrity.faults.push_back(
      fmt::format("result {} ({}): {}", result, *origin, std::string(fault.message())));
}

void CheckChunks(Database& db, IntegrityReport& integrity) {
  for (Rows rows = db.Query("SELECT result, name, position, start, size, data FROM chunks");
       rows.FetchRow(); ++integrity.chunk_count) {
    v1::Chunk chunk;
    chunk.set_name(rows.GetText(1));
    chunk.set_index(rows.GetInteger(2));
    chunk.set_offset(rows.GetInteger(3));
    chunk.set_size(rows.GetInteger(4));
    chunk.set_data(rows.GetText(5));
    chunk.set_compressed(true);
    if (const absl::Status status = DecompressChunk(chunk); !status.ok()) {
      AddResultFault(db, rows.GetInteger(0), status, integrity);
    }
  }
}

IntegrityReport CheckDatabase(Database& db) {
  IntegrityReport integrity;
  db.Execute("BEGIN");
  integrity.faults = db.QueryColumn<std::string>("PRAGMA integrity_check");
  std::erase(integrity.faults, "ok");
  for (const std::string& table : db.QueryColumn<std::string>("PRAGMA foreign_key_check")) {
    integrity.faults.push_back(fmt::format("a row of {} refers to nothing", table));
  }
  integrity.has_structural_fault = !integrity.faults.empty();
  for (const int64_t id : db.QueryColumn("SELECT id FROM results WHERE state = 'whole'")) {
    if (const auto result = LoadResult(db, id); !result.ok()) {
      AddResultFault(db, id, result.status(), integrity);
    }
  }
  CheckChunks(db, integrity);
  return integrity;
}

// An upload, which has no inputs, keeps its key: that is how a second upload finds and repairs it.
void StopReusingCorruptResults(Database& db, const IntegrityReport& integrity) {
  for (const auto& [id, origin] : integrity.corrupt_results) {
    db.Execute(R"sql(
        UPDATE results SET key = NULL WHERE id = ?1 AND (type NOT IN ('dataset', 'features')
          OR EXISTS (SELECT 1 FROM result_inputs WHERE result = ?1)))sql",
               id);
  }
}

absl::Status SendCompactedCopy(Store& store, const fs::path& scratch_file,
                               const std::function<bool()>& is_cancelled, const ByteSink& write) {
  const absl::Status copied = store.RunOutsideTransaction([&](Database& db) {
    db.SetCancellation(is_cancelled);
    db.Execute("VACUUM INTO ?", scratch_file.string());
    return absl::OkStatus();
  });
  std::ifstream file(scratch_file, std::ios::binary);
  fs::remove(scratch_file);
  ONSET_RETURN_IF_ERROR(copied);
  for (std::string bytes(kChunkBytes, '\0'); !file.eof();) {
    const size_t size = file.read(bytes.data(), kChunkBytes).gcount();
    if (file.fail() && !file.eof()) return absl::DataLossError("cannot read the snapshot");
    ONSET_RETURN_IF_ERROR(write({bytes.data(), size}));
  }
  return absl::OkStatus();
}

// Starts a read transaction on `reader` whose snapshot is all in the database file. Until it ends,
// no checkpoint can change that file. Returns the snapshot's size in bytes.
absl::StatusOr<int64_t> PinDatabaseFile(Store& store, Database& reader) {
  int64_t size = 0;
  const Store::Operation pin = [&](Database& checkpointer) {
    if (reader.in_transaction()) reader.Execute("ROLLBACK");
    reader.Execute("BEGIN");
    size = *reader.QueryValue("PRAGMA page_count") * *reader.QueryValue("PRAGMA page_size");
    checkpointer.ExecuteScript("SELECT count(*) FROM last_id");
    Rows frames = checkpointer.Query("PRAGMA wal_checkpoint(PASSIVE)");
    frames.FetchRow();
    const bool is_complete =
        frames.GetInteger(0) == 0 && frames.GetInteger(1) == frames.GetInteger(2);
    return is_complete ? absl::OkStatus() : absl::AbortedError("an older read is in progress");
  };
  // In a write's callback, so that no commit comes between the snapshot and the checkpoint.
  const auto pinned = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> outcome = pinned->get_future();
  store.PostWrite(
      [](Database&) { return absl::OkStatus(); },
      [&, pinned](const absl::Status&) { pinned->set_value(store.RunOutsideTransaction(pin)); });
  ONSET_RETURN_IF_ERROR(outcome.get());
  return size;
}

absl::Status SendDatabaseFile(Store& store, const std::function<bool()>& is_cancelled,
                              const ByteSink& write) {
  return store.RunOutsideTransaction([&](Database& reader) {
    absl::StatusOr<int64_t> size = PinDatabaseFile(store, reader);
    while (absl::IsAborted(size.status()) && !is_cancelled()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      size = PinDatabaseFile(store, reader);
    }
    ONSET_RETURN_IF_ERROR(size.status());
    // SQLite's largest page, and so its largest read.
    constexpr int64_t kReadBytes = 64 << 10;
    std::string bytes;
    for (int64_t offset = 0; offset < *size; offset += kReadBytes) {
      bytes.resize(std::min(kReadBytes, *size - offset));
      reader.ReadFile(offset, bytes);
      ONSET_RETURN_IF_ERROR(write(bytes));
    }
    return absl::OkStatus();
  });
}

absl::Status CopyPrivateFile(const fs::path& source, const fs::path& target) {
  close(OpenPrivateFile(target));
  std::error_code error;
  fs::copy_file(source, target, fs::copy_options::overwrite_existing, error);
  if (!error) fs::permissions(target, fs::perms::owner_read | fs::perms::owner_write, error);
  if (error)
    return MakeInvalidArgumentError("cannot copy {}: {}", source.string(), error.message());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<IntegrityReport> CheckIntegrity(Store& store,
                                               const std::function<bool()>& is_cancelled) {
  IntegrityReport integrity;
  ONSET_RETURN_IF_ERROR(store.RunOutsideTransaction([&](Database& db) {
    db.SetCancellation(is_cancelled);
    integrity = CheckDatabase(db);
    return absl::OkStatus();
  }));
  if (integrity.corrupt_results.empty()) return integrity;
  const absl::Status marked = store.Write([&](Database& db) {
    StopReusingCorruptResults(db, integrity);
    return absl::OkStatus();
  });
  if (!marked.ok()) {
    integrity.faults.push_back("the corrupt results are still reused: " +
                               std::string(marked.message()));
  }
  return integrity;
}

absl::Status StreamBackup(Store& store, const fs::path& scratch_file,
                          const std::function<bool()>& is_cancelled, const ByteSink& write) {
  // For running work, and for what the write-ahead log adds to the copy.
  constexpr uintmax_t kMarginBytes = 64 << 20;
  const bool has_space =
      fs::space(scratch_file.parent_path()).available > fs::file_size(store.file()) + kMarginBytes;
  return has_space ? SendCompactedCopy(store, scratch_file, is_cancelled, write)
                   : SendDatabaseFile(store, is_cancelled, write);
}

absl::StatusOr<IntegrityReport> CheckBackup(const fs::path& file) {
  IntegrityReport integrity;
  ONSET_RETURN_IF_ERROR(Store::ReadBackup(file, [&](Database& db) {
    ONSET_RETURN_IF_ERROR(CheckVersion(db));
    integrity = CheckDatabase(db);
    return absl::OkStatus();
  }));
  return integrity;
}

absl::StatusOr<bool> IsBackupNonEmpty(const fs::path& file) {
  // By the header alone, so that a corrupt backup still counts as one.
  constexpr size_t kApplicationIdOffset = 68;
  std::string header(kApplicationIdOffset + 4, '\0');
  std::ifstream(file, std::ios::binary).read(header.data(), std::ssize(header));
  if (!header.starts_with("SQLite format 3") || !header.ends_with("ONST")) {
    return MakeInvalidArgumentError("{} is not a backup of an Onset store", file.string());
  }
  bool has_data = true;
  Store::ReadBackup(file, [&](Database& db) {
    has_data = db.QueryValue("SELECT id FROM last_id") != 0;
    return absl::OkStatus();
  }).IgnoreError();
  return has_data;
}

absl::StatusOr<IntegrityReport> RestoreBackup(const fs::path& backup,
                                              const StoreDirectory& directory, bool keep_tokens) {
  ONSET_ASSIGN_OR_RETURN(const auto lock, StoreLock::Acquire(directory));
  // A log that outlived its database would be replayed into the restored one.
  if (fs::exists(directory.database()) || fs::exists(directory.database().string() + "-wal")) {
    return MakeInvalidArgumentError("{} holds a store already; restore into a new directory",
                                    directory.path.string());
  }
  ONSET_RETURN_IF_ERROR(directory.ResetScratch());
  const absl::Cleanup remove_copy = [&] { directory.ResetScratch().IgnoreError(); };
  const fs::path copy = directory.scratch() / "restoring.db";
  ONSET_RETURN_IF_ERROR(CopyPrivateFile(backup, copy));
  if (fs::file_size(copy) == 0) return MakeInvalidArgumentError("{} is empty", backup.string());
  ONSET_ASSIGN_OR_RETURN(IntegrityReport integrity, CheckBackup(copy));
  if (integrity.has_structural_fault) {
    return MakeInvalidArgumentError("the backup is corrupt: {}", integrity.faults.front());
  }
  {
    ONSET_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, Store::Open(copy));
    ONSET_RETURN_IF_ERROR(store->Write([&](Database& db) {
      if (!keep_tokens) db.Execute("UPDATE tokens SET revoked = 1");
      SetDraining(db, false);
      StopReusingCorruptResults(db, integrity);
      return absl::OkStatus();
    }));
    ONSET_RETURN_IF_ERROR(CheckpointLog(*store));
  }
  ONSET_RETURN_IF_ERROR(CommitFile(copy, directory.database(), /*should_sync=*/true));
  return integrity;
}

}  // namespace onset::storage
