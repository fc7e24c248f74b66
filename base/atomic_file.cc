#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "base/file_history.h"
#include "base/status.h"
#include "base/temporary_directory.h"

namespace onset {

namespace fs = std::filesystem;

absl::Status MakeErrnoError(const char* action, const fs::path& path) {
  return MakeInvalidArgumentError("cannot {} {}: {}", action, path.string(), std::strerror(errno));
}

absl::Status MakeInputOverwriteError(const fs::path& path) {
  return MakeInvalidArgumentError(
      "{} is an input of a study, so it was not replaced; give another name, or remove it first",
      path.string());
}

absl::Status CommitFile(const fs::path& temporary, const fs::path& target, bool should_sync) {
  if (should_sync) {
    const int descriptor = open(temporary.c_str(), O_RDONLY | O_CLOEXEC);
    const absl::Cleanup close_file = [descriptor] { close(descriptor); };
    if (fsync(descriptor) != 0) return MakeErrnoError("write", target);
  }
  if (std::rename(temporary.c_str(), target.c_str()) != 0) return MakeErrnoError("write", target);
  return absl::OkStatus();
}

absl::Status ReplaceFile(const fs::path& path,
                         const std::function<absl::Status(const fs::path&)>& write) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::is_other(old)) return write(path);
  if (GetFileRole(path) == FileRole::kInput) return MakeInputOverwriteError(path);
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  // A directory, since some formats' writers put more files beside theirs.
  const TemporaryDirectory directory(target.parent_path() /
                                     fmt::format(".onset-{}.partial", std::random_device()()));
  const fs::path partial = directory.path() / "output";
  if (mkdir(directory.path().c_str(), S_IRWXU) != 0 || !std::ofstream(partial)) {
    return MakeErrnoError("write", path);
  }
  ONSET_RETURN_IF_ERROR(AddErrorContext(path.string(), write(partial)));
  if (fs::exists(old)) fs::permissions(partial, old.permissions(), error);
  // Without an old file, a power failure has nothing to destroy.
  ONSET_RETURN_IF_ERROR(CommitFile(partial, target, /*should_sync=*/fs::exists(old)));
  RecordOutputFile(target);
  return absl::OkStatus();
}

absl::Status ReplaceFile(const fs::path& path, std::string_view bytes) {
  return ReplaceFile(path, [&](const fs::path& partial) {
    return WriteStream(partial, [&](std::ostream& file) {
      file << bytes;
      return absl::OkStatus();
    });
  });
}

absl::Status WritePrivateFile(const fs::path& path, std::string_view bytes) {
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  if (descriptor < 0) return MakeErrnoError("write", path);
  const bool is_written = InheritDirectoryOwner(descriptor, path) &&
                          write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes);
  absl::Status status = is_written ? CommitFile(temporary, path, /*should_sync=*/false)
                                   : MakeErrnoError("write", path);
  close(descriptor);
  if (!status.ok()) unlink(temporary.c_str());
  return status;
}

int OpenPrivateFile(const fs::path& path) {
  const int created = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (created < 0)
    return errno == EEXIST ? open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
  if (InheritDirectoryOwner(created, path)) return created;
  close(created);
  return -1;
}

bool InheritDirectoryOwner(int descriptor, const fs::path& path) {
  struct stat directory = {};
  if (geteuid() != 0 || stat(absolute(path).parent_path().c_str(), &directory) != 0) return true;
  // Root may lack CAP_CHOWN, as in a container; the file then stays root's.
  return directory.st_uid == 0 || fchown(descriptor, directory.st_uid, directory.st_gid) == 0 ||
         errno == EPERM || errno == EINVAL;
}

absl::StatusOr<std::string> ReadTextFile(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return MakeErrnoError("read", path);
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

absl::Status WriteStream(const fs::path& path,
                         const std::function<absl::Status(std::ostream&)>& write) {
  std::ofstream file(path, std::ios::binary);
  ONSET_RETURN_IF_ERROR(write(file));
  file.close();
  return file ? absl::OkStatus()
              : MakeFailedPreconditionError("cannot be written: {}", std::strerror(errno));
}

}  // namespace onset
