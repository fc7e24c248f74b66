#include "workers/jobs/bifurcations/recordings.h"

#include <algorithm>

#include "workers/results/feature_set.h"

namespace onset {
namespace {

// For all the scans of a result together.
constexpr size_t kMaxRecordingRowCount = 4000;
constexpr int kMaxTracedScanCount = 6;
constexpr int64_t kMaxTraceLength = 400;

const char* GetRegimeName(const validation::Observations& observations, size_t index) {
  if (observations.doubling[index] == true) return "doubled";
  if (observations.oscillation[index] == true) return "oscillation";
  if (observations.pattern[index] == true) return "pattern";
  return observations.oscillation[index] == false || observations.pattern[index] == false
             ? "rest"
             : "undetermined";
}

}  // namespace

absl::Status AddRecordings(const Model& model, const MeasuredRuns& measured,
                           const validation::ObservedRun* first_run,
                           const validation::SearchSummary& summary, ResultSource& source,
                           ScanReport& report) {
  const validation::LineCoverage& line = summary.line;
  const std::vector<validation::Change>& changes = summary.observations.changes;
  const int feature = changes.empty() ? measured.roles.signal : changes[0].feature;
  const size_t stride =
      1 + line.near_runs.size() * report.plan().CountScans() / kMaxRecordingRowCount;
  for (size_t i = 0; i < line.near_runs.size(); i += stride) {
    const validation::RunStatistics& run = line.near_runs[i].run->statistics;
    RowWriter row = report.AddRow("recordings");
    row.AddValue("run", measured.origins[line.near_runs[i].run - first_run].run);
    row.AddValue("position", line.near_runs[i].position)
        .AddValue("regime", GetRegimeName(summary.observations, i));
    row.AddValue("signal", model.labels[measured.roles.signal])
        .AddValue("amplitude", run.amplitude);
    row.AddValue("period", summary.observations.oscillation[i] == true ? run.period : NAN);
    row.AddValue("feature", model.labels[feature]).AddValue("level", run.levels[feature]);
  }
  if (line.near_runs.empty() || report.plan().CountScans() > kMaxTracedScanCount)
    return absl::OkStatus();

  // The runs at the ends of the first change's bracket, or else at the ends of the line.
  const validation::Interval ends = changes.empty() ? line.extent : changes[0].bracket;
  for (const double position : {ends.low, ends.high}) {
    const validation::Neighbour nearest = std::ranges::min(
        line.near_runs, {}, [&](const auto& other) { return std::abs(other.position - position); });
    const RunOrigin& origin = measured.origins[nearest.run - first_run];
    const ModelRun& model_run = model.runs[origin.run];
    ONSET_ASSIGN_OR_RETURN(const v1::Result features, source.GetResult(model_run.source));
    ONSET_ASSIGN_OR_RETURN(const FeatureRun run, LoadFeatureRun(source, features, model_run.index));
    const int64_t end = origin.first_frame + origin.frame_count;
    for (int64_t frame = std::max(origin.first_frame, end - kMaxTraceLength); frame < end;
         ++frame) {
      RowWriter row = report.AddRow("traces").AddValue("position", nearest.position);
      row.AddValue("time", run.times[frame]).AddValue("level", run.values.GetRow(frame)[feature]);
    }
  }
  return absl::OkStatus();
}

}  // namespace onset
