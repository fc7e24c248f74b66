#include "base/file_history.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <set>
#include <string>
#include <tuple>

#include "base/digest.h"

namespace onset {
namespace {

namespace fs = std::filesystem;
using Entries = std::set<std::string>;

fs::path GetHistoryPath() {
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && fs::path(state).is_absolute()) return fs::path(state) / "onset/files";
  const char* home = std::getenv("HOME");
  return home == nullptr ? fs::path() : fs::path(home) / ".local/state/onset/files";
}

std::string MakeEntry(const std::string& text) { return Digest().Add(text).Finish().substr(0, 16); }

// An input is known by its path, which outlasts an edit, and by its inode, which outlasts a move.
// An output is known only as it was written.
Entries MakeEntries(const fs::path& path, FileRole role) {
  std::error_code error;
  const std::string canonical = fs::canonical(path, error);
  struct stat file = {};
  if (error || stat(canonical.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  const std::string version = fmt::format("{} {} {}.{}", file.st_ino, file.st_size,
                                          file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  if (role == FileRole::kOutput) return {MakeEntry("output " + version)};
  return {MakeEntry("input " + canonical), MakeEntry("input " + version)};
}

// Takes the recorded ones out of `entries`.
void EraseRecorded(Entries& entries) {
  std::ifstream history(GetHistoryPath());
  for (std::string line; !entries.empty() && std::getline(history, line);) entries.erase(line);
}

bool IsAnyRecorded(Entries entries) {
  const size_t count = entries.size();
  EraseRecorded(entries);
  return entries.size() < count;
}

// In one write, so that concurrent commands do not mix their lines.
void AppendEntries(const Entries& entries) {
  if (entries.empty()) return;
  std::string lines;
  for (const std::string& entry : entries) lines += entry + "\n";
  const fs::path path = GetHistoryPath();
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const int descriptor = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) return;
  std::ignore = write(descriptor, lines.data(), lines.size());
  close(descriptor);
}

}  // namespace

void RecordInputFiles(std::span<const fs::path> paths) {
  Entries entries;
  for (const fs::path& path : paths) entries.merge(MakeEntries(path, FileRole::kInput));
  EraseRecorded(entries);
  AppendEntries(entries);
}

void RecordOutputFile(const fs::path& path) { AppendEntries(MakeEntries(path, FileRole::kOutput)); }

FileRole GetFileRole(const fs::path& path) {
  for (const FileRole role : {FileRole::kOutput, FileRole::kInput}) {
    if (IsAnyRecorded(MakeEntries(path, role))) return role;
  }
  return FileRole::kUnknown;
}

}  // namespace onset
