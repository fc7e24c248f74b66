// The figures of a result, for the CLI and the dashboard. All functions are thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

struct PlotOptions {
  // One of ListFigures(result); the first if empty.
  std::string figure;
  // "svg", "png" or "pdf"; "gif" or "mp4" for the movie of a run.
  std::string format = "svg";
  int64_t run = 0;
  // A negative frame counts from the end.
  int64_t frame = -1;
  // The index of a channel or a feature. Default: the first 1 to 6, depending on the figure.
  std::optional<int64_t> channel;
};

// The names of the still figures that `result` has. The first is the default.
std::vector<std::string> ListFigures(const v1::Result& result);

// The bytes of the figure's file.
absl::StatusOr<std::string> PlotResult(ResultSource& source, const v1::Result& result,
                                       const PlotOptions& options);

// PlotResult, in the format of the extension of `path`. On failure `path` is unchanged.
absl::Status PlotToFile(ResultSource& source, const v1::Result& result,
                        const std::filesystem::path& path, PlotOptions options);

struct ReportStep {
  std::string name;
  v1::Result result;
};

// Writes each step's tables (STEP-TABLE.csv) and figures (STEP-FIGURE.svg), and a self-contained
// report.html with all of them, to `directory`, which is created if missing.
absl::Status WriteReport(ResultSource& source, const std::string& study,
                         std::span<const ReportStep> steps, const std::filesystem::path& directory);

}  // namespace onset
