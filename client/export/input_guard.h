// Prevents an output from overwriting a source file of its result that is missing from this user's
// file history, because another user or an earlier release imported it.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "onset/v1/result.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

// Fails if `output` exists, was not written by a command of this user, and is either a study file
// or has the name of a source file of `result`.
absl::Status CheckOutputIsNotInput(ResultSource& source, const v1::Result& result,
                                   const std::filesystem::path& output);

}  // namespace onset
