// Which files this user's commands have read as inputs, and which they have written.
//
// The record is a list of digests in $XDG_STATE_HOME/onset/files, so it holds for every store and
// server, and after a study is deleted. Where that cannot be written, nothing is recorded.
#pragma once

#include <filesystem>
#include <span>

namespace onset {

enum class FileRole {
  kUnknown,
  // A study file, or a file that an import read.
  kInput,
  // Written by a command and unchanged since, even if it has been read too.
  kOutput,
};

void RecordInputFiles(std::span<const std::filesystem::path> paths);
void RecordOutputFile(const std::filesystem::path& path);

// kUnknown if no regular file is at `path`.
FileRole GetFileRole(const std::filesystem::path& path);

}  // namespace onset
