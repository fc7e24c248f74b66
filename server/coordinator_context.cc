#include "server/coordinator_context.h"

#include "base/status.h"
#include "storage/accounts.h"
#include "storage/arrays.h"
#include "storage/catalog.h"
#include "storage/garbage_collection.h"
#include "storage/results.h"

namespace onset {

using storage::Database;

CoordinatorContext::CoordinatorContext(const CoordinatorOptions& settings, storage::Store& opened)
    : options(settings),
      directory{settings.store},
      store(opened),
      auth(opened, settings.requests_per_second),
      scheduler(opened, {settings.lease_seconds, settings.max_attempts}) {}

absl::StatusOr<v1::Result> CoordinatorContext::GetResult(int64_t id) {
  return store.Read([&](Database& db) { return storage::LoadResult(db, id); });
}

absl::Status CoordinatorContext::ReadChunks(const v1::ArrayQuery& query,
                                            const std::function<absl::Status(v1::Chunk&)>& visit) {
  return storage::ReadChunks(store, query, [&](v1::ChunkBatch& batch) {
    for (v1::Chunk& chunk : *batch.mutable_chunks()) ONSET_RETURN_IF_ERROR(visit(chunk));
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::StudyStatus> CoordinatorContext::LoadStudy(int64_t id) {
  return store.Read([&](Database& db) {
    return storage::LoadStudy(db, id,
                              [&](int64_t job) { return scheduler.SumRunningProgress(job); });
  });
}

absl::StatusOr<v1::Token> CoordinatorContext::RevokeToken(int64_t id) {
  v1::Token token;
  ONSET_RETURN_IF_ERROR(store.Write([&](Database& db) {
    ONSET_ASSIGN_OR_RETURN(token, storage::RevokeToken(db, id));
    return absl::OkStatus();
  }));
  scheduler.DisconnectWorkers(id);
  return token;
}

int64_t CoordinatorContext::GetFreeBytes() const {
  std::error_code error;
  return static_cast<int64_t>(std::filesystem::space(directory.path, error).available);
}

absl::Status CoordinatorContext::CollectGarbage() {
  const absl::Status status = storage::CollectGarbage(store, [this] { return is_closing.load(); });
  if (status.ok()) directory.AdjustSpaceReserve();
  return status;
}

absl::Status CoordinatorContext::CheckFreeSpace(int64_t bytes) const {
  // Kept free so that running work can end, and results can be deleted.
  constexpr int64_t kReserve = 64 << 20;
  constexpr double kMegabyte = 1e6;
  if (const int64_t free = GetFreeBytes(); free >= 0 && bytes > free - kReserve) {
    return MakeError(
        absl::StatusCode::kResourceExhausted,
        "this needs about {:.1f} MB of storage, and the store's disk is too full: it has "
        "{:.1f} MB free, of which {:.0f} MB are kept in reserve",
        bytes / kMegabyte, free / kMegabyte, kReserve / kMegabyte);
  }
  return absl::OkStatus();
}

}  // namespace onset
