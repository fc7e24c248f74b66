#include "storage/results.h"

#include "base/status.h"
#include "storage/compact_result.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

void InsertRuns(Database& db, const v1::Result& result) {
  const std::vector<std::string> parameters = GetRunParameters(result);
  ForEachRun(result, [&](int run, const v1::Run& row) {
    for (int i = 0; i < std::min<int64_t>(std::ssize(parameters), row.values_size()); ++i) {
      db.Execute("INSERT OR IGNORE INTO run_parameters VALUES (?, ?, ?, ?)", result.id(), run,
                 parameters[i], row.values(i));
    }
    return absl::OkStatus();
  }).IgnoreError();
}

void InsertPoint(Database& db, int64_t result, const v1::BifurcationPoint& point) {
  db.Execute("INSERT INTO bifurcation_points VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", result,
             point.kind(), point.varied(), point.low(), point.high(), point.status(),
             point.in_gap(), Blob{point.SerializeAsString()});
  const int64_t id = db.last_row_id();
  for (const v1::Quantity& parameter : point.parameters()) {
    db.Execute("INSERT OR IGNORE INTO point_parameters VALUES (?, ?, ?)", id, parameter.name(),
               parameter.value());
  }
}

void InsertFindings(Database& db, int64_t result, const v1::Table& table) {
  for (int row = 0; row < table.rows_size(); ++row) {
    for (int i = 0; i < std::min(table.columns_size(), table.rows(row).cells_size()); ++i) {
      const auto insert = [&](const auto& value) {
        db.Execute("INSERT OR IGNORE INTO findings VALUES (?, ?, ?, ?, ?)", result, table.name(),
                   row, table.columns(i), value);
      };
      const v1::Cell& cell = table.rows(row).cells(i);
      if (cell.has_number()) insert(cell.number());
      if (cell.has_text()) insert(cell.text());
      if (cell.has_flag()) insert(cell.flag());
    }
  }
}

}  // namespace

int64_t OpenResult(Database& db, int64_t id, const std::string& owner) {
  if (id == 0) id = AllocateId(db);
  db.Execute("INSERT OR IGNORE INTO results (id, state, owner) VALUES (?, 'open', ?)", id, owner);
  return id;
}

int64_t SealResult(Database& db, const v1::Result& result, const std::string& origin) {
  const int64_t id = result.id();
  const v1::Provenance& provenance = result.provenance();
  if (const std::optional<int64_t> duplicate = FindResultByKey(db, provenance.key())) {
    db.Execute("UPDATE results SET state = 'removed' WHERE id = ? AND state = 'open'", id);
    return *duplicate;
  }
  // '0' is the character after '/'.
  db.Execute("DELETE FROM chunks WHERE result = ? AND name >= 'scratch/' AND name < 'scratch0'",
             id);
  const auto body_size = static_cast<int64_t>(result.ByteSizeLong());
  const int64_t bytes =
      body_size + *db.QueryValue("SELECT sum(length(data)) FROM chunks WHERE result = ?", id);
  db.Execute(R"sql(
      UPDATE results SET state = 'whole', key = ?, type = ?, origin = ?, summary = ?, bytes = ?,
                         created = ?, body = zeroblob(?) WHERE id = ?)sql",
             provenance.key(), result.type(), origin, result.summary(), bytes, provenance.created(),
             body_size, id);
  db.WriteBlob("results", "body", id,
               [&](const BlockSink& sink) { SerializeInBlocks(result, sink); });
  db.Execute("UPDATE users SET used_bytes = used_bytes + ? WHERE name = ?", bytes,
             provenance.owner());
  for (const auto& input : provenance.inputs()) {
    db.Execute("INSERT OR IGNORE INTO result_inputs VALUES (?, ?)", id, input.second);
  }
  InsertRuns(db, result);
  for (const v1::BifurcationPoint& point : result.points()) InsertPoint(db, id, point);
  for (const v1::Table& table : result.tables()) {
    if (table.finding()) InsertFindings(db, id, table);
  }
  return id;
}

std::optional<int64_t> FindResultByKey(Database& db, const std::string& key) {
  return db.QueryValue("SELECT id FROM results WHERE key = ?", key);
}

absl::StatusOr<v1::Result> LoadResult(Database& db, int64_t id) {
  ONSET_ASSIGN_OR_RETURN(const std::string body, LoadResultBody(db, id));
  v1::Result result;
  if (!result.ParseFromString(body)) {
    return MakeError(absl::StatusCode::kDataLoss, "result {} is corrupt", id);
  }
  return result;
}

bool CanJobRead(Database& db, int64_t job, int64_t result) {
  return job == result || db.QueryValue(R"sql(
      WITH RECURSIVE reached(id) AS (
        SELECT coalesce(i.result, s.result) FROM job_inputs i LEFT JOIN jobs s ON s.id = i.source
        WHERE i.job = ?1
        UNION SELECT result FROM jobs WHERE parent = ?1
        UNION SELECT input FROM result_inputs JOIN reached ON result = reached.id)
      SELECT 1 FROM reached WHERE id = ?2)sql",
                                        job, result);
}

}  // namespace onset::storage
