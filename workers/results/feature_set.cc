#include "workers/results/feature_set.h"

#include <map>
#include <utility>

#include "proto/wire/tables.h"

namespace onset {
namespace {

void FillEvenTimes(const v1::FeaturesInfo& info, FeatureRun& run) {
  for (int64_t frame = std::ssize(run.times); frame < run.values.row_count(); ++frame) {
    run.times.push_back(static_cast<double>(frame) * info.frame_interval());
  }
}

}  // namespace

absl::StatusOr<v1::FeaturesInfo> GetFeaturesInfo(const v1::Result& features) {
  return UnpackDetail<v1::FeaturesInfo>(features, "features");
}

absl::Status ForEachFeatureRun(ResultSource& source, const v1::Result& features,
                               const std::function<absl::Status(int64_t, FeatureRun&)>& visit) {
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(features));
  std::map<int64_t, std::vector<double>> uneven_times;
  if (info.uneven_times()) {
    ONSET_RETURN_IF_ERROR(
        ForEachArray<double>(source, {.result = features.id(), .name = "times", .count = 0},
                             [&](int64_t index, Array<double>& times) {
                               uneven_times[index] = std::move(times.values);
                               return absl::OkStatus();
                             }));
  }

  int64_t next = 0;
  const auto visit_run = [&](Array<float> values) {
    const v1::Run& row = features.runs().rows(static_cast<int>(next));
    FeatureRun run{.parameters = {row.values().begin(), row.values().end()},
                   .times = std::move(uneven_times[next]),
                   .values = std::move(values),
                   .failure = row.failure()};
    FillEvenTimes(info, run);
    return visit(next++, run);
  };
  // A run with no frames has no array.
  const auto visit_empty_runs = [&](int64_t end) {
    while (next < end) ONSET_RETURN_IF_ERROR(visit_run(Array<float>({0, info.labels_size()})));
    return absl::OkStatus();
  };
  ONSET_RETURN_IF_ERROR(ForEachArray<float>(source,
                                            {.result = features.id(), .name = "values", .count = 0},
                                            [&](int64_t index, Array<float>& values) {
                                              ONSET_RETURN_IF_ERROR(visit_empty_runs(index));
                                              return visit_run(std::move(values));
                                            }));
  return visit_empty_runs(features.runs().rows_size());
}

absl::StatusOr<FeatureRun> LoadFeatureRun(ResultSource& source, const v1::Result& features,
                                          int64_t index) {
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(features));
  const v1::Run& row = features.runs().rows(static_cast<int>(index));
  FeatureRun run{.parameters = {row.values().begin(), row.values().end()},
                 .values = Array<float>({0, info.labels_size()}),
                 .failure = row.failure()};
  if (row.frames() == 0) return run;
  ONSET_ASSIGN_OR_RETURN(run.values, ReadArray<float>(source, {features.id(), "values", index}));
  if (info.uneven_times()) {
    ONSET_ASSIGN_OR_RETURN(Array<double> times,
                           ReadArray<double>(source, {features.id(), "times", index}));
    run.times = std::move(times.values);
  }
  FillEvenTimes(info, run);
  return run;
}

absl::StatusOr<FeatureSet> LoadFeatureSet(ResultSource& source, const v1::Result& features) {
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(features));
  const auto& parameters = features.runs().parameters();
  FeatureSet set{.labels = {info.labels().begin(), info.labels().end()},
                 .parameters = {parameters.begin(), parameters.end()}};
  ONSET_RETURN_IF_ERROR(ForEachFeatureRun(source, features, [&](int64_t, FeatureRun& run) {
    set.runs.push_back(std::move(run));
    return absl::OkStatus();
  }));
  return set;
}

}  // namespace onset
