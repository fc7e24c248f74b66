// The request worker's entry point: it plans a study or exports a result's file, then exits.
#pragma once

namespace onset {

// The coordinator runs `onset request-worker COORDINATOR_PID`. It is not a command for users.
inline constexpr const char* kRequestWorkerCommand = "request-worker";

// Returns the process's exit status.
int RunRequestWorker(int coordinator_pid);

}  // namespace onset
