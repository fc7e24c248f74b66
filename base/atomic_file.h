// Atomic file writes: a failure leaves the old file, or none. Also private files and whole reads.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace onset {

// The last step of every atomic write: renames `temporary` to `target`, which is on the same file
// system. With `should_sync`, the contents are on disk before the rename.
absl::Status CommitFile(const std::filesystem::path& temporary, const std::filesystem::path& target,
                        bool should_sync);

// For a command's output. `write` creates a temporary file, which then replaces `path` and keeps
// its permissions. A symbolic link is followed; a device or a pipe is written directly. Fails if a
// command has read `path` as an input. Not thread-safe: it installs signal handlers.
absl::Status ReplaceFile(const std::filesystem::path& path,
                         const std::function<absl::Status(const std::filesystem::path&)>& write);
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view bytes);

// For a secret or a server's state. The file has mode 0600 and the owner of InheritDirectoryOwner.
// A symbolic link is replaced, not followed. Thread-safe.
absl::Status WritePrivateFile(const std::filesystem::path& path, std::string_view bytes);

// Opens `path` to read and write, or creates it as WritePrivateFile does. Returns -1 on failure.
int OpenPrivateFile(const std::filesystem::path& path);

// If this process is root, gives the new file `path`, open as `descriptor`, to the owner of its
// directory, so that a command under sudo does not lock a service out. Returns false on failure.
bool InheritDirectoryOwner(int descriptor, const std::filesystem::path& path);

// Opens `path` for `write`, and reports any write error.
absl::Status WriteStream(const std::filesystem::path& path,
                         const std::function<absl::Status(std::ostream&)>& write);

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

// "cannot ACTION PATH: " and the text of errno.
absl::Status MakeErrnoError(const char* action, const std::filesystem::path& path);
absl::Status MakeInputOverwriteError(const std::filesystem::path& path);

}  // namespace onset
