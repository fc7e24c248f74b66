// The `simulate` job: a task for each block of runs.
#include <algorithm>
#include <cmath>
#include <optional>

#include "onset/v1/simulate_task.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/simulate/plan.h"
#include "workers/numerics/simulation/cpu/kernels.h"
#include "workers/results/dataset.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Spec = v1::SimulateSpec;
using Termination = v1::SimulateReport::Termination;

std::string FormatCount(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Takes the runs out of `plan`.
v1::Result MakeResult(SimulationPlan& plan) {
  const Spec& spec = plan.simulation.recipe().simulate();
  v1::DatasetInfo info;
  for (const std::string& name : plan.simulation.system().variables()) info.add_channels(name);
  info.set_height(spec.grid(0));
  info.set_width(spec.grid(1));
  info.set_element_type(v1::FLOAT32);
  info.set_spacing(spec.spacing());
  info.set_frame_interval(spec.duration() / static_cast<double>(spec.frames() - 1));
  info.set_boundary(spec.boundary());
  info.mutable_recipe()->PackFrom(plan.simulation.recipe());
  v1::Result result;
  SetResultType(result, ResultType::kDataset);
  result.mutable_detail()->PackFrom(info);
  *result.mutable_runs() = std::move(plan.chosen.runs);
  result.set_summary(
      fmt::format("{} of {}{} frames, {}, {}x{}", FormatCount(result.runs().rows_size(), "run"),
                  spec.until_steady() ? "up to " : "", spec.frames(),
                  FormatCount(info.channels_size(), "channel"), info.height(), info.width()));
  return result;
}

// Tasks of a fraction of a second, and at least a few of them, unless they would be trivial.
std::vector<std::string> MakeTaskPayloads(const SimulationPlan& plan) {
  constexpr double kTargetWork = 1e9;
  constexpr double kMinWork = 3e7;
  constexpr double kMinTasks = 16;
  constexpr double kMaxTasks = 2000;
  const v1::Runs& runs = plan.chosen.runs;
  const double total = plan.work_per_run * runs.rows_size();
  const double work =
      std::max(std::clamp(total / kMinTasks, kMinWork, kTargetWork), total / kMaxTasks);
  const auto block = static_cast<int64_t>(std::ceil(work / plan.work_per_run));
  std::vector<std::string> payloads;
  for (int64_t first = 0; first < runs.rows_size(); first += block) {
    v1::SimulatePayload payload;
    *payload.mutable_recipe() = plan.simulation.recipe();
    *payload.mutable_runs()->mutable_parameters() = runs.parameters();
    payload.set_first_run(first);
    for (int64_t run = first; run < std::min<int64_t>(first + block, runs.rows_size()); ++run) {
      *payload.mutable_runs()->add_rows() = runs.rows(run);
      if (plan.simulation.is_restart()) payload.add_sources(plan.chosen.sources[run]);
    }
    payloads.push_back(payload.SerializeAsString());
  }
  return payloads;
}

Termination DescribeTermination(const simulation::Summary& summary, const Spec& spec) {
  Termination termination;
  termination.set_frame_count(summary.frame_count);
  termination.set_time(summary.time);
  termination.set_is_steady(summary.termination_reason == simulation::TerminationReason::kSteady);
  const std::string last =
      fmt::format("its last good frame is {}, at t = {:.6g}", summary.frame_count - 1,
                  spec.duration() * (summary.frame_count - 1) / (spec.frames() - 1));
  if (summary.termination_reason == simulation::TerminationReason::kStalled) {
    termination.set_failure(
        fmt::format("stalled at t = {:.6g}, too stiff or too abrupt for adaptive "
                    "steps; {}",
                    summary.time, last));
  } else if (!std::ranges::all_of(summary.means.GetRow(0),
                                  [](float x) { return std::isfinite(x); })) {
    termination.set_failure("its start is not finite");
  } else if (summary.termination_reason == simulation::TerminationReason::kDiverged) {
    termination.set_failure(fmt::format("diverged by t = {:.6g}; {}", summary.time, last));
  }
  return termination;
}

absl::Status WriteFrame(Task& task, const std::string& name, int64_t run,
                        const Array<float>& frame) {
  ArrayWriter writer(task, name, run, v1::FLOAT32, frame.shape);
  ONSET_RETURN_IF_ERROR(writer.Append(ViewBytes<float>(frame.values)));
  return writer.Finish();
}

absl::StatusOr<Termination> SimulateRun(const Simulation& simulation,
                                        const v1::SimulatePayload& payload, int row,
                                        Array<float> restart, Task& task) {
  const Spec& spec = simulation.recipe().simulate();
  const int64_t run = payload.first_run() + row;
  const std::vector<double> parameters = simulation.GetRunParameters(payload.runs(), row);
  const Array<float> initial_state =
      simulation.MakeInitialState(run, parameters, std::move(restart));
  const Progress progress = [&](double done) {
    return task.progress()((row + done) / payload.runs().rows_size());
  };
  if (!progress(0)) return absl::CancelledError("the simulation was cancelled");
  // Other processors could not replay a run that is made with other arithmetic.
  const bool keep_all = spec.keep() == Spec::ALL || !simulation::HasReferenceArithmetic();
  ArrayWriter frames(task, "frames", run, v1::FLOAT32, initial_state.shape);
  const simulation::FrameVisitor store = [&](int64_t, std::span<const float> values) {
    return frames.Append(ViewBytes(values));
  };
  ONSET_ASSIGN_OR_RETURN(
      const simulation::Summary summary,
      simulation.Run(run, parameters, initial_state, progress, keep_all ? store : nullptr));
  ONSET_RETURN_IF_ERROR(frames.Finish());
  if (!keep_all) {
    if (simulation.is_restart())
      ONSET_RETURN_IF_ERROR(WriteFrame(task, "first", run, initial_state));
    ONSET_RETURN_IF_ERROR(WriteFrame(task, "last", run, summary.last_frame));
  }
  ONSET_RETURN_IF_ERROR(WriteArray(task, "means", run, summary.means));
  return DescribeTermination(summary, spec);
}

// Marks the runs that failed, and adds notes on them and on those that never became steady.
absl::Status RecordTerminations(const std::vector<Termination>& terminations, bool until_steady,
                                v1::Result& result) {
  std::vector<int> failed;
  std::vector<int> unsteady;
  v1::Table& table = AddTable(result, "endings", {"run", "ending", "time", "last_frame"});
  for (int run = 0; run < std::ssize(terminations); ++run) {
    const Termination& termination = terminations[run];
    v1::Run& row = *result.mutable_runs()->mutable_rows(run);
    row.set_frames(termination.frame_count());
    row.set_failure(termination.failure());
    const bool succeeded = termination.failure().empty();
    if (succeeded && !until_steady) continue;
    if (!termination.is_steady()) (succeeded ? unsteady : failed).push_back(run);
    AddRow(table, run,
           termination.is_steady() ? "steady"
           : succeeded             ? "not steady"
                                   : "failed",
           termination.time(), termination.frame_count() - 1);
  }
  if (table.rows().empty()) result.clear_tables();
  if (failed.size() == terminations.size()) {
    return MakeFailedPreconditionError("no run could be finished. Run 0: {}",
                                       terminations[0].failure());
  }
  if (!failed.empty()) {
    result.add_notes(fmt::format("{} of {} runs failed, and are marked. Run {}: {}.", failed.size(),
                                 terminations.size(), failed[0],
                                 terminations[failed[0]].failure()));
  }
  if (!unsteady.empty()) {
    result.add_notes(fmt::format("{} of {} never became steady by t = {:.6g}; the first is run {}.",
                                 unsteady.size(), FormatCount(std::ssize(terminations), "run"),
                                 terminations[unsteady[0]].time(), unsteady[0]));
  }
  return absl::OkStatus();
}

class SimulateJob final : public Job<Spec> {
  // The seed is not known yet, so the metadata has placeholder draws.
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(SimulationPlan plan, PlanSimulation(spec, inputs, Random(0)));
    return JobMetadata{.result = MakeResult(plan),
                       .uses_seed = true,
                       .memory_bytes = plan.memory_bytes,
                       .storage_bytes = plan.storage_bytes};
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(SimulationPlan plan, PlanSimulation(spec, task.inputs(), task.random()));
    if (previous.index == 0) return StagePlan{.tasks = MakeTaskPayloads(plan)};
    std::vector<Termination> terminations;
    for (const std::string& output : previous.outputs) {
      v1::SimulateReport report;
      report.ParseFromString(output);
      terminations.insert(terminations.end(), report.terminations().begin(),
                          report.terminations().end());
    }
    StagePlan stage = {.result = MakeResult(plan)};
    ONSET_RETURN_IF_ERROR(RecordTerminations(
        terminations, plan.simulation.recipe().simulate().until_steady(), stage.result));
    return stage;
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& task_payload,
                                      Task& task) const override {
    v1::SimulatePayload payload;
    payload.ParseFromString(task_payload);
    ONSET_ASSIGN_OR_RETURN(const Simulation simulation, Simulation::Create(payload.recipe()));
    std::optional<DatasetReader> source;
    if (simulation.is_restart()) {
      ONSET_ASSIGN_OR_RETURN(source, DatasetReader::Open(task, task.inputs().at(spec.from())));
    }
    v1::SimulateReport report;
    for (int row = 0; row < payload.runs().rows_size(); ++row) {
      Array<float> restart;
      if (source) {
        ONSET_ASSIGN_OR_RETURN(restart, source->ReadLastFrame<float>(payload.sources(row)));
      }
      ONSET_ASSIGN_OR_RETURN(*report.add_terminations(),
                             SimulateRun(simulation, payload, row, std::move(restart), task));
    }
    return report.SerializeAsString();
  }
};

}  // namespace

const JobKind& GetSimulateJob() {
  static const SimulateJob kind;
  return kind;
}

}  // namespace onset
