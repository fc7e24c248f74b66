#pragma once

namespace onset {

// Returns the exit code: 0 on success, 1 if the work failed, 2 for invalid usage or input.
int RunCommandLine(int argc, char** argv);

}  // namespace onset
