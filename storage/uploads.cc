#include "storage/uploads.h"

#include "base/status.h"
#include "storage/compact_result.h"
#include "storage/database.h"
#include "storage/removal.h"
#include "storage/results.h"

namespace onset::storage {
namespace {

void RemoveUnusedResults(Database& db, const std::vector<int64_t>& results) {
  RemovalCounts removed;
  for (const int64_t result : results) {
    if (db.QueryValue("SELECT 1 FROM results WHERE id = ? AND state = 'whole'", result)) {
      RemoveIfUnused(db, result, removed);
    }
  }
}

// The rowids of the chunks of `upload` that `original` lacks or holds differently.
std::vector<int64_t> FindDifferingChunks(Database& db, int64_t upload, int64_t original) {
  return db.QueryColumn(R"sql(
      SELECT n.rowid FROM chunks n LEFT JOIN chunks o
        ON (o.result, o.name, o.position, o.start) = (?2, n.name, n.position, n.start)
      WHERE n.result = ?1 AND (o.size, o.element_type, o.row_shape, o.row_bytes, o.data)
                       IS NOT (n.size, n.element_type, n.row_shape, n.row_bytes, n.data))sql",
                        upload, original);
}

}  // namespace

void HoldUpload(Database& db, int64_t result, const std::string& owner,
                const std::string& submission_key) {
  constexpr double kHoldSeconds = 24 * 3600;
  db.Execute("INSERT OR REPLACE INTO uploads VALUES (?1, ?2, ?3, iif(?3 = '', NULL, ?4))", result,
             owner, submission_key, GetUnixTime() + kHoldSeconds);
}

void ReleaseUploads(Database& db, const std::string& owner, const std::string& submission_key) {
  if (submission_key.empty()) return;
  RemoveUnusedResults(
      db,
      db.QueryColumn("DELETE FROM uploads WHERE owner = ? AND submission_key = ? RETURNING result",
                     owner, submission_key));
}

bool HasExpiredUploads(Database& db) {
  return db.QueryValue("SELECT 1 FROM uploads WHERE expires < ?", GetUnixTime()).has_value();
}

void ReleaseExpiredUploads(Database& db) {
  RemoveUnusedResults(
      db, db.QueryColumn("DELETE FROM uploads WHERE expires < ? RETURNING result", GetUnixTime()));
}

int64_t GetLargestUploadBytes(Database& db) {
  return *db.QueryValue(
      "SELECT max(bytes) FROM results WHERE type IN ('dataset', 'features') AND +state = 'whole'");
}

absl::Status RepairFromUpload(Store& store, const v1::Result& upload) {
  const std::string& key = upload.provenance().key();
  std::optional<int64_t> original;
  std::vector<int64_t> chunks;
  bool is_body_corrupt = false;
  ONSET_RETURN_IF_ERROR(store.Read([&](Database& db) {
    original = FindResultByKey(db, key);
    if (!original) return absl::OkStatus();
    chunks = FindDifferingChunks(db, upload.id(), *original);
    is_body_corrupt = !LoadCompactResult(db, *original).ok();
    return absl::OkStatus();
  }));
  for (const int64_t chunk : chunks) {
    ONSET_RETURN_IF_ERROR(store.Write([&](Database& db) {
      if (FindResultByKey(db, key) != original) return absl::OkStatus();
      db.Execute(R"sql(
          INSERT OR REPLACE INTO chunks
          SELECT ?, name, position, start, size, element_type, row_shape, row_bytes, task, data
          FROM chunks WHERE rowid = ?)sql",
                 *original, chunk);
      return absl::OkStatus();
    }));
  }
  if (!is_body_corrupt) return absl::OkStatus();
  v1::Result body = upload;
  body.set_id(*original);
  return store.Write([&](Database& db) {
    db.Execute("UPDATE results SET body = ? WHERE id = ? AND key = ?",
               Blob{body.SerializeAsString()}, *original, key);
    return absl::OkStatus();
  });
}

}  // namespace onset::storage
