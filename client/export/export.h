// Exports a result to a standard file format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "onset/v1/result.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

struct ExportOptions {
  // For CSV: the table to write; empty for the main table.
  std::string table;
  // For NPY: the array to write; empty for the main array.
  std::string array;
  // The index of the only run to write.
  std::optional<int64_t> run;
};

// The extension of `path` selects the format. On failure, `path` is unchanged.
absl::Status ExportToFile(ResultSource& source, const v1::Result& result,
                          const std::filesystem::path& path, const ExportOptions& options);

}  // namespace onset
