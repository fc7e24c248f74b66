// Tasks that only wait. The result's digest covers each task's output and array, so a task that was
// lost, duplicated or reordered changes it.
#include "workers/jobs/job.h"

#include <chrono>
#include <thread>

#include "onset/v1/probe.pb.h"
#include "proto/wire/tables.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

constexpr int64_t kMaxTasks = 100'000;

class ProbeJob : public Job<v1::ProbeSpec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const v1::ProbeSpec& spec,
                                           const Inputs& /*inputs*/) const override {
    if (spec.tasks() < 0 || spec.tasks() > kMaxTasks) {
      return MakeInvalidArgumentError("tasks: {} is not between 1 and {}", spec.tasks(), kMaxTasks);
    }
    if (!(spec.seconds() >= 0))
      return MakeInvalidArgumentError("seconds: the value is {}; expected >= 0", spec.seconds());
    JobMetadata metadata = {.uses_seed = true, .memory_bytes = spec.memory()};
    SetResultType(metadata.result, ResultType::kProbe);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const v1::ProbeSpec& spec, const StageResults& previous,
                                          Task& task) const override {
    StagePlan stage;
    if (previous.index == 0) {
      for (int64_t i = 0; i < std::max<int64_t>(spec.tasks(), 1); ++i) {
        stage.tasks.push_back(std::to_string(i));
      }
      return stage;
    }
    Random digest(0);
    for (const std::string& output : previous.outputs) digest = digest.Fork(output);
    ONSET_RETURN_IF_ERROR(
        ForEachArray<int64_t>(task, {.result = task.job_id(), .name = "marks", .count = 0},
                              [&](int64_t /*index*/, Array<int64_t>& mark) {
                                digest = digest.Fork(mark.values[0]);
                                return absl::OkStatus();
                              }));
    SetResultType(stage.result, ResultType::kProbe);
    stage.result.set_summary(
        fmt::format("{} tasks, digest {:016x}", previous.outputs.size(), digest.DrawBits()));
    return stage;
  }

  absl::StatusOr<std::string> RunTask(const v1::ProbeSpec& spec, const std::string& task_payload,
                                      Task& task) const override {
    using Seconds = std::chrono::duration<double>;
    Random random = task.random().Fork(task_payload);
    if (spec.seconds() > 0) {
      const Array<int64_t> mark({1}, {static_cast<int64_t>(random.DrawBits())});
      ONSET_RETURN_IF_ERROR(WriteArray(task, "marks", std::stoll(task_payload), mark));
    }
    for (int64_t step = 0; step * kPollSeconds < spec.seconds(); ++step) {
      const double remaining = spec.seconds() - step * kPollSeconds;
      if (!task.progress()(1 - remaining / spec.seconds())) return absl::CancelledError();
      std::this_thread::sleep_for(Seconds(std::min(remaining, kPollSeconds)));
    }
    return std::to_string(random.DrawBits());
  }

  static constexpr double kPollSeconds = 0.02;
};

}  // namespace

const JobKind& GetProbeJob() {
  static const ProbeJob job;
  return job;
}

}  // namespace onset
