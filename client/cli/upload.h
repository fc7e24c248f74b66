#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "onset/v1/import.pb.h"
#include "onset/v1/result.pb.h"

namespace onset {

class Connection;

// Reads the files in `spec`, with paths relative to `base`, and uploads them. The coordinator
// retains the upload until the submission whose idempotency key is `submission_key`.
absl::StatusOr<v1::Result> UploadFiles(Connection& connection, const v1::ImportSpec& spec,
                                       const std::filesystem::path& base,
                                       const std::string& submission_key);

}  // namespace onset
