// The interface of a job kind.
//
// ValidateSpec is called at submission. The rest runs on workers: PlanNextStage returns a stage's
// task payloads, RunTask runs one of them, and PlanNextStage is called again when all are done,
// until it returns the result. Any call may be interrupted and retried on another worker, so it
// must depend only on its arguments and on what it reads through `Task`.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "base/random.h"
#include "google/protobuf/any.pb.h"
#include "onset/v1/result.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

// The results that a spec names in its `(input)` fields, by those names.
using Inputs = std::map<std::string, v1::Result>;

// The properties of a job that are known before it runs.
struct JobMetadata {
  // The type, and as much of the detail and of the runs as later steps need for validation.
  v1::Result result;
  // `result` is final, so no task is needed. If it has an id, the job refers to that stored result.
  bool is_complete = false;
  bool uses_seed = false;
  // Estimates of one task's peak memory, and of the result's size in the store.
  int64_t memory_bytes = 0;
  int64_t storage_bytes = 0;
};

// A task's interface to the service. Arrays written here belong to the job, and are kept only if
// the task succeeds. Those whose name starts with "scratch/" are dropped when the job ends.
class Task : public ResultSource, public ChunkSink {
 public:
  // The id under which later tasks of this job read the arrays that earlier stages wrote.
  virtual int64_t job_id() const = 0;
  // The job's inputs and, in PlanNextStage, the results of the steps of earlier stages.
  virtual const Inputs& inputs() const = 0;
  // The job's stream, from the seed and the step's name. Fork it by run or by member.
  virtual Random random() const = 0;
  // Reports this task's progress, and returns false once it is cancelled.
  virtual const Progress& progress() = 0;
  // A line for `onset logs`.
  virtual void WriteLog(const std::string& line) = 0;
  // The last checkpoint that an earlier attempt at this task saved, or empty.
  virtual const std::string& checkpoint() const = 0;
  virtual absl::Status SaveCheckpoint(std::string bytes) = 0;
};

// The input of PlanNextStage.
struct StageResults {
  // 0 at the first call.
  int index = 0;
  // The previous StagePlan's `state`, and the outputs of its `tasks`, in order.
  std::string state;
  std::vector<std::string> outputs;
};

// The output of PlanNextStage. If `tasks` and `steps` are empty, the job is done and `result` is
// its result.
struct StagePlan {
  // One payload for each RunTask call. The split must not depend on the number of workers.
  std::vector<std::string> tasks;
  // Specs of other jobs to run first. They may name each other, the steps of earlier stages, this
  // job's inputs, and stored results by id.
  std::vector<google::protobuf::Any> steps;
  std::string state;
  // The fraction of the job that is complete after this stage.
  double progress = 1;
  v1::Result result;
};

class JobKind {
 public:
  virtual ~JobKind() = default;
  virtual const google::protobuf::Message& prototype() const = 0;

  // Must be fast. An input that is not computed yet is its JobMetadata::result. An error message
  // that starts with "KEY: " is shown at that key's line of the study file.
  virtual absl::StatusOr<JobMetadata> ValidatePackedSpec(const google::protobuf::Any& spec,
                                                         const Inputs& inputs) const = 0;
  virtual absl::StatusOr<StagePlan> PlanPackedStage(const google::protobuf::Any& spec,
                                                    const StageResults& previous,
                                                    Task& task) const = 0;
  virtual absl::StatusOr<std::string> RunPackedTask(const google::protobuf::Any& spec,
                                                    const std::string& task_payload,
                                                    Task& task) const = 0;
};

// A JobKind with a typed spec. PlanNextStage is optional if JobMetadata::is_complete is set, and
// RunTask if no stage has tasks.
template <typename Spec>
class Job : public JobKind {
 protected:
  virtual absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec,
                                                   const Inputs& inputs) const = 0;
  virtual absl::StatusOr<StagePlan> PlanNextStage(const Spec& /*spec*/,
                                                  const StageResults& /*previous*/,
                                                  Task& /*task*/) const {
    return absl::InternalError("this job kind does not implement PlanNextStage");
  }
  virtual absl::StatusOr<std::string> RunTask(const Spec& /*spec*/,
                                              const std::string& /*task_payload*/,
                                              Task& /*task*/) const {
    return absl::InternalError("this job kind does not implement RunTask");
  }

 private:
  static Spec UnpackSpec(const google::protobuf::Any& any) {
    Spec spec;
    any.UnpackTo(&spec);
    return spec;
  }

  const google::protobuf::Message& prototype() const final { return Spec::default_instance(); }
  absl::StatusOr<JobMetadata> ValidatePackedSpec(const google::protobuf::Any& spec,
                                                 const Inputs& inputs) const final {
    return ValidateSpec(UnpackSpec(spec), inputs);
  }
  absl::StatusOr<StagePlan> PlanPackedStage(const google::protobuf::Any& spec,
                                            const StageResults& previous, Task& task) const final {
    return PlanNextStage(UnpackSpec(spec), previous, task);
  }
  absl::StatusOr<std::string> RunPackedTask(const google::protobuf::Any& spec,
                                            const std::string& task_payload,
                                            Task& task) const final {
    return RunTask(UnpackSpec(spec), task_payload, task);
  }
};

}  // namespace onset
