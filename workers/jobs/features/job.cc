// The features job. Its stages: rank the candidates, for select = "top"; measure; and finalize, if
// runs were split into segments or a scaling had to be fitted first.
#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
#include "proto/wire/tables.h"
#include "workers/jobs/features/recipe.h"
#include "workers/jobs/features/tasks.h"
#include "workers/numerics/features/scaling.h"
#include "workers/results/feature_set.h"
#include "workers/results/result_type.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using Spec = v1::FeaturesSpec;
using Work = v1::FeatureWork;

// A task holds up to two copies of one run's values.
constexpr int64_t kMaxValuesPerRun = 40'000'000;
// Ranking samples frames with this many pixels in total, from at most this many runs.
constexpr int64_t kMaxRankedPixels = int64_t{1} << 24;
constexpr int64_t kMaxRankedRuns = 256;
constexpr int64_t kRankingTaskCount = 4;
constexpr int64_t kValuesPerFinishTask = 4'000'000;

bool NeedsFit(const v1::FeatureRecipe& recipe) {
  return !recipe.candidates().empty() || (recipe.settings().log() && recipe.floors().empty()) ||
         (recipe.settings().pca() > 0 && recipe.axes().empty());
}

// The sorted indices of the runs that ranking and scaling are fitted to.
absl::StatusOr<std::vector<int64_t>> ListTrainingRuns(const Work& work, const v1::Runs& runs) {
  const std::string& formula = work.recipe().settings().holdout();
  const auto holdout =
      Condition::Parse(formula, {runs.parameters().begin(), runs.parameters().end()});
  if (!holdout.ok()) return AddErrorContext("holdout", holdout.status());
  std::set<int64_t> incomplete_runs;
  for (const v1::FeatureReport::Gap& gap : work.gaps()) incomplete_runs.insert(gap.run());
  std::vector<int64_t> training;
  for (int i = 0; i < runs.rows_size(); ++i) {
    const v1::Run& run = runs.rows(i);
    if (!run.failure().empty() || incomplete_runs.contains(i)) continue;
    if (formula.empty() ||
        !holdout->IsSatisfied({run.values().data(), static_cast<size_t>(run.values_size())}))
      training.push_back(i);
  }
  if (training.empty() && runs.rows_size() > 0) {
    return MakeInvalidArgumentError(
        "no run is left to fit the features to: all {} failed or are held out", runs.rows_size());
  }
  return training;
}

// Enough for a fifth of a second, and to make building the filters a small part of the task. The
// costs are rough nanoseconds on one core.
int64_t EstimateFramesPerTask(const v1::FeatureRecipe& recipe, const DatasetReader& dataset) {
  if (UsesStoredMeans(recipe, dataset)) return kValuesPerFinishTask / recipe.columns_size() / 8;
  const Spec& settings = recipe.settings();
  const double pixels = 1.0 * recipe.height() * recipe.width();
  double per_pixel = settings.kind() == Spec::MEAN ? 0 : 20;
  if (settings.kind() == Spec::SCATTERING && settings.order() == 2) per_pixel = 100;
  const double reading = 2000 + 2 * pixels * dataset.info().channels_size();
  const double per_frame = reading + pixels * per_pixel * settings.pattern_channels_size();
  const double filters = settings.kind() == Spec::SCATTERING ? 800 * pixels : 0;
  return 1 + static_cast<int64_t>(std::max(2e8, 8 * filters) / per_frame);
}

// Blocks of whole runs with about `frame_count` frames each. If `can_split`, longer runs are split
// into segments.
std::vector<Work::Block> SplitRuns(const v1::FeatureRecipe& recipe, const v1::Runs& runs,
                                   int64_t frame_count, bool can_split) {
  std::vector<Work::Block> blocks;
  const auto start_block = [&](int run) -> Work::Block& {
    blocks.emplace_back().set_first_run(run);
    blocks.back().set_run_count(1);
    return blocks.back();
  };
  int64_t block_frame_count = frame_count;
  for (int run = 0; run < runs.rows_size(); ++run) {
    const int64_t length = CountMeasuredFrames(recipe, runs.rows(run));
    if (const int64_t segment_count = length / frame_count; can_split && segment_count > 1) {
      for (int64_t segment = 0; segment < segment_count; ++segment) {
        Work::Block& block = start_block(run);
        block.set_first_frame(length * segment / segment_count);
        block.set_frame_count(length * (segment + 1) / segment_count - block.first_frame());
      }
      block_frame_count = frame_count;
    } else if (block_frame_count >= frame_count) {
      start_block(run);
      block_frame_count = length;
    } else {
      blocks.back().set_run_count(blocks.back().run_count() + 1);
      block_frame_count += length;
    }
  }
  return blocks;
}

StagePlan PlanBlockTasks(const Work& work, const std::vector<Work::Block>& blocks, double done) {
  StagePlan stage{.state = work.SerializeAsString(), .progress = done};
  Work payload = work;
  payload.clear_gaps();
  for (const Work::Block& block : blocks) {
    *payload.mutable_block() = block;
    stage.tasks.push_back(payload.SerializeAsString());
  }
  return stage;
}

absl::StatusOr<StagePlan> PlanRanking(Work& work, const v1::Runs& runs) {
  ONSET_ASSIGN_OR_RETURN(const std::vector<int64_t> training, ListTrainingRuns(work, runs));
  const v1::FeatureRecipe& recipe = work.recipe();
  const int64_t budget = std::max<int64_t>(kMaxRankedPixels / recipe.height() / recipe.width(), 64);
  const auto count_frames = [&](int64_t run) {
    return CountMeasuredFrames(recipe, runs.rows(static_cast<int>(run)));
  };
  const int64_t total = std::transform_reduce(training.begin(), training.end(), int64_t{0},
                                              std::plus(), count_frames);
  const int64_t count = total <= budget ? std::ssize(training)
                                        : std::min({std::ssize(training), kMaxRankedRuns, budget});
  std::vector<Work::Block> blocks(std::min(count, kRankingTaskCount));
  int64_t frame_count = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t run = training[i * std::ssize(training) / count];
    blocks[i % std::ssize(blocks)].add_sample(run);
    frame_count += count_frames(run);
  }
  for (Work::Block& block : blocks) block.set_stride(1 + (frame_count - 1) / budget);
  work.set_stage(Work::RANK);
  return PlanBlockTasks(work, blocks, 0.3);
}

void KeepTopColumns(v1::FeatureRecipe& recipe, const std::vector<v1::FeatureReport>& reports) {
  std::vector<double> sums(recipe.columns_size());
  for (const v1::FeatureReport& report : reports) {
    std::transform(sums.begin(), sums.end(), report.sums().begin(), sums.begin(), std::plus());
  }
  const auto candidates = recipe.columns();
  recipe.clear_columns();
  for (const int index : RankColumns(sums, recipe.settings().count())) {
    *recipe.add_columns() = candidates[index];
  }
}

StagePlan PlanMeasurement(Work& work, const DatasetReader& dataset) {
  const v1::FeatureRecipe& recipe = work.recipe();
  // A segment of a replayed run would have to be simulated from time 0.
  const bool can_split = !dataset.is_replayed() && !UsesStoredMeans(recipe, dataset);
  const std::vector<Work::Block> blocks =
      SplitRuns(recipe, dataset.runs(), EstimateFramesPerTask(recipe, dataset), can_split);
  work.set_stage(Work::MEASURE);
  work.set_deferred(NeedsFit(recipe) || std::ranges::any_of(blocks, &Work::Block::frame_count));
  return PlanBlockTasks(work, blocks, work.deferred() ? 0.95 : 1);
}

absl::StatusOr<StagePlan> PlanFinalization(Work& work, const DatasetReader& dataset, Task& task) {
  if (NeedsFit(work.recipe())) {
    // Waves are optional, so runs that all failed are no error for them.
    const auto training = ListTrainingRuns(work, dataset.runs());
    if (work.recipe().candidates().empty()) ONSET_RETURN_IF_ERROR(training.status());
    if (training.ok()) ONSET_RETURN_IF_ERROR(FitScaling(work, *training, dataset, task));
  }
  work.set_stage(Work::FINISH);
  const int64_t frame_count = kValuesPerFinishTask / work.recipe().columns_size();
  return PlanBlockTasks(
      work, SplitRuns(work.recipe(), dataset.runs(), frame_count, /*can_split=*/false), 1);
}

v1::Result MakeResult(const Work& work, const v1::DatasetInfo& dataset, const v1::Runs& runs) {
  v1::FeatureRecipe recipe = work.recipe();
  recipe.clear_candidates();
  const std::vector<std::string> labels = MakeFeatureLabels(recipe);
  v1::FeaturesInfo info;
  info.mutable_labels()->Add(labels.begin(), labels.end());
  info.set_frame_interval(dataset.frame_interval());
  info.set_uneven_times(dataset.uneven_times() || recipe.settings().last());
  info.mutable_recipe()->PackFrom(recipe);

  v1::Result result;
  SetResultType(result, ResultType::kFeatures);
  result.mutable_detail()->PackFrom(info);
  *result.mutable_notes() = work.notes();
  *result.mutable_runs() = runs;
  for (v1::Run& run : *result.mutable_runs()->mutable_rows()) {
    run.set_frames(CountMeasuredFrames(recipe, run));
  }
  int unmeasured_count = 0;
  for (const v1::FeatureReport::Gap& gap : work.gaps()) {
    v1::Run& run = *result.mutable_runs()->mutable_rows(static_cast<int>(gap.run()));
    if (!run.failure().empty()) continue;
    run.set_failure(
        fmt::format("frame {} has too few visible, finite pixels to measure", gap.frame()));
    if (unmeasured_count++ == 0)
      result.add_notes(fmt::format("Run {} will not be trained on: {}.", gap.run(), run.failure()));
  }
  if (unmeasured_count > 1)
    result.add_notes(fmt::format("Nor will {} more, for the same reason.", unmeasured_count - 1));
  const size_t shown_count = std::min<size_t>(labels.size(), 6);
  result.set_summary(fmt::format("{} run{}, {} feature{}: {}{}", runs.rows_size(),
                                 runs.rows_size() == 1 ? "" : "s", labels.size(),
                                 labels.size() == 1 ? "" : "s",
                                 absl::StrJoin(std::span(labels).first(shown_count), ", "),
                                 shown_count < labels.size() ? ", ..." : ""));
  return result;
}

class FeaturesJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    Work work;
    ONSET_ASSIGN_OR_RETURN(*work.mutable_recipe(), PlanRecipe(spec, inputs));
    const v1::FeatureRecipe& recipe = work.recipe();
    const v1::Result& source = inputs.at(spec.from());
    ONSET_ASSIGN_OR_RETURN(const auto dataset, UnpackDetail<v1::DatasetInfo>(source, "dataset"));
    if (!spec.holdout().empty())
      ONSET_RETURN_IF_ERROR(ListTrainingRuns(work, source.runs()).status());

    const Spec& settings = recipe.settings();
    JobMetadata metadata{.result = MakeResult(work, dataset, source.runs()),
                         .uses_seed = settings.noise() > 0 || settings.occlusion() != Spec::NONE};
    const int64_t column_count = NeedsRanking(recipe) ? settings.count() : recipe.columns_size();
    for (const v1::Run& run : metadata.result.runs().rows()) {
      if (run.frames() * column_count > kMaxValuesPerRun) {
        return MakeInvalidArgumentError(
            "select: {} frames of {} features exceed the limit of {} values in a run", run.frames(),
            column_count, kMaxValuesPerRun);
      }
      metadata.storage_bytes += 4 * run.frames() * column_count;
      metadata.memory_bytes = std::max(metadata.memory_bytes, 12 * run.frames() * column_count);
    }
    metadata.memory_bytes += 8 * dataset.height() * dataset.width() * (dataset.channels_size() + 1);
    if (settings.kind() == Spec::SCATTERING)
      metadata.memory_bytes += EstimateScatteringBytes(MakeScatteringOptions(recipe));
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const auto dataset,
                           DatasetReader::Open(task, task.inputs().at(spec.from())));
    Work work;
    if (previous.index == 0) {
      ONSET_ASSIGN_OR_RETURN(*work.mutable_recipe(), PlanRecipe(spec, task.inputs()));
      if (NeedsRanking(work.recipe())) return PlanRanking(work, dataset.runs());
      return PlanMeasurement(work, dataset);
    }
    work.ParseFromString(previous.state);
    std::vector<v1::FeatureReport> reports(previous.outputs.size());
    for (size_t i = 0; i < reports.size(); ++i) {
      reports[i].ParseFromString(previous.outputs[i]);
      work.mutable_gaps()->MergeFrom(reports[i].gaps());
    }
    if (work.stage() == Work::RANK) {
      KeepTopColumns(*work.mutable_recipe(), reports);
      return PlanMeasurement(work, dataset);
    }
    if (work.stage() == Work::MEASURE && work.deferred())
      return PlanFinalization(work, dataset, task);
    return StagePlan{.result = MakeResult(work, dataset.info(), dataset.runs())};
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& payload,
                                      Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const auto dataset,
                           DatasetReader::Open(task, task.inputs().at(spec.from())));
    Work work;
    work.ParseFromString(payload);
    ONSET_ASSIGN_OR_RETURN(const v1::FeatureReport report, RunFeatureTask(work, dataset, task));
    return report.SerializeAsString();
  }
};

}  // namespace

const JobKind& GetFeaturesJob() {
  static const FeaturesJob kind;
  return kind;
}

}  // namespace onset
