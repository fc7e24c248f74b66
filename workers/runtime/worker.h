// A worker process: it connects to the coordinator, then runs one leased task at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "proto/wire/connection.h"

namespace onset {

struct WorkerOptions {
  // The maximum memory that a task may request; 0 for the process's limit.
  int64_t memory_bytes = 0;
  // The Slurm job that this worker runs in, if any.
  std::string allocation;
  // The worker exits after this many seconds without a coordinator; 0 for never.
  double give_up_seconds = 0;
};

// As Connection::Locator. It must return by `deadline`.
using WorkerLocator = std::function<absl::StatusOr<Endpoint>(
    const absl::Status& loss, int loss_count, std::chrono::system_clock::time_point deadline)>;

// Runs tasks until the coordinator dismisses or rejects the worker, and reconnects whenever the
// connection is lost. SIGTERM and SIGINT release the lease and exit the process. Call it before any
// other thread is started.
absl::Status RunWorker(const WorkerLocator& locate, const WorkerOptions& options);

}  // namespace onset
