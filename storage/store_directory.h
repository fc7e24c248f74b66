// The directory that holds a store, and its lock.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace onset::storage {

// Returns an error if SQLite's write-ahead log is unsafe on a file system of statfs `type`.
// `mount_type` is its name in /proc/self/mounts, which distinguishes FUSE drivers.
absl::Status CheckFileSystem(int64_t type, const std::string& mount_type = "");

struct StoreDirectory {
  std::filesystem::path database() const { return path / "onset.db"; }
  // The loopback gRPC address of the coordinator that holds the lock.
  std::filesystem::path address() const { return path / "address"; }
  // Its loopback HTTP URL.
  std::filesystem::path url() const { return path / "url"; }
  // The tokens of the directory's owner and of the local workers.
  std::filesystem::path token() const { return path / "token"; }
  std::filesystem::path worker_token() const { return path / "worker-token"; }
  std::filesystem::path certificate() const { return path / "certificate.pem"; }
  std::filesystem::path private_key() const { return path / "private-key.pem"; }
  // Locked by the process that owns the store. It contains that process's id.
  std::filesystem::path lock() const { return path / "lock"; }
  // Temporary files, removed when a coordinator starts.
  std::filesystem::path scratch() const { return path / "onset-scratch"; }

  // Creates the directory with mode 0700, unless it exists.
  absl::Status Create() const;
  // Returns an error if database() is missing or has 0 bytes.
  absl::Status CheckHasStore() const;
  // Empties scratch(), and makes it SQLite's temporary directory.
  absl::Status ResetScratch() const;

  // A 4 MiB file reserves the space to open a store on a full disk and to delete from it. This
  // removes the file if less than 4 MiB are free, and recreates it if over 16 MiB are. StoreLock
  // calls it too, and refills the file as far as possible in its destructor.
  void AdjustSpaceReserve() const;

  // If the process that holds the lock is stopped (SIGSTOP, Ctrl-Z), returns an error that names
  // it.
  absl::Status CheckOwnerIsRunning() const;

  std::filesystem::path path;
};

// An exclusive flock on a store. It is released on any exit of the process.
class StoreLock {
 public:
  // Returns AlreadyExistsError if another process holds the lock.
  static absl::StatusOr<std::unique_ptr<StoreLock>> Acquire(const StoreDirectory& store);
  StoreLock(const StoreLock&) = delete;
  StoreLock& operator=(const StoreLock&) = delete;
  ~StoreLock();

 private:
  explicit StoreLock(int descriptor) : descriptor_(descriptor) {}
  int descriptor_;
  // Empty until the lock is held.
  std::filesystem::path locked_directory_;
};

}  // namespace onset::storage
