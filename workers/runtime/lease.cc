#include "workers/runtime/lease.h"

#include <chrono>
#include <exception>

#include "base/cancellation.h"
#include "base/status.h"
#include "proto/wire/connection.h"
#include "workers/jobs/registry.h"

namespace onset {

Lease::Lease(v1::Assignment assignment, ResultSource& results, Inputs& inputs, ReportSender send)
    : assignment_(std::move(assignment)),
      results_(results),
      inputs_(inputs),
      send_(std::move(send)),
      progress_([this](double done) {
        fraction_done_.store(done, std::memory_order_relaxed);
        return !is_revoked_.load(std::memory_order_relaxed);
      }) {}

void Lease::Run() {
  const auto start = std::chrono::steady_clock::now();
  v1::Outcome outcome;
  absl::Status status;
  try {
    const CancellationScope scope([this] { return is_revoked_.load(); });
    status = ExecuteTask(outcome);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the worker ran out of memory");
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  constexpr int64_t kMaxOutcomeBytes = kMaxMessageBytes - 4 * kChunkBytes;
  if (const size_t size = outcome.ByteSizeLong(); size > kMaxOutcomeBytes) {
    status = MakeFailedPreconditionError(
        "the task's result has {} bytes; the limit of one message is {}", size, kMaxOutcomeBytes);
  }
  if (!status.ok()) outcome.Clear();
  outcome.set_code(static_cast<int>(status.code()));
  outcome.set_error(std::string(status.message()));
  outcome.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  *report_.mutable_outcome() = std::move(outcome);
  FlushReport().IgnoreError();
}

absl::Status Lease::FetchInputs() {
  std::erase_if(inputs_, [&](const auto& input) {
    const auto expected = assignment_.inputs().find(input.first);
    return expected == assignment_.inputs().end() || expected->second != input.second.id();
  });
  for (const auto& input : assignment_.inputs()) {
    if (inputs_.contains(input.first)) continue;
    ONSET_ASSIGN_OR_RETURN(inputs_[input.first], results_.GetResult(input.second));
  }
  return absl::OkStatus();
}

absl::Status Lease::ExecuteTask(v1::Outcome& outcome) {
  const JobKind* kind = FindJobKind(assignment_.kind());
  if (kind == nullptr)
    return MakeFailedPreconditionError("job kind \"{}\" is unknown to the worker",
                                       assignment_.kind());
  ONSET_RETURN_IF_ERROR(FetchInputs());
  if (!assignment_.has_previous_stage()) {
    ONSET_ASSIGN_OR_RETURN(
        *outcome.mutable_output(),
        kind->RunPackedTask(assignment_.spec(), assignment_.task_payload(), *this));
    return absl::OkStatus();
  }
  const v1::StageResults& last = assignment_.previous_stage();
  const StageResults previous = {
      last.number(), last.state(), {last.outputs().begin(), last.outputs().end()}};
  ONSET_ASSIGN_OR_RETURN(StagePlan stage,
                         kind->PlanPackedStage(assignment_.spec(), previous, *this));
  v1::StagePlan& next = *outcome.mutable_plan();
  for (std::string& task_payload : stage.tasks) next.add_tasks(std::move(task_payload));
  for (google::protobuf::Any& step : stage.steps) *next.add_steps() = std::move(step);
  next.set_state(std::move(stage.state));
  next.set_done(stage.progress);
  *next.mutable_result() = std::move(stage.result);
  return absl::OkStatus();
}

v1::Report Lease::MakeHeartbeat() const {
  v1::Report report;
  report.set_lease(id());
  report.set_progress(fraction_done_);
  return report;
}

absl::Status Lease::FlushReport() {
  report_.MergeFrom(MakeHeartbeat());
  if (!send_(report_)) Revoke();
  report_.Clear();
  report_bytes_ = 0;
  return is_revoked_ ? absl::CancelledError("the lease was revoked") : absl::OkStatus();
}

absl::StatusOr<v1::Result> Lease::GetResult(int64_t id) { return results_.GetResult(id); }

absl::Status Lease::ReadChunks(const v1::ArrayQuery& query,
                               const std::function<absl::Status(v1::Chunk&)>& visit) {
  return results_.ReadChunks(query, [&](v1::Chunk& chunk) {
    return is_revoked_ ? absl::CancelledError("the lease was revoked") : visit(chunk);
  });
}

absl::Status Lease::Write(v1::Chunk chunk) {
  CompressChunk(chunk);
  report_bytes_ += static_cast<int64_t>(chunk.ByteSizeLong());
  *report_.add_chunks() = std::move(chunk);
  return report_bytes_ < kChunkBytes ? absl::OkStatus() : FlushReport();
}

void Lease::WriteLog(const std::string& line) {
  report_.add_log(line);
  FlushReport().IgnoreError();
}

absl::Status Lease::SaveCheckpoint(std::string bytes) {
  report_.set_checkpoint(std::move(bytes));
  return FlushReport();
}

}  // namespace onset
