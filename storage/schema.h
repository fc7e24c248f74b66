#pragma once

#include "absl/status/status.h"
#include "storage/database.h"

namespace onset::storage {

// Returns an error if `db` is not a store, or has a newer schema version. It writes nothing.
absl::Status CheckVersion(Database& db);

// `db` must have passed CheckVersion.
void MigrateSchema(Database& db);

}  // namespace onset::storage
