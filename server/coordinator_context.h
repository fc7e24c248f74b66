// The state that the coordinator's services share.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "onset/v1/records.pb.h"
#include "proto/wire/arrays.h"
#include "server/auth/authenticator.h"
#include "server/concurrency_limiter.h"
#include "server/options.h"
#include "server/scheduling/scheduler.h"
#include "storage/names.h"
#include "storage/store.h"
#include "storage/store_directory.h"

namespace onset {

// The coordinator does not parse the runs of a result with a larger body.
inline constexpr int64_t kMaxSmallResultBytes = 512 << 10;

// Also the ResultSource for code that runs in the coordinator.
struct CoordinatorContext : ResultSource {
  CoordinatorContext(const CoordinatorOptions& settings, storage::Store& opened);

  absl::StatusOr<v1::Result> GetResult(int64_t id) override;
  absl::Status ReadChunks(const v1::ArrayQuery& query,
                          const std::function<absl::Status(v1::Chunk&)>& visit) override;
  absl::StatusOr<v1::StudyStatus> LoadStudy(int64_t id);

  // Also disconnects the workers that use token `id`.
  absl::StatusOr<v1::Token> RevokeToken(int64_t id);

  int64_t GetFreeBytes() const;
  // Returns ResourceExhaustedError if `bytes` exceeds the free space less a 64 MiB reserve.
  absl::Status CheckFreeSpace(int64_t bytes) const;
  // Frees the space of removed results. Returns early if the coordinator stops.
  absl::Status CollectGarbage();

  const CoordinatorOptions options;
  const storage::StoreDirectory directory;
  storage::Store& store;
  Authenticator auth;
  Scheduler scheduler;
  // For work that uses the coordinator's own CPU time and memory.
  ConcurrencyLimiter long_body_limiter{/*total_limit=*/2, /*user_limit=*/1};
  ConcurrencyLimiter submission_limiter{/*total_limit=*/3, /*user_limit=*/1};
  ConcurrencyLimiter large_result_limiter{/*total_limit=*/2, /*user_limit=*/1};
  ConcurrencyLimiter large_upload_limiter{/*total_limit=*/1, /*user_limit=*/1};
  // For request workers.
  ConcurrencyLimiter printing_limiter{/*total_limit=*/2, /*user_limit=*/1};
  ConcurrencyLimiter long_planning_limiter{/*total_limit=*/1, /*user_limit=*/1};
  ConcurrencyLimiter figure_limiter{/*total_limit=*/4, /*user_limit=*/2};
  ConcurrencyLimiter replay_limiter{/*total_limit=*/4, /*user_limit=*/2};
  // Called when a client starts to wait for a study.
  std::function<void()> on_wait;
  // Once true, blocking calls must return.
  std::atomic<bool> is_closing = false;
};

}  // namespace onset
