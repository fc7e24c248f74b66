#include "storage/results.h"

#include <algorithm>

#include "onset/v1/compact_upload.pb.h"
#include "onset/v1/results_service.grpc.pb.h"
#include "proto/wire/upload_limits.h"
#include "server/log.h"
#include "server/rpc/service.h"
#include "server/rpc/upload.h"
#include "storage/arrays.h"
#include "storage/catalog.h"
#include "storage/compact_result.h"
#include "storage/removal.h"

namespace onset {
namespace {

using storage::Database;

// A larger result is sent only under CoordinatorContext::large_result_limiter.
constexpr int64_t kMaxUnlimitedBytes = 4 << 20;

using GetResultStream = grpc::ServerUnaryStreamer<v1::Ref, grpc::ByteBuffer>;

int GetMethodIndex(const std::string& name) {
  const auto* service = v1::UploadPart::descriptor()->file()->FindServiceByName("Results");
  return service->FindMethodByName(name)->index();
}

class ResultsService : public v1::Results::Service {
 public:
  // Two handlers are replaced, since the generated ones would parse a result's runs. GetResult is
  // streamed, so that it holds a large result's slot until that is sent.
  explicit ResultsService(CoordinatorContext& coordinator) : coordinator_(coordinator) {
    MarkMethodStreamed(GetMethodIndex("GetResult"),
                       new grpc::internal::StreamedUnaryHandler<v1::Ref, grpc::ByteBuffer>(
                           std::bind_front(&ResultsService::SendResult, this)));
    MarkMethodStreamed(
        GetMethodIndex("Upload"),
        new grpc::internal::ClientStreamingHandler<ResultsService, v1::CompactUploadPart,
                                                   v1::Result>(
            std::mem_fn(&ResultsService::ReceiveUpload), this));
  }

  grpc::Status SendResult(grpc::ServerContext* context, GetResultStream* stream) {
    return ServeCall(coordinator_, context, Permission::kReadResult, [&](const v1::Token& caller) {
      v1::Ref request;
      if (!stream->Read(&request))
        return context->IsCancelled() ? MakeDisconnectedError()
                                      : MakeInvalidArgumentError("the call has no valid Ref");
      bool is_large = false;
      const absl::StatusOr<int64_t> id = coordinator_.store.Read([&](Database& db) {
        absl::StatusOr<int64_t> found =
            storage::FindResult(db, request.ref(), storage::NameScope::ForReading(caller.user()));
        is_large = found.ok() && storage::GetResultBodySize(db, *found) > kMaxUnlimitedBytes;
        return found;
      });
      // First, so that a worker does not learn which studies there are.
      ONSET_RETURN_IF_ERROR(CheckLease(caller, id.value_or(0)));
      ONSET_RETURN_IF_ERROR(id.status());
      const auto send = [&] { return WriteResultBody(*id, *stream); };
      if (!is_large) return send();
      const absl::Status status = coordinator_.large_result_limiter.RunInSlot(
          caller.user(), MakeCancellationCheck(coordinator_, *context), send);
      return coordinator_.is_closing && !status.ok() ? MakeShutdownError() : status;
    });
  }

  grpc::Status ReadArray(grpc::ServerContext* context, const v1::ArrayQuery* query,
                         grpc::ServerWriter<v1::ChunkBatch>* writer) override {
    return ServeCall(coordinator_, context, Permission::kReadResult, [&](const v1::Token& caller) {
      ONSET_RETURN_IF_ERROR(CheckLease(caller, query->result()));
      return storage::ReadChunks(coordinator_.store, *query, [&](v1::ChunkBatch& batch) {
        if (query->raw()) {
          for (v1::Chunk& chunk : *batch.mutable_chunks())
            ONSET_RETURN_IF_ERROR(DecompressChunk(chunk));
        }
        if (coordinator_.is_closing) return MakeShutdownError();
        return writer->Write(batch) ? absl::OkStatus() : MakeDisconnectedError();
      });
    });
  }

  grpc::Status ReceiveUpload(grpc::ServerContext* context,
                             grpc::ServerReader<v1::CompactUploadPart>* reader,
                             v1::Result* response) {
    constexpr int64_t kMaxSmallUploadArrays = 20'000;
    return ServeCall(coordinator_, context, Permission::kWrite, [&](const v1::Token& caller) {
      onset::Upload upload(coordinator_, caller.user());
      ONSET_RETURN_IF_ERROR(ReadUploadParts(*reader, kMaxSmallUploadArrays, upload, *response));
      if (response->id() != 0) return absl::OkStatus();
      // Memory grows with the array count. Flow control holds the rest back during the wait.
      return coordinator_.large_upload_limiter.RunInSlot(
          caller.user(), MakeCancellationCheck(coordinator_, *context),
          [&] { return ReadUploadParts(*reader, kMaxUploadArrays, upload, *response); });
    });
  }

  // Returns once `result` is stored, or once `upload` has more than `max_array_count` arrays.
  absl::Status ReadUploadParts(grpc::ServerReader<v1::CompactUploadPart>& reader,
                               int64_t max_array_count, onset::Upload& upload, v1::Result& result) {
    v1::CompactUploadPart part;
    // Otherwise protobuf reserves 50 MB for a longer string, and then copies it to grow.
    if (upload.array_count() > 0) part.mutable_result()->reserve(kMaxUploadResultBytes);
    while (upload.array_count() <= max_array_count) {
      if (!reader.Read(&part))
        return MakeInvalidArgumentError("the upload ended without its result");
      if (coordinator_.is_closing) return MakeShutdownError();
      v1::ChunkBatch batch;
      batch.mutable_chunks()->Swap(part.mutable_chunks());
      ONSET_RETURN_IF_ERROR(upload.AddChunks(std::move(batch)));
      if (!part.has_result()) continue;
      std::optional<v1::Result> parsed =
          storage::ParseCompactResult(std::move(*part.mutable_result()));
      if (!parsed) return MakeInvalidArgumentError("the upload's `result` is not a valid Result");
      ONSET_ASSIGN_OR_RETURN(result, upload.Finish(*std::move(parsed), part.submission_key()));
      break;
    }
    return absl::OkStatus();
  }

  grpc::Status Delete(grpc::ServerContext* context, const v1::Ref* request,
                      v1::Deletion* response) override {
    return ServeCall(coordinator_, context, Permission::kWrite, [&](const v1::Token& caller) {
      const auto identity = IdentifyRequest(*context, caller, "delete " + request->ref());
      coordinator_.directory.AdjustSpaceReserve();
      const absl::Status status = coordinator_.store.Write([&](Database& db) {
        return storage::MutateOnce(db, identity, *response, [&] {
          return DeleteRef(db, request->ref(), caller, *response);
        });
      });
      if (absl::IsResourceExhausted(status)) return AddErrorContext("nothing was deleted", status);
      ONSET_RETURN_IF_ERROR(status);
      LogInfo("deleted", {{"ref", request->ref()}, {"user", caller.user()}});
      response->set_reclaim_error(std::string(coordinator_.CollectGarbage().message()));
      return absl::OkStatus();
    });
  }

  grpc::Status ListResults(grpc::ServerContext* context, const v1::ListRequest* request,
                           v1::Page* response) override {
    return ServeUnaryCall(
        coordinator_, context, Permission::kRead, response, [&](const v1::Token& caller) {
          return coordinator_.store.Read(
              [&](Database& db) { return storage::ListResults(db, caller.user(), *request); });
        });
  }

  grpc::Status ListBifurcations(grpc::ServerContext* context, const v1::ListRequest* request,
                                v1::Page* response) override {
    return ServeUnaryCall(
        coordinator_, context, Permission::kRead, response, [&](const v1::Token& caller) {
          return coordinator_.store.Read(
              [&](Database& db) { return storage::ListPoints(db, caller.user(), *request); });
        });
  }

 private:
  absl::Status WriteResultBody(int64_t id, GetResultStream& stream) {
    ONSET_ASSIGN_OR_RETURN(std::string body, coordinator_.store.Read([&](Database& db) {
      return storage::LoadResultBody(db, id);
    }));
    if (!storage::IsValidResultBody(body))
      return MakeError(absl::StatusCode::kDataLoss, "result {} is corrupt", id);
    // gRPC takes the bytes without a copy, and frees them once they are sent.
    auto* bytes = new std::string(std::move(body));
    const grpc::Slice slice(
        bytes->data(), bytes->size(), [](void* owner) { delete static_cast<std::string*>(owner); },
        bytes);
    return stream.Write(grpc::ByteBuffer(&slice, 1)) ? absl::OkStatus() : MakeDisconnectedError();
  }

  static absl::Status DeleteRef(Database& db, const std::string& ref, const v1::Token& caller,
                                v1::Deletion& deletion) {
    ONSET_ASSIGN_OR_RETURN(
        const storage::RemovalCounts removed,
        storage::RemoveRef(db, ref, caller.user(), std::bind_front(CheckOwner, std::cref(caller))));
    deletion.set_studies(removed.studies);
    deletion.set_steps(removed.steps);
    deletion.set_results(removed.results);
    deletion.set_bytes(removed.bytes);
    deletion.set_kept_results(removed.kept_results);
    return absl::OkStatus();
  }

  absl::Status CheckLease(const v1::Token& caller, int64_t result) {
    if (!HasRole(caller, storage::Role::kWorker)) return absl::OkStatus();
    const std::vector<int64_t> jobs = coordinator_.scheduler.ListLeasedJobs(caller.id());
    return coordinator_.store.Read([&](Database& db) {
      const auto reaches = [&](int64_t job) { return storage::CanJobRead(db, job, result); };
      return std::ranges::any_of(jobs, reaches)
                 ? absl::OkStatus()
                 : absl::PermissionDeniedError("a worker may read only what its task needs");
    });
  }

  CoordinatorContext& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeResultsService(CoordinatorContext& coordinator) {
  return std::make_unique<ResultsService>(coordinator);
}

}  // namespace onset
