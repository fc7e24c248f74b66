#include "storage/garbage_collection.h"

#include "base/status.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

constexpr int64_t kPageBytes = 8 << 10;
constexpr int64_t kMaxBatchPages = 4096;

// Frees or moves about `batch_pages` pages. Returns whether there is more to do.
bool FreeBatch(Database& db, int64_t batch_pages) {
  int64_t budget = batch_pages;
  for (const int64_t result :
       db.QueryColumn("SELECT id FROM results WHERE state = 'removed' LIMIT 500")) {
    for (const int64_t chunk :
         db.QueryColumn("SELECT rowid FROM chunks WHERE result = ? LIMIT ?", result, batch_pages)) {
      budget -=
          1 + *db.QueryValue("SELECT length(data) FROM chunks WHERE rowid = ?", chunk) / kPageBytes;
      db.Execute("DELETE FROM chunks WHERE rowid = ?", chunk);
      if (budget <= 0) return true;
    }
    db.Execute("DELETE FROM results WHERE id = ?", result);
    if (--budget <= 0) return true;
  }
  if (budget < batch_pages) return true;
  const int64_t free_pages = *db.QueryValue("PRAGMA freelist_count");
  db.ExecuteScript(fmt::format("PRAGMA incremental_vacuum({})", (batch_pages + 1) / 2).c_str());
  return *db.QueryValue("PRAGMA freelist_count") < free_pages;
}

}  // namespace

bool HasRemovedResults(Database& db) {
  return db.QueryValue("SELECT 1 FROM results WHERE state = 'removed'").has_value();
}

absl::Status CheckpointLog(Store& store) {
  return store.RunOutsideTransaction([](Database& db) {
    db.ExecuteScript("SELECT count(*) FROM last_id; PRAGMA wal_checkpoint(PASSIVE)");
    return absl::OkStatus();
  });
}

absl::Status CollectGarbage(Store& store, const std::function<bool()>& is_cancelled) {
  int64_t batch_pages = kMaxBatchPages;
  for (bool has_more = true; has_more;) {
    if (is_cancelled()) return absl::CancelledError("the garbage collection was interrupted");
    const absl::Status status = store.Write([&](Database& db) {
      has_more = FreeBatch(db, batch_pages);
      return absl::OkStatus();
    });
    if (absl::IsResourceExhausted(status) && batch_pages > 1) {
      batch_pages /= 4;
      has_more = true;
    } else {
      ONSET_RETURN_IF_ERROR(status);
    }
    // On a full disk this fails until the database has shrunk.
    if (batch_pages < kMaxBatchPages) CheckpointLog(store).IgnoreError();
  }
  return CheckpointLog(store);
}

}  // namespace onset::storage
