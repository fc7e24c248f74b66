// Finds and opens the files that an import names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onset/v1/import.pb.h"
#include "workers/formats/readers.h"

namespace onset::files {

// One file, or the numbered files that are the frames of one run.
struct Source {
  // The path relative to the study file; for a sequence, without the frame number and extension.
  std::string label;
  std::vector<std::filesystem::path> paths;
  bool is_sequence = false;
};

absl::StatusOr<std::vector<Source>> FindSources(const v1::ImportSpec& spec,
                                                const std::filesystem::path& base);

absl::StatusOr<Stacks> OpenSource(const Source& source, const ReadOptions& options);

absl::StatusOr<ReadOptions> MakeReadOptions(const v1::ImportSpec& spec);

}  // namespace onset::files
