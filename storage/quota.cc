#include "storage/quota.h"

#include "base/status.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

// In bytes. Doubles, since the sum of estimates may pass 2^63.
struct StorageUsage {
  double quota = 0;
  double used = 0;
  double reserved = 0;

  double total() const { return used + reserved; }
};

// All zero for a user without a quota.
StorageUsage LoadUsage(Database& db, const std::string& user) {
  Rows limits = db.Query(
      "SELECT storage_bytes, used_bytes FROM users WHERE name = ? AND storage_bytes > 0", user);
  if (!limits.FetchRow()) return {};
  // Jobs with one key make one result.
  Rows reserved = db.Query(R"sql(
      SELECT total(storage) FROM (
        SELECT max(storage) AS storage FROM jobs j CROSS JOIN studies s ON s.id = study
        WHERE j.state IN ('waiting', 'queued', 'running') AND owner = ?
          AND NOT EXISTS (SELECT 1 FROM results r WHERE r.key = j.key)
        GROUP BY +j.key))sql",
                           user);
  reserved.FetchRow();
  return {limits.GetReal(0), limits.GetReal(1), reserved.GetReal(0)};
}

absl::Status CheckIncrease(const std::string& user, const StorageUsage& before,
                           double extra_bytes) {
  constexpr double kMegabyte = 1e6;
  if (before.quota == 0 || extra_bytes <= 0 || before.total() + extra_bytes <= before.quota) {
    return absl::OkStatus();
  }
  return MakeError(
      absl::StatusCode::kResourceExhausted,
      "this needs about {:.1f} MB of storage, and {} has used {:.1f} MB, with {:.1f} MB "
      "reserved for unfinished studies, of a quota of {:.1f} MB",
      extra_bytes / kMegabyte, user, before.used / kMegabyte, before.reserved / kMegabyte,
      before.quota / kMegabyte);
}

}  // namespace

absl::Status CheckQuota(Database& db, const std::string& user, int64_t extra_bytes) {
  return CheckIncrease(user, LoadUsage(db, user), static_cast<double>(extra_bytes));
}

absl::Status ChangeWithinQuota(Database& db, const std::string& user,
                               const std::function<absl::Status()>& change) {
  const StorageUsage before = LoadUsage(db, user);
  ONSET_RETURN_IF_ERROR(change());
  return CheckIncrease(user, before, LoadUsage(db, user).total() - before.total());
}

}  // namespace onset::storage
