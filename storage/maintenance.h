// Backup, restore and the integrity check.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/store.h"
#include "storage/store_directory.h"

namespace onset::storage {

struct IntegrityReport {
  // One message for each fault.
  std::vector<std::string> faults;
  // SQLite's integrity or foreign key check failed; otherwise only results are corrupt.
  bool has_structural_fault = false;
  // The origin of each corrupt result, by id.
  std::map<int64_t, std::string> corrupt_results;
  int64_t chunk_count = 0;
};

// A corrupt computed result loses its key, so the next study recomputes it.
absl::StatusOr<IntegrityReport> CheckIntegrity(Store& store,
                                               const std::function<bool()>& is_cancelled);

// Passes one snapshot of the store to `write`, concurrently with other work. If the disk has enough
// free space, the snapshot goes through `scratch_file`, so a slow reader blocks no checkpoint.
absl::Status StreamBackup(Store& store, const std::filesystem::path& scratch_file,
                          const std::function<bool()>& is_cancelled,
                          const std::function<absl::Status(std::string_view)>& write);

// Reads all of `file`, and does not modify it.
absl::StatusOr<IntegrityReport> CheckBackup(const std::filesystem::path& file);

// Whether the backup's store has ever held a study or a result. InvalidArgumentError for a file
// that is not a backup.
absl::StatusOr<bool> IsBackupNonEmpty(const std::filesystem::path& file);

// Creates a store from `backup`, corrupt results included. Fails if the backup has a structural
// fault or `directory` has a store. A backup lacks later token revocations, so all tokens are
// revoked unless `keep_tokens`.
absl::StatusOr<IntegrityReport> RestoreBackup(const std::filesystem::path& backup,
                                              const StoreDirectory& directory, bool keep_tokens);

}  // namespace onset::storage
