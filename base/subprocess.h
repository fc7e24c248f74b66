// Runs a program with its input and output in memory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace onset {

// Runs `command`, searched on the PATH, and returns its standard output. `input` is its standard
// input and `attachment` is /dev/fd/3. All three are seekable files.
absl::StatusOr<std::string> RunSubprocess(const std::vector<std::string>& command,
                                          std::string_view input, std::string_view attachment = "");

}  // namespace onset
