#include "workers/jobs/train/runs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/results/run_windows.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using learning::RunList;
using learning::Split;

constexpr int kMaxFeatures = 256;
constexpr int kMaxParameters = 64;
// For one task. Members draw their own training runs, so together they see more.
constexpr int kMaxTrainingRuns = 5000;
constexpr int64_t kMaxBytes = 100 << 20;

Vector CopyParameters(const v1::Run& row) { return {row.values().begin(), row.values().end()}; }

absl::Status CheckColumns(const v1::ModelInfo& info) {
  if (info.labels_size() > kMaxFeatures) {
    return MakeInvalidArgumentError(
        "from: a model takes up to {} features, and these are {}; reduce them with `pca` or "
        "`select`",
        kMaxFeatures, info.labels_size());
  }
  if (info.parameters_size() > kMaxParameters) {
    return MakeInvalidArgumentError(
        "from: a model takes up to {} parameters, and these runs have {}", kMaxParameters,
        info.parameters_size());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TrainRuns> TrainRuns::Create(const v1::TrainSpec& spec, const Inputs& inputs) {
  if (spec.from().empty())
    return MakeInvalidArgumentError(
        "from: the key is missing; it must name the features to train on");
  TrainRuns runs;
  // Endpoint images can still show a change, so by default they give a model without members.
  const auto has_movie = [&](const std::string& name) {
    return std::ranges::any_of(inputs.at(name).runs().rows(), [](const v1::Run& run) {
      return run.frames() >= learning::kMinFrames;
    });
  };
  if (spec.method() == v1::TrainSpec::AUTO && std::ranges::none_of(spec.from(), has_movie)) {
    runs.min_frame_count_ = 1;
  }
  for (const std::string& name : spec.from()) {
    ONSET_RETURN_IF_ERROR(runs.AddSource(name, inputs.at(name), spec.holdout()));
  }
  for (const std::string& name : spec.added()) {
    ONSET_RETURN_IF_ERROR(runs.AddSource(name, inputs.at(name), ""));
  }
  ONSET_RETURN_IF_ERROR(CheckColumns(runs.info_));
  if (runs.rows_.empty() || !runs.ListByRole(v1::ModelInfo::TRAINED).empty()) return runs;
  if (!runs.ListByRole(v1::ModelInfo::HELD_OUT).empty()) {
    return MakeInvalidArgumentError(
        "holdout: \"{}\" holds for every usable run, which leaves none to train on",
        spec.holdout());
  }
  const v1::Run& first = *runs.rows_.front();
  return MakeInvalidArgumentError(
      "from: no run can be trained on: each failed or has under {} frames (the first: {})",
      learning::kMinFrames,
      first.failure().empty() ? fmt::format("{} frames", first.frames()) : first.failure());
}

absl::Status TrainRuns::AddSource(const std::string& name, const v1::Result& features,
                                  const std::string& holdout) {
  const absl::StatusOr<v1::FeaturesInfo> columns = GetFeaturesInfo(features);
  ONSET_RETURN_IF_ERROR(AddErrorContext("from", columns.status()));
  const auto& parameters = features.runs().parameters();
  if (sources_.empty()) {
    *info_.mutable_labels() = columns->labels();
    *info_.mutable_parameters() = parameters;
  } else if (!std::ranges::equal(info_.labels(), columns->labels()) ||
             !std::ranges::equal(info_.parameters(), parameters)) {
    return MakeInvalidArgumentError(
        "from: \"{}\" has the columns {} and the parameters {}, where the first has {} and {}",
        name, absl::StrJoin(columns->labels(), ", "), absl::StrJoin(parameters, ", "),
        absl::StrJoin(info_.labels(), ", "), absl::StrJoin(info_.parameters(), ", "));
  }
  const absl::StatusOr<Condition> held_out =
      Condition::Parse(holdout, {parameters.begin(), parameters.end()});
  ONSET_RETURN_IF_ERROR(AddErrorContext("holdout", held_out.status()));

  sources_.push_back(&features);
  v1::ModelInfo::Source& source = *info_.add_sources();
  source.set_id(features.id());
  for (const v1::Run& row : features.runs().rows()) {
    rows_.push_back(&row);
    if (!row.failure().empty() || row.frames() < min_frame_count_) {
      source.add_roles(v1::ModelInfo::FAILED);
    } else {
      const bool is_held_out = !holdout.empty() && held_out->IsSatisfied(CopyParameters(row));
      source.add_roles(is_held_out ? v1::ModelInfo::HELD_OUT : v1::ModelInfo::TRAINED);
    }
  }
  return absl::OkStatus();
}

v1::Runs TrainRuns::CopyRows() const {
  v1::Runs runs;
  *runs.mutable_parameters() = info_.parameters();
  for (const v1::Run* row : rows_) *runs.add_rows() = *row;
  return runs;
}

RunList TrainRuns::ListByRole(v1::ModelInfo::Role role) const {
  RunList list;
  int number = 0;
  for (const v1::ModelInfo::Source& source : info_.sources()) {
    for (int index = 0; index < source.roles_size(); ++index, ++number) {
      if (source.roles(index) == role) list.push_back(number);
    }
  }
  return list;
}

Split TrainRuns::GetTestSplit() const {
  return {ListByRole(v1::ModelInfo::TRAINED), ListByRole(v1::ModelInfo::HELD_OUT)};
}

std::vector<Split> TrainRuns::MakeFolds(Random random) const {
  const RunList training = ListByRole(v1::ModelInfo::TRAINED);
  std::vector<Vector> parameters(training.size());
  for (size_t i = 0; i < training.size(); ++i) parameters[i] = CopyParameters(*rows_[training[i]]);
  return learning::MakeValidationFolds(training, parameters, random);
}

absl::Status TrainRuns::ForEachRun(
    ResultSource& source, const std::function<absl::Status(int, FeatureRun&)>& visit) const {
  int number = 0;
  for (const v1::Result* features : sources_) {
    ONSET_RETURN_IF_ERROR(ForEachFeatureRun(
        source, *features, [&](int64_t, FeatureRun& run) { return visit(number++, run); }));
  }
  return absl::OkStatus();
}

std::vector<bool> TrainRuns::SampleRuns(RunList list, int max_count, Random random) const {
  random.ShuffleItems(list);
  std::vector<bool> chosen(rows_.size());
  int64_t bytes = 0;
  for (int i = 0; i < std::min<int64_t>(max_count, std::ssize(list)) && bytes < kMaxBytes; ++i) {
    chosen[list[i]] = true;
    bytes += rows_[list[i]]->frames() *
             static_cast<int64_t>(sizeof(double) + sizeof(float) * info_.labels_size());
  }
  return chosen;
}

absl::StatusOr<SplitRuns> TrainRuns::LoadSplit(ResultSource& source, Split split, int signal,
                                               Random random) const {
  const std::vector<bool> training =
      SampleRuns(std::move(split.training), kMaxTrainingRuns, random);
  // Every task scores the same runs.
  const std::vector<bool> scored =
      SampleRuns(std::move(split.scored), learning::kMaxScoredRuns, Random(0));
  SplitRuns runs;
  ONSET_RETURN_IF_ERROR(ForEachRun(source, [&](int number, FeatureRun& run) {
    if (run.values.row_count() != rows_[number]->frames() && (training[number] || scored[number])) {
      return absl::DataLossError(fmt::format("run {} has {} frames; expected {}", number,
                                             run.values.row_count(), rows_[number]->frames()));
    }
    if (!scored[number] && !training[number]) return absl::OkStatus();
    learning::Trajectories parts;
    parts.push_back({std::move(run.parameters), std::move(run.times), std::move(run.values)});
    if (!rows_[number]->ramp().empty()) parts = SplitIntoWindows(parts[0], *rows_[number], signal);
    if (scored[number]) std::ranges::copy(parts, std::back_inserter(runs.scored));
    if (training[number]) std::ranges::move(parts, std::back_inserter(runs.training));
    return absl::OkStatus();
  }));
  return runs;
}

}  // namespace onset
