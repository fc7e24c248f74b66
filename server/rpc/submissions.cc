#include <algorithm>
#include <limits>

#include "base/host_limits.h"
#include "onset/v1/submissions_service.grpc.pb.h"
#include "proto/wire/study_text.h"
#include "server/log.h"
#include "server/rpc/service.h"
#include "server/scheduling/plan_dispatch.h"
#include "server/scheduling/plan_request.h"
#include "server/spool_file.h"
#include "storage/compact_result.h"
#include "storage/garbage_collection.h"
#include "storage/results.h"
#include "storage/uploads.h"
#include "workers/jobs/steps.h"

namespace onset {
namespace {

using SubmitStream = grpc::ServerUnaryStreamer<v1::SubmitRequest, v1::StudyStatus>;

// The TOML parser takes over 100 bytes for each of a file's keys, values and tables.
absl::Status CheckStudySize(const v1::SubmitRequest& request) {
  constexpr int64_t kMaxDelimiters = 1'000'000;
  if (const size_t bytes = request.study().ByteSizeLong(); bytes > kMaxStudyBytes) {
    return MakeInvalidArgumentError("the study has {} bytes; the limit is {}", bytes,
                                    kMaxStudyBytes);
  }
  const int64_t delimiter_count = std::ranges::count_if(
      request.toml(), [](char c) { return c == ',' || c == '=' || c == '[' || c == '{'; });
  if (delimiter_count <= kMaxDelimiters) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "the study's text has about {} keys and values, and the server parses up to {}; use `onset "
      "submit`, or the request's field `study`",
      delimiter_count, kMaxDelimiters);
}

// Gives results without their runs and arrays, which reproducing a study does not need.
class ProvenanceSource final : public ResultSource {
 public:
  explicit ProvenanceSource(storage::Store& store) : store_(store) {}

  absl::StatusOr<v1::Result> GetResult(int64_t id) override {
    ONSET_ASSIGN_OR_RETURN(v1::Result result, store_.Read([&](storage::Database& db) {
      return storage::LoadCompactResult(db, id);
    }));
    result.DiscardUnknownFields();
    return result;
  }

  absl::Status ReadChunks(const v1::ArrayQuery& query,
                          const std::function<absl::Status(v1::Chunk&)>& /*visit*/) override {
    return MakeError(absl::StatusCode::kInternal, "array {} is not part of a provenance",
                     query.name());
  }

 private:
  storage::Store& store_;
};

// Submit is a streamed unary method, so that flow control holds a request back until it is read.
class SubmissionsService
    : public v1::Submissions::WithStreamedUnaryMethod_Submit<v1::Submissions::Service> {
 public:
  explicit SubmissionsService(CoordinatorContext& coordinator) : coordinator_(coordinator) {}

  grpc::Status StreamedSubmit(grpc::ServerContext* context, SubmitStream* stream) override {
    return ServeCall(coordinator_, context, Permission::kWrite, [&](const v1::Token& caller) {
      storage::NewStudy study = {.owner = caller.user()};
      const absl::StatusOr<int64_t> id =
          ParseAndQueue(*stream, MakeCancellationCheck(coordinator_, *context), study);
      // A cancelled call is repeated, and needs its uploads then.
      if (!id.ok() && !absl::IsCancelled(id.status()))
        ReleaseUploads(study.owner, study.idempotency_key);
      ONSET_RETURN_IF_ERROR(id.status());
      ONSET_ASSIGN_OR_RETURN(const v1::StudyStatus status, coordinator_.LoadStudy(*id));
      return stream->Write(status) ? absl::OkStatus() : MakeDisconnectedError();
    });
  }

  grpc::Status Reproduce(grpc::ServerContext* context, const v1::Ref* request,
                         v1::StudyText* response) override {
    return ServeCall(coordinator_, context, Permission::kRead, [&](const v1::Token& caller) {
      ONSET_ASSIGN_OR_RETURN(const int64_t id, coordinator_.store.Read([&](storage::Database& db) {
        return storage::FindResult(db, request->ref(),
                                   storage::NameScope::ForReading(caller.user()));
      }));
      ProvenanceSource source(coordinator_.store);
      ONSET_ASSIGN_OR_RETURN(const v1::Result result, source.GetResult(id));
      ONSET_ASSIGN_OR_RETURN(const v1::Study study, MakeReproducingStudy(source, result));
      response->set_toml(WriteStudyText(study));
      return absl::OkStatus();
    });
  }

 private:
  // Fills in `planned`, which has its owner.
  absl::StatusOr<int64_t> ParseAndQueue(SubmitStream& stream,
                                        const std::function<bool()>& is_cancelled,
                                        storage::NewStudy& planned) {
    const std::string& owner = planned.owner;
    ONSET_ASSIGN_OR_RETURN(v1::JobPlan plan, RunPlanning(stream, is_cancelled, planned));
    planned.name = plan.name();
    planned.priority = plan.priority();
    planned.seed = plan.seed();
    planned.time_limit = plan.time_limit();
    planned.digest = plan.digest();
    planned.jobs = TakeJobs(plan);
    const KeyLines keys = {kSubmittedFileName, {plan.lines().begin(), plan.lines().end()}};
    if (!planned.jobs.empty())
      ONSET_RETURN_IF_ERROR(keys.AddLocation(CheckResourceLimits(planned)));
    int64_t id = 0;
    ONSET_RETURN_IF_ERROR(keys.AddLocation(coordinator_.scheduler.CommitChange(
        [&](storage::Database& db, storage::Transition& transition) {
          // Without jobs it is a repeat, whose first submission may just have been deleted.
          ONSET_ASSIGN_OR_RETURN(const auto earlier, storage::FindSubmission(db, planned));
          if (!earlier && planned.jobs.empty()) return absl::AbortedError("the study was deleted");
          ONSET_ASSIGN_OR_RETURN(id, storage::SubmitStudy(db, planned, transition));
          storage::ReleaseUploads(db, owner, planned.idempotency_key);
          return absl::OkStatus();
        })));
    LogInfo("study submitted", {{"study", std::to_string(id)}, {"user", owner}});
    return id;
  }

  // Most studies are planned as they are received, several at a time. One that is large, or
  // exceeds the time limit, waits on disk for a request worker, where it delays no small study.
  // Sets the idempotency key of `study`.
  absl::StatusOr<v1::JobPlan> RunPlanning(SubmitStream& stream,
                                          const std::function<bool()>& is_cancelled,
                                          storage::NewStudy& study) {
    const auto resolve_ref = [&](storage::Database& db, const std::string& ref) {
      return storage::FindResult(db, ref, storage::NameScope::ForWriting(study.owner));
    };
    const WorkContext context = {coordinator_.store, resolve_ref, is_cancelled};
    absl::StatusOr<v1::JobPlan> plan;
    SpoolFile spool;
    ONSET_RETURN_IF_ERROR(coordinator_.submission_limiter.RunInSlot(study.owner, is_cancelled, [&] {
      v1::PlanRequest request;
      if (!stream.Read(request.mutable_submission())) {
        return is_cancelled() ? MakeDisconnectedError()
                              : MakeInvalidArgumentError(
                                    "the call has no valid SubmitRequest of at most {} bytes",
                                    kMaxMessageBytes);
      }
      const std::string& key = request.submission().idempotency_key();
      if (key.size() > storage::kMaxIdempotencyKeyBytes) {
        return MakeInvalidArgumentError("the idempotency key has {} bytes; the limit is {}",
                                        key.size(), storage::kMaxIdempotencyKeyBytes);
      }
      study.idempotency_key = key;
      ONSET_RETURN_IF_ERROR(CheckStudySize(request.submission()));
      ONSET_RETURN_IF_ERROR(MarkIfRepeated(study, request));
      plan = TryQuickPlan(request, context);
      if (!absl::IsCancelled(plan.status())) return absl::OkStatus();
      return spool.Write(coordinator_.directory.scratch(), request);
    }));
    if (!spool.is_written()) return plan;
    ONSET_RETURN_IF_ERROR(
        coordinator_.long_planning_limiter.RunInSlot(study.owner, is_cancelled, [&] {
          v1::PlanRequest request;
          ONSET_RETURN_IF_ERROR(spool.Read(request));
          ONSET_RETURN_IF_ERROR(MarkIfRepeated(study, request));
          plan = PlanOnRequestWorker(std::move(request), context);
          return absl::OkStatus();
        }));
    return plan;
  }

  absl::Status MarkIfRepeated(const storage::NewStudy& study, v1::PlanRequest& request) {
    return coordinator_.store.Read([&](storage::Database& db) {
      // `study` has no digest yet, so it differs from any study that has its key.
      request.set_is_repeat(absl::IsAlreadyExists(storage::FindSubmission(db, study).status()));
      return absl::OkStatus();
    });
  }

  // What fails here is done when the uploads expire.
  void ReleaseUploads(const std::string& owner, const std::string& key) {
    if (key.empty()) return;
    bool has_garbage = false;
    const absl::Status status = coordinator_.store.Write([&](storage::Database& db) {
      storage::ReleaseUploads(db, owner, key);
      has_garbage = storage::HasRemovedResults(db);
      return absl::OkStatus();
    });
    if (status.ok() && has_garbage) coordinator_.CollectGarbage().IgnoreError();
  }

  absl::Status CheckResourceLimits(const storage::NewStudy& study) {
    int64_t bytes = 0;
    ONSET_RETURN_IF_ERROR(coordinator_.store.Read([&](storage::Database& db) {
      for (const storage::NewJob& job : study.jobs) {
        if (storage::FindResultByKey(db, job.key)) continue;
        if (job.memory > task_memory_) {
          return MakeError(
              absl::StatusCode::kResourceExhausted,
              "{}.{}: a task would need about {:.0f} MB of memory; the limit is {:.0f} MB",
              job.kind, job.name, job.memory / 1e6, task_memory_ / 1e6);
        }
        bytes = std::min(bytes + job.storage, std::numeric_limits<int64_t>::max() / 2);
      }
      return absl::OkStatus();
    }));
    return coordinator_.CheckFreeSpace(bytes);
  }

  CoordinatorContext& coordinator_;
  const int64_t task_memory_ = coordinator_.options.task_memory > 0
                                   ? coordinator_.options.task_memory
                                   : GetMemoryLimit();
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSubmissionsService(CoordinatorContext& coordinator) {
  return std::make_unique<SubmissionsService>(coordinator);
}

}  // namespace onset
