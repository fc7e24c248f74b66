#include "base/subprocess.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/status.h"

namespace onset {
namespace {

// A file with no name on any disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(memfd_create("onset", MFD_CLOEXEC)) {
    std::ofstream(path(), std::ios::binary) << bytes;
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::string ReadBytes() const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(), std::ios::binary).rdbuf();
    return std::move(bytes).str();
  }

 private:
  std::string path() const { return fmt::format("/dev/fd/{}", descriptor_); }

  int descriptor_;
};

}  // namespace

absl::StatusOr<std::string> RunSubprocess(const std::vector<std::string>& command,
                                          std::string_view input, std::string_view attachment) {
  // The program's descriptors 0 to 3.
  const std::array files = {MemoryFile(input), MemoryFile(""), MemoryFile(""),
                            MemoryFile(attachment)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(files); ++i)
    posix_spawn_file_actions_adddup2(&actions, files[i].descriptor(), i);
  posix_spawn_file_actions_addclosefrom_np(&actions, files.size());
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return MakeFailedPreconditionError("this needs {}, which cannot be started: {}", command[0],
                                       std::strerror(error));
  int wait_status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &wait_status, 0));
  if (wait_status == 0) return files[1].ReadBytes();
  const std::string error_output = files[2].ReadBytes();
  return MakeFailedPreconditionError(
      "{} failed: {}", command[0],
      error_output.substr(std::max<size_t>(error_output.size(), 300) - 300));
}

}  // namespace onset
