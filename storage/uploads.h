// Retention of an uploaded result before a step refers to it, and its repair by a second upload.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "onset/v1/result.pb.h"
#include "storage/store.h"

namespace onset::storage {

// Retains `result` until `owner` deletes it or, with a `submission_key`, until ReleaseUploads or
// for 24 hours.
void HoldUpload(Database& db, int64_t result, const std::string& owner,
                const std::string& submission_key);

// Releases the uploads with `submission_key`, and removes those without another reference.
void ReleaseUploads(Database& db, const std::string& owner, const std::string& submission_key);

bool HasExpiredUploads(Database& db);
void ReleaseExpiredUploads(Database& db);

// The stored size of the largest result that an upload could be a copy of.
int64_t GetLargestUploadBytes(Database& db);

// `upload` is open and has all its chunks. If a stored result has its key, replaces that result's
// differing chunks, and its body if corrupt, with those of `upload`.
absl::Status RepairFromUpload(Store& store, const v1::Result& upload);

}  // namespace onset::storage
