#include "storage/store_directory.h"

#include <fcntl.h>
#include <mntent.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/atomic_file.h"
#include "base/status.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kReserveBytes = 4 << 20;
constexpr const char* kReserveFile = "reserve";

// Allocates as much of the reserve as the free space allows.
void FillSpaceReserve(const fs::path& directory) {
  const int descriptor = OpenPrivateFile(directory / kReserveFile);
  if (descriptor < 0) return;
  const uintmax_t size = lseek(descriptor, 0, SEEK_END);
  std::error_code error;
  const uintmax_t free_bytes = std::min(kReserveBytes, fs::space(directory, error).available);
  if (size < kReserveBytes)
    posix_fallocate(descriptor, 0, std::min(kReserveBytes, size + free_bytes));
  close(descriptor);
}

// The type of the innermost mount that holds `path`, such as "fuse.sshfs".
std::string GetMountType(const fs::path& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(setmntent("/proc/self/mounts", "r"),
                                                     endmntent);
  std::string type;
  size_t longest_match = 0;
  mntent entry = {};
  std::array<char, 16384> buffer = {};
  while (mounts && getmntent_r(mounts.get(), &entry, buffer.data(), buffer.size()) != nullptr) {
    const std::string directory = fs::path(entry.mnt_dir) / "";
    if (directory.size() < longest_match || !(path / "").string().starts_with(directory)) continue;
    longest_match = directory.size();
    type = entry.mnt_type;
  }
  return type;
}

}  // namespace

absl::Status CheckFileSystem(int64_t type, const std::string& mount_type) {
  constexpr auto kUnsafe = std::to_array<std::pair<int64_t, const char*>>({{0x6969, "NFS"},
                                                                           {0x517b, "SMB"},
                                                                           {0xfe534d42, "SMB"},
                                                                           {0xff534d42, "CIFS"},
                                                                           {0x5346414f, "AFS"},
                                                                           {0x6b414653, "AFS"},
                                                                           {0x00c36400, "CephFS"},
                                                                           {0x0bd00bd0, "Lustre"},
                                                                           {0x47504653, "GPFS"},
                                                                           {0x19830326, "BeeGFS"},
                                                                           {0xaad7aaea, "PanFS"},
                                                                           {0x01161970, "GFS2"},
                                                                           {0x7461636f, "OCFS2"},
                                                                           {0x20030528, "OrangeFS"},
                                                                           {0x73757245, "Coda"},
                                                                           {0x01021997, "9p"},
                                                                           {0x786f4256, "vboxsf"},
                                                                           {0x65735546, "FUSE"}});
  // FUSE over a local block device, and the root of a rootless container.
  if (mount_type == "fuseblk" || mount_type == "fuse.fuse-overlayfs") return absl::OkStatus();
  for (const auto& [magic, name] : kUnsafe) {
    if (type != magic) continue;
    return MakeInvalidArgumentError(
        "the store is on {}, where SQLite's write-ahead log can corrupt it. Put it on a local "
        "disk, as with `export ONSET_STORE=/var/tmp/$USER-onset` or --store, and keep a copy here "
        "with "
        "`onset backup FILE`; or use a shared server with --server",
        name);
  }
  return absl::OkStatus();
}

absl::Status StoreDirectory::Create() const {
  std::error_code error;
  fs::path existing = fs::weakly_canonical(fs::absolute(path), error);
  while (existing.has_relative_path() && !fs::exists(existing, error)) {
    existing = existing.parent_path();
  }
  if (struct statfs file_system = {}; statfs(existing.c_str(), &file_system) == 0) {
    ONSET_RETURN_IF_ERROR(AddErrorContext(
        path.string(), CheckFileSystem(file_system.f_type, GetMountType(existing))));
  }
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  if (error)
    return MakeInvalidArgumentError("cannot make the store {}: {}", path.string(), error.message());
  return absl::OkStatus();
}

absl::Status StoreDirectory::CheckHasStore() const {
  std::error_code error;
  const uintmax_t size = fs::file_size(database(), error);
  if (error) {
    return MakeInvalidArgumentError("there is no store in {}: {}: {}", path.string(),
                                    database().string(), error.message());
  }
  if (size > 0) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "{} has 0 bytes, so it is not a store; `onset restore` makes one from a backup",
      database().string());
}

absl::Status StoreDirectory::ResetScratch() const {
  std::error_code error;
  fs::remove_all(scratch(), error);
  if (mkdir(scratch().c_str(), S_IRWXU) != 0) return MakeErrnoError("create", scratch());
  const int descriptor = open(scratch().c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  const bool is_owned = descriptor >= 0 && InheritDirectoryOwner(descriptor, scratch());
  const absl::Status status = is_owned ? absl::OkStatus() : MakeErrnoError("create", scratch());
  close(descriptor);
  SetTemporaryDirectory(fs::absolute(scratch()));
  return status;
}

void StoreDirectory::AdjustSpaceReserve() const {
  std::error_code error;
  const uintmax_t free_bytes = fs::space(path, error).available;
  if (free_bytes < kReserveBytes) fs::remove(path / kReserveFile, error);
  if (free_bytes > 4 * kReserveBytes) FillSpaceReserve(path);
}

absl::Status StoreDirectory::CheckOwnerIsRunning() const {
  int pid = 0;
  if (!absl::SimpleAtoi(ReadTextFile(lock()).value_or(""), &pid)) return absl::OkStatus();
  // "PID (COMMAND) STATE ...".
  const std::string state = ReadTextFile(fmt::format("/proc/{}/stat", pid)).value_or("");
  const size_t command_end = state.rfind(')');
  if (command_end == std::string::npos || !state.substr(command_end).starts_with(") T")) {
    return absl::OkStatus();
  }
  std::string command = ReadTextFile(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  std::ranges::replace(command, '\0', ' ');
  return MakeFailedPreconditionError(
      "process {0} ({1}) owns the store {2} and is stopped; resume it with `fg` or `kill -CONT "
      "{0}`",
      pid, std::string(absl::StripAsciiWhitespace(command)), path.string());
}

absl::StatusOr<std::unique_ptr<StoreLock>> StoreLock::Acquire(const StoreDirectory& store) {
  ONSET_RETURN_IF_ERROR(store.Create());
  const int descriptor = OpenPrivateFile(store.lock());
  if (descriptor < 0) return MakeErrnoError("open the store", store.path);
  std::unique_ptr<StoreLock> store_lock(new StoreLock(descriptor));
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return MakeErrnoError("lock the store", store.path);
    ONSET_RETURN_IF_ERROR(store.CheckOwnerIsRunning());
    return MakeError(absl::StatusCode::kAlreadyExists, "another coordinator owns the store {}",
                     store.path.string());
  }
  store_lock->locked_directory_ = store.path;
  store.AdjustSpaceReserve();
  // Of a fixed width, so that it covers the last owner's. Only a message depends on it.
  const std::string pid = fmt::format("{:<10}", getpid());
  std::ignore = pwrite(descriptor, pid.data(), pid.size(), 0);
  return store_lock;
}

StoreLock::~StoreLock() {
  if (!locked_directory_.empty()) FillSpaceReserve(locked_directory_);
  close(descriptor_);
}

}  // namespace onset::storage
