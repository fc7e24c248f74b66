// The chunks of results' arrays.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "onset/v1/array.pb.h"
#include "storage/store.h"

namespace onset::storage {

// `chunk` must be compressed. `task` is the id of the task that wrote it, or 0 for an upload.
absl::Status PutChunk(Database& db, int64_t result, int64_t task, const v1::Chunk& chunk);

// Visits the stored chunks that `query` selects, in batches of 1 to 2 MB. No transaction is open
// during `visit`, so a slow reader blocks no write or checkpoint.
absl::Status ReadChunks(Store& store, const v1::ArrayQuery& query,
                        const std::function<absl::Status(v1::ChunkBatch&)>& visit);

}  // namespace onset::storage
