// The files of a result that HTTP serves, as a function that any process can call.
#pragma once

#include <functional>
#include <string_view>

#include "absl/status/status.h"
#include "onset/v1/request_worker.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

// Passes the file's bytes to `emit`, in order. `result` is the one that `request` names.
absl::Status ExportResultFile(ResultSource& source, const v1::Result& result,
                              const v1::FileRequest& request,
                              const std::function<absl::Status(std::string_view)>& emit);

}  // namespace onset
