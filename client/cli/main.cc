#include <cstdlib>
#include <string_view>

#include "absl/strings/numbers.h"
#include "client/cli/command_line.h"
#include "server/request_worker/entry.h"

int main(int argc, char** argv) {
  // gRPC's own log repeats, less clearly, the errors that the commands report.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
  if (int coordinator_pid = 0; argc == 3 &&
                               std::string_view(argv[1]) == onset::kRequestWorkerCommand &&
                               absl::SimpleAtoi(argv[2], &coordinator_pid)) {
    return onset::RunRequestWorker(coordinator_pid);
  }
  return onset::RunCommandLine(argc, argv);
}
