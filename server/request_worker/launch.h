// Runs the costly part of a request in a request worker: a child process that lasts for that one
// request. It is outside the scheduler, so a request needs no connected worker and waits for no
// task.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "onset/v1/request_worker.pb.h"
#include "storage/store.h"

namespace onset {

// The inputs and the cancellation check of one request.
struct WorkContext {
  storage::Store& store;
  // The id of the result that a reference stands for.
  std::function<absl::StatusOr<int64_t>(storage::Database&, const std::string& ref)> resolve_ref;
  std::function<bool()> is_cancelled;
};

// Serves the worker's reads on the calling thread, and passes its output to `emit` in order. The
// worker is killed once the work is cancelled, which gives a CancelledError, or once `emit` fails.
// Thread-safe.
absl::Status StreamFromRequestWorker(v1::WorkRequest request, const WorkContext& context,
                                     const std::function<absl::Status(std::string_view)>& emit);

// As StreamFromRequestWorker, but returns the whole output.
absl::StatusOr<std::string> RunOnRequestWorker(v1::WorkRequest request, const WorkContext& context);

}  // namespace onset
