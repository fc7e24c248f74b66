#include "workers/jobs/bifurcations/runs.h"

#include <numeric>

#include "base/status.h"
#include "workers/jobs/features/roles.h"
#include "workers/numerics/learning/latent/fit.h"
#include "workers/results/feature_set.h"
#include "workers/results/run_windows.h"

namespace onset {
namespace {

using validation::ObservedRun;
using validation::RunStatistics;

// The signal's index, then the numbers of every run in the order of VisitNumbers.
constexpr char kScratchName[] = "scratch/runs";

// Calls `visit` with each number of a run, which may be const.
template <typename Run, typename Origin, typename Visit>
void VisitNumbers(Run& run, Origin& origin, Visit visit) {
  for (auto* number : {&origin.run, &origin.first_frame, &origin.frame_count}) visit(*number);
  auto& statistics = run.statistics;
  for (auto* values :
       {&run.parameters, &run.initial_state, &run.tail.mean, &run.tail.standard_deviation,
        &statistics.levels, &statistics.early_levels}) {
    for (auto& value : *values) visit(value);
  }
  for (const auto field :
       {&RunStatistics::frame_count, &RunStatistics::amplitude, &RunStatistics::overall_amplitude,
        &RunStatistics::persistence, &RunStatistics::periodicity, &RunStatistics::period,
        &RunStatistics::correlation_time, &RunStatistics::irregularity,
        &RunStatistics::ringing_period, &RunStatistics::subharmonic,
        &RunStatistics::subharmonic_background, &RunStatistics::alternation}) {
    visit(statistics.*field);
  }
}

absl::StatusOr<validation::FeatureRoles> GetRoles(const Model& model, int signal, Task& task) {
  ONSET_ASSIGN_OR_RETURN(const v1::Result features, task.GetResult(model.sources[0]));
  return validation::FeatureRoles{signal, ListPatternFeatures(features), model.state_scale};
}

// `latent` is null if the variables are the features.
ObservedRun ObserveRun(const learning::Trajectory& run, int signal, bool is_window,
                       const learning::LatentModel* latent) {
  const std::vector<float>& values = run.states.values;
  const Matrix states = latent != nullptr
                            ? EstimateRun(*latent, run).states
                            : Matrix(run.frame_count(), static_cast<int>(run.states.row_size()),
                                     {values.begin(), values.end()});
  return {.parameters = run.parameters,
          .initial_state = {states.GetRow(0).begin(), states.GetRow(0).end()},
          .tail = validation::ComputeTailStatistics(states),
          .statistics = validation::MeasureRun(run, signal, is_window)};
}

}  // namespace

absl::StatusOr<MeasuredRuns> MeasureRuns(const Model& model, bool is_along_time, Task& task) {
  const learning::LatentModel* latent = is_along_time ? nullptr : model.GetLatentMember(0);
  MeasuredRuns measured;
  int64_t number = -1;
  for (const int64_t id : model.sources) {
    ONSET_ASSIGN_OR_RETURN(const v1::Result features, task.GetResult(id));
    if (id == model.sources[0]) {
      ONSET_ASSIGN_OR_RETURN(const SignalChoice choice, SelectSignal(task, features));
      ONSET_ASSIGN_OR_RETURN(measured.roles, GetRoles(model, choice.signal, task));
    }
    const int signal = measured.roles.signal;
    ONSET_RETURN_IF_ERROR(ForEachFeatureRun(task, features, [&](int64_t index, FeatureRun& run) {
      if (model.runs.at(++number).role != ModelRun::Role::kTrained) return absl::OkStatus();
      const v1::Run& row = features.runs().rows(static_cast<int>(index));
      const bool is_window = is_along_time || !row.ramp().empty();
      learning::Trajectories parts;
      parts.push_back({std::move(run.parameters), std::move(run.times), std::move(run.values)});
      if (is_window) parts = SplitIntoWindows(parts[0], row, signal);
      int64_t first_frame = 0;
      for (learning::Trajectory& part : parts) {
        if (is_along_time) part.parameters = {std::midpoint(part.times.front(), part.times.back())};
        measured.runs.push_back(ObserveRun(part, signal, is_window, latent));
        measured.origins.push_back({number, first_frame, part.frame_count()});
        first_frame += part.frame_count();
      }
      return task.progress()(0) ? absl::OkStatus() : absl::CancelledError("cancelled");
    }));
  }
  return measured;
}

absl::Status SaveMeasuredRuns(const MeasuredRuns& measured, Task& task) {
  Vector numbers = {static_cast<double>(measured.roles.signal)};
  for (size_t i = 0; i < measured.runs.size(); ++i) {
    VisitNumbers(measured.runs[i], measured.origins[i],
                 [&](auto number) { numbers.push_back(static_cast<double>(number)); });
  }
  const int64_t count = std::ssize(numbers);
  return WriteArray(task, kScratchName, 0, Array<double>({count}, std::move(numbers)));
}

absl::StatusOr<MeasuredRuns> LoadMeasuredRuns(const Model& model, bool is_along_time, Task& task) {
  ONSET_ASSIGN_OR_RETURN(const Array<double> numbers,
                         ReadArray<double>(task, {.result = task.job_id(), .name = kScratchName}));
  auto next = numbers.values.begin();
  MeasuredRuns measured;
  ONSET_ASSIGN_OR_RETURN(measured.roles, GetRoles(model, static_cast<int>(*next++), task));
  const Vector features(model.labels.size());
  const Vector state(is_along_time ? features.size() : model.variables.size());
  const ObservedRun blank{.parameters = Vector(is_along_time ? 1 : model.parameters.size()),
                          .initial_state = state,
                          .tail = {state, state},
                          .statistics = {features, features}};
  while (next != numbers.values.end()) {
    VisitNumbers(measured.runs.emplace_back(blank), measured.origins.emplace_back(),
                 [&]<typename Number>(Number& number) { number = static_cast<Number>(*next++); });
  }
  return measured;
}

}  // namespace onset
