// The readers of each file format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "workers/formats/spreadsheet.h"
#include "workers/formats/stack.h"

namespace onset::files {

struct ReadOptions {
  // The names of the arrays to read from an NPZ, MAT or HDF5 file.
  std::vector<std::string> variables;
  CsvOptions csv;
  std::string time_column;
  // Reads a CSV file as a matrix instead of a time series.
  bool is_matrix = false;
};

// Opens the recordings in `path`, whose extension selects the format.
absl::StatusOr<Stacks> OpenFile(const std::filesystem::path& path, const ReadOptions& options);

// Whether OpenFile supports `extension`, such as ".tif". Case-insensitive.
bool IsKnownExtension(const std::string& extension);

absl::StatusOr<ReadAt> OpenBytes(const std::filesystem::path& path);

// `read` provides an NPY file of `size` bytes.
absl::StatusOr<StackPtr> OpenNpy(ReadAt read, int64_t size);

absl::StatusOr<Stacks> OpenNpz(const std::filesystem::path& path, const ReadOptions& options);

// Returns one stack, or one per image of an OME-TIFF.
absl::StatusOr<Stacks> OpenTiff(const std::filesystem::path& path, const ReadOptions& options);

// Returns a stack of shape (time, column) for each run in `sheet`.
absl::StatusOr<Stacks> ExtractTimeSeries(const Sheet& sheet, const std::string& time_column);

// A named array in an NPZ, MAT or HDF5 file.
struct Variable {
  std::string name;
  Shape shape;
};

// Opens the `requested` variables, joined as channels if there are several; by default, the
// variable with the most axes longer than 1. A variable named t, time or times provides the frame
// times.
absl::StatusOr<StackPtr> OpenVariables(
    const std::vector<Variable>& variables, std::vector<std::string> requested,
    const std::function<absl::StatusOr<StackPtr>(const std::string& name)>& open);

}  // namespace onset::files
