// Imports files as a result.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "onset/v1/import.pb.h"
#include "onset/v1/result.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

// Streams the arrays of the files in `spec`, with paths relative to `base`, to `sink`. The result
// is a "dataset", or "features" for time series; its summary and notes describe how the files were
// interpreted. An error message with the prefix "KEY: " refers to that key of `spec`.
absl::StatusOr<v1::Result> ReadImport(const v1::ImportSpec& spec, const std::filesystem::path& base,
                                      ChunkSink& sink, const Progress& progress);

// Computes the result of ReadImport from the file headers alone.
absl::StatusOr<v1::Result> DescribeImport(const v1::ImportSpec& spec,
                                          const std::filesystem::path& base);

}  // namespace onset
