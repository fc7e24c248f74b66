#include "server/request_worker/entry.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <tuple>

#include "base/status.h"
#include "server/request_worker/channel.h"
#include "server/request_worker/result_export.h"
#include "server/scheduling/plan_request.h"

namespace onset {
namespace {

class CoordinatorClient final : public ResultSource {
 public:
  explicit CoordinatorClient(MessageChannel& channel) : channel_(channel) {}

  absl::StatusOr<v1::Result> FindResult(const std::string& ref) {
    v1::WorkerCall call;
    call.set_result_ref(ref);
    ONSET_RETURN_IF_ERROR(channel_.Send(call));
    v1::WorkerCallReply reply;
    std::string body;
    while (!reply.has_status()) {
      ONSET_RETURN_IF_ERROR(channel_.Receive(reply));
      body += reply.result_body();
    }
    ONSET_RETURN_IF_ERROR(DecodeStatus(reply.status()));
    v1::Result result;
    if (result.ParseFromString(body)) return result;
    return MakeError(absl::StatusCode::kDataLoss, "result {} is corrupt", ref);
  }

  absl::StatusOr<v1::Result> GetResult(int64_t id) override {
    return FindResult(std::to_string(id));
  }

  absl::Status ReadChunks(const v1::ArrayQuery& query,
                          const std::function<absl::Status(v1::Chunk&)>& visit) override {
    v1::WorkerCall call;
    *call.mutable_array_query() = query;
    ONSET_RETURN_IF_ERROR(channel_.Send(call));
    for (v1::WorkerCallReply reply;;) {
      ONSET_RETURN_IF_ERROR(channel_.Receive(reply));
      if (reply.has_status()) return DecodeStatus(reply.status());
      absl::Status status;
      for (v1::Chunk& chunk : *reply.mutable_batch()->mutable_chunks()) {
        if (status.ok()) status = visit(chunk);
      }
      ONSET_RETURN_IF_ERROR(SendFinished(status));
    }
  }

  // Small parts, such as the frames of many short runs, are sent together.
  absl::Status SendOutput(std::string_view bytes) {
    constexpr size_t kMinPartBytes = 64 << 10;
    for (size_t start = 0; start < bytes.size(); start += kChunkBytes) {
      *pending_.mutable_output() += bytes.substr(start, kChunkBytes);
      if (pending_.output().size() >= kMinPartBytes) ONSET_RETURN_IF_ERROR(FlushOutput());
    }
    return absl::OkStatus();
  }

  absl::Status SendFinished(const absl::Status& status) {
    ONSET_RETURN_IF_ERROR(FlushOutput());
    v1::WorkerCall call;
    *call.mutable_finished() = EncodeStatus(status);
    return channel_.Send(call);
  }

 private:
  absl::Status FlushOutput() {
    if (pending_.output().empty()) return absl::OkStatus();
    ONSET_RETURN_IF_ERROR(channel_.Send(pending_));
    pending_.mutable_output()->clear();
    return absl::OkStatus();
  }

  MessageChannel& channel_;
  v1::WorkerCall pending_;
};

absl::Status SendPlan(const v1::PlanRequest& request, CoordinatorClient& coordinator) {
  const auto find_stored = [&](const std::string& ref) { return coordinator.FindResult(ref); };
  ONSET_ASSIGN_OR_RETURN(const v1::JobPlan plan,
                         ComputePlan(request, find_stored, [] { return false; }));
  return coordinator.SendOutput(plan.SerializeAsString());
}

absl::Status SendFile(const v1::FileRequest& request, CoordinatorClient& coordinator) {
  ONSET_ASSIGN_OR_RETURN(const v1::Result result, coordinator.GetResult(request.result()));
  return ExportResultFile(coordinator, result, request,
                          std::bind_front(&CoordinatorClient::SendOutput, &coordinator));
}

absl::Status DoWork(const v1::WorkRequest& request, CoordinatorClient& coordinator) try {
  if (request.has_plan()) return SendPlan(request.plan(), coordinator);
  return SendFile(request.file(), coordinator);
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

}  // namespace

int RunRequestWorker(int coordinator_pid) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != coordinator_pid) return 1;
  // Its name would be "exe".
  prctl(PR_SET_NAME, "onset");
  // The coordinator goes first when cores are short, and is killed last when memory is.
  constexpr int kNiceIncrement = 5;
  std::ignore = nice(kNiceIncrement);
  std::ofstream("/proc/self/oom_score_adj") << 1000;

  MessageChannel channel(kRequestWorkerDescriptor, [] { return false; });
  v1::WorkRequest request;
  if (!channel.Receive(request).ok()) return 1;
  CoordinatorClient coordinator(channel);
  return coordinator.SendFinished(DoWork(request, coordinator)).ok() ? 0 : 1;
}

}  // namespace onset
