// The execution of one leased task on a worker.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "onset/v1/task.pb.h"
#include "workers/jobs/job.h"

namespace onset {

class Lease : public Task {
 public:
  // Returns false once the coordinator is unreachable.
  using ReportSender = std::function<bool(const v1::Report&)>;

  // `inputs` caches the previous task's inputs; those that this task also uses are not fetched
  // again.
  Lease(v1::Assignment assignment, ResultSource& results, Inputs& inputs, ReportSender send);

  int64_t id() const { return assignment_.lease(); }
  // Runs the task and reports its outcome.
  void Run();
  // These two may be called from other threads.
  void Revoke() { is_revoked_ = true; }
  v1::Report MakeHeartbeat() const;

  absl::StatusOr<v1::Result> GetResult(int64_t id) override;
  absl::Status ReadChunks(const v1::ArrayQuery& query,
                          const std::function<absl::Status(v1::Chunk&)>& visit) override;
  absl::Status Write(v1::Chunk chunk) override;
  int64_t job_id() const override { return assignment_.job(); }
  const Inputs& inputs() const override { return inputs_; }
  Random random() const override { return Random(assignment_.stream()); }
  const Progress& progress() override { return progress_; }
  void WriteLog(const std::string& line) override;
  const std::string& checkpoint() const override { return assignment_.checkpoint(); }
  absl::Status SaveCheckpoint(std::string bytes) override;

 private:
  absl::Status FetchInputs();
  absl::Status ExecuteTask(v1::Outcome& outcome);
  absl::Status FlushReport();

  const v1::Assignment assignment_;
  ResultSource& results_;
  Inputs& inputs_;
  const ReportSender send_;
  const Progress progress_;
  std::atomic<bool> is_revoked_ = false;
  std::atomic<double> fraction_done_ = 0;
  // Buffered until FlushReport.
  v1::Report report_;
  int64_t report_bytes_ = 0;
};

}  // namespace onset
