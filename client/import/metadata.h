// The metadata of an import, read from the headers of its files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/import/selection.h"
#include "client/import/sources.h"
#include "client/import/timing.h"
#include "onset/v1/result.pb.h"

namespace onset::files {

struct ImportMetadata {
  ReadOptions options;
  std::vector<Source> sources;
  // (source, stack).
  std::vector<std::vector<Selection>> selections;
  // (source, stack), to detect a file that changes before it is read.
  std::vector<std::vector<Shape>> shapes;
  v1::Runs runs;
  // One for each run.
  std::vector<Timing> timings;
  // Empty, one for all runs, or one per run.
  std::vector<Array<uint8_t>> masks;
  // The pixel size and the time unit that the files specify.
  Measurement spacing;
  std::string time_unit;
  std::optional<Boundary> boundary;
  std::vector<std::string> notes;

  // All selections have this one's frame shape and element type.
  const Selection& first_selection() const { return selections[0][0]; }
};

absl::StatusOr<ImportMetadata> ReadImportMetadata(const v1::ImportSpec& spec,
                                                  const std::filesystem::path& base);

}  // namespace onset::files
