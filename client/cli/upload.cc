#include "client/cli/upload.h"

#include "client/cli/progress_bars.h"
#include "client/import/import.h"
#include "onset/v1/results_service.grpc.pb.h"
#include "proto/wire/connection.h"

namespace onset {
namespace {

class UploadSink : public ChunkSink {
 public:
  explicit UploadSink(grpc::ClientWriter<v1::UploadPart>& writer) : writer_(writer) {}

  absl::Status Write(v1::Chunk chunk) override {
    bytes_ += static_cast<int64_t>(chunk.ByteSizeLong());
    *part_.add_chunks() = std::move(chunk);
    return bytes_ < kChunkBytes / 2 ? absl::OkStatus() : Flush();
  }

  absl::Status Finish(v1::Result result, const std::string& submission_key) {
    part_.set_submission_key(submission_key);
    *part_.mutable_result() = std::move(result);
    return Flush();
  }

  // The coordinator ended the call, and its status says why.
  bool is_rejected() const { return is_rejected_; }

 private:
  absl::Status Flush() {
    is_rejected_ = !writer_.Write(part_);
    part_.Clear();
    bytes_ = 0;
    return is_rejected_ ? absl::CancelledError() : absl::OkStatus();
  }

  grpc::ClientWriter<v1::UploadPart>& writer_;
  v1::UploadPart part_;
  int64_t bytes_ = 0;
  bool is_rejected_ = false;
};

}  // namespace

absl::StatusOr<v1::Result> UploadFiles(Connection& connection, const v1::ImportSpec& spec,
                                       const std::filesystem::path& base,
                                       const std::string& submission_key) {
  v1::Result stored;
  absl::Status status =
      connection.CallWithRetry([&](const auto& channel, grpc::ClientContext& context) {
        v1::Results::Stub stub(channel);
        const auto writer = stub.Upload(&context, &stored);
        UploadSink sink(*writer);
        ProgressBars bars;
        absl::StatusOr<v1::Result> result = ReadImport(spec, base, sink, [&](double fraction) {
          bars.ShowProgress("import." + spec.name(), fraction);
          return true;
        });
        if (result.ok()) {
          result->mutable_provenance()->mutable_spec()->PackFrom(spec);
          sink.Finish(std::move(*result), submission_key).IgnoreError();
        }
        writer->WritesDone();
        const absl::Status rpc_status = ConvertFromGrpc(writer->Finish());
        return result.ok() || sink.is_rejected() ? rpc_status : result.status();
      });
  if (!status.ok()) return status;
  return stored;
}

}  // namespace onset
