// Frees the chunks of removed results in small batches, to bound the latency of other writes.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "storage/store.h"

namespace onset::storage {

bool HasRemovedResults(Database& db);

// Returns the space to the file system, in smaller batches on a nearly full disk. After a failure
// or a cancellation, the next call resumes.
absl::Status CollectGarbage(Store& store, const std::function<bool()>& is_cancelled);

// Copies the write-ahead log into the database, so that later writes reuse the log's space and the
// database's file shrinks.
absl::Status CheckpointLog(Store& store);

}  // namespace onset::storage
