#include "storage/schema.h"

#include <array>

#include "base/status.h"

namespace onset::storage {
namespace {

constexpr int64_t kApplicationId = 0x4f4e5354;  // "ONST"

// Migration i takes a store from version i to i + 1. A released one never changes.
constexpr std::array kMigrations = {R"sql(
CREATE TABLE last_id (id INTEGER NOT NULL);
INSERT INTO last_id VALUES (0);

CREATE TABLE users (
  name TEXT PRIMARY KEY,
  cores INTEGER NOT NULL DEFAULT 0,
  storage_bytes INTEGER NOT NULL DEFAULT 0,
  used_bytes INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE tokens (
  id INTEGER PRIMARY KEY,
  user TEXT NOT NULL REFERENCES users,
  role TEXT NOT NULL,
  hash BLOB NOT NULL UNIQUE,
  created REAL NOT NULL,
  revoked INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE studies (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  owner TEXT NOT NULL REFERENCES users,
  state TEXT NOT NULL,
  error TEXT NOT NULL DEFAULT '',
  priority INTEGER NOT NULL,
  seed INTEGER NOT NULL,
  time_limit REAL NOT NULL,
  idempotency_key TEXT,
  digest TEXT NOT NULL,
  created REAL NOT NULL,
  deadline REAL,
  finished REAL,
  UNIQUE (owner, idempotency_key)
);
CREATE INDEX studies_by_name ON studies (name);
CREATE INDEX studies_by_state ON studies (state);
CREATE INDEX studies_by_deadline ON studies (deadline) WHERE deadline IS NOT NULL;

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY,
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  parent INTEGER,
  name TEXT NOT NULL,
  kind TEXT NOT NULL,
  key TEXT NOT NULL,
  state TEXT NOT NULL,
  error TEXT NOT NULL DEFAULT '',
  result INTEGER REFERENCES results,
  reused INTEGER NOT NULL DEFAULT 0,
  stream INTEGER NOT NULL,
  memory INTEGER NOT NULL,
  wave INTEGER NOT NULL DEFAULT 0,
  tasks INTEGER NOT NULL DEFAULT 0,
  tasks_done INTEGER NOT NULL DEFAULT 0,
  done_before REAL NOT NULL DEFAULT 0,
  done_after REAL NOT NULL DEFAULT 0,
  worker_seconds REAL NOT NULL DEFAULT 0,
  started REAL,
  finished REAL,
  UNIQUE (study, name)
);
CREATE INDEX jobs_by_key ON jobs (key, state);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_result ON jobs (result);
-- Apart from jobs, whose rows are rewritten at every task.
CREATE TABLE job_specs (
  job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
  spec BLOB NOT NULL,
  wave_state BLOB
);
-- An input is another job of the study, or a stored result.
CREATE TABLE job_inputs (
  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
  name TEXT NOT NULL,
  source INTEGER,
  result INTEGER,
  PRIMARY KEY (job, name)
) WITHOUT ROWID;
CREATE INDEX job_inputs_by_source ON job_inputs (source);
CREATE INDEX job_inputs_by_result ON job_inputs (result);

-- The tasks of each job's current wave. A write on a task must carry its fence.
CREATE TABLE tasks (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
  lead INTEGER NOT NULL,
  done INTEGER NOT NULL DEFAULT 0,
  fence INTEGER NOT NULL DEFAULT 0,
  losses INTEGER NOT NULL DEFAULT 0,
  work BLOB,
  output BLOB,
  checkpoint BLOB
);
CREATE INDEX tasks_by_job ON tasks (job, done);

CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  step TEXT NOT NULL,
  time REAL NOT NULL,
  kind TEXT NOT NULL,
  text TEXT NOT NULL
);
CREATE INDEX events_by_study ON events (study);

-- state: 'open' while it is made, 'whole', or 'removed' until its chunks are swept away.
-- body is an onset.v1.Result; the tables after it repeat its contents as rows for plain SQL.
CREATE TABLE results (
  id INTEGER PRIMARY KEY,
  state TEXT NOT NULL,
  owner TEXT NOT NULL REFERENCES users,
  key TEXT UNIQUE,
  type TEXT,
  origin TEXT,
  summary TEXT,
  bytes INTEGER NOT NULL DEFAULT 0,
  created REAL,
  body BLOB
);
CREATE INDEX results_by_state ON results (state);
CREATE INDEX results_by_type ON results (type);
CREATE TABLE result_inputs (
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  input INTEGER NOT NULL REFERENCES results,
  PRIMARY KEY (result, input)
) WITHOUT ROWID;
CREATE INDEX result_inputs_by_input ON result_inputs (input);
CREATE TABLE run_parameters (
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  run INTEGER NOT NULL,
  name TEXT NOT NULL,
  value REAL,
  PRIMARY KEY (result, run, name)
) WITHOUT ROWID;
CREATE TABLE bifurcation_points (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  kind TEXT NOT NULL,
  varied TEXT NOT NULL,
  low REAL,
  high REAL,
  status TEXT NOT NULL,
  in_gap INTEGER NOT NULL,
  body BLOB NOT NULL
);
CREATE INDEX bifurcation_points_by_result ON bifurcation_points (result);
CREATE TABLE point_parameters (
  point INTEGER NOT NULL REFERENCES bifurcation_points ON DELETE CASCADE,
  name TEXT NOT NULL,
  value REAL,
  PRIMARY KEY (point, name)
) WITHOUT ROWID;
-- The cells of the tables that are findings, such as inferred parameters.
CREATE TABLE findings (
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  table_name TEXT NOT NULL,
  row INTEGER NOT NULL,
  name TEXT NOT NULL,
  value,
  PRIMARY KEY (result, table_name, row, name)
) WITHOUT ROWID;

-- data is a Zstandard frame of `size` bytes of array `name`[`position`], from byte `start` on.
CREATE TABLE chunks (
  result INTEGER NOT NULL REFERENCES results,
  name TEXT NOT NULL,
  position INTEGER NOT NULL,
  start INTEGER NOT NULL,
  size INTEGER NOT NULL,
  element_type INTEGER NOT NULL,
  row_shape TEXT NOT NULL,
  row_bytes INTEGER NOT NULL,
  task INTEGER NOT NULL,
  data BLOB NOT NULL,
  UNIQUE (result, name, position, start)
);
CREATE INDEX chunks_by_task ON chunks (task);
)sql",
                                    R"sql(
CREATE INDEX studies_by_owner ON studies (owner, name);

-- The bytes of its owner's quota that a job reserves until it ends.
ALTER TABLE jobs ADD COLUMN storage INTEGER NOT NULL DEFAULT 0;

-- A row keeps an uploaded result for its uploader: until they delete it or, with a submission_key,
-- until that submission or the time `expires`.
CREATE TABLE uploads (
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  owner TEXT NOT NULL REFERENCES users,
  submission_key TEXT NOT NULL,
  expires REAL,
  PRIMARY KEY (result, owner, submission_key)
) WITHOUT ROWID;
CREATE INDEX uploads_by_submission ON uploads (owner, submission_key);
CREATE INDEX uploads_by_expiry ON uploads (expires) WHERE expires IS NOT NULL;
INSERT INTO uploads SELECT id, owner, '', NULL FROM results r
WHERE state = 'whole' AND type IN ('dataset', 'features')
  AND NOT EXISTS (SELECT 1 FROM result_inputs WHERE result = r.id)
  AND NOT EXISTS (SELECT 1 FROM jobs j JOIN studies s ON s.id = j.study
                  WHERE j.result = r.id AND s.owner = r.owner);

-- The responses to recent mutations, by idempotency key.
CREATE TABLE responses (
  user TEXT NOT NULL REFERENCES users,
  idempotency_key TEXT NOT NULL,
  request TEXT NOT NULL,
  response BLOB NOT NULL,
  created REAL NOT NULL,
  PRIMARY KEY (user, idempotency_key)
) WITHOUT ROWID;
CREATE INDEX responses_by_time ON responses (created);

CREATE TABLE settings (draining INTEGER NOT NULL);
INSERT INTO settings VALUES (0);
)sql"};

constexpr int64_t kVersion = std::ssize(kMigrations);

}  // namespace

absl::Status CheckVersion(Database& db) {
  if (*db.QueryValue("PRAGMA application_id") != kApplicationId &&
      *db.QueryValue("SELECT count(*) FROM sqlite_master") > 0) {
    return MakeInvalidArgumentError("this database is not an Onset store");
  }
  if (const int64_t version = *db.QueryValue("PRAGMA user_version"); version > kVersion) {
    return MakeInvalidArgumentError(
        "a newer Onset wrote this store (format {}; this release reads up to {}). It was left "
        "untouched; upgrade Onset to open it",
        version, kVersion);
  }
  return absl::OkStatus();
}

void MigrateSchema(Database& db) {
  for (int64_t version = *db.QueryValue("PRAGMA user_version"); version < kVersion; ++version) {
    db.ExecuteScript(
        fmt::format("BEGIN; {} PRAGMA user_version = {}; PRAGMA application_id = {}; COMMIT",
                    kMigrations[version], version + 1, kApplicationId)
            .c_str());
  }
}

}  // namespace onset::storage
