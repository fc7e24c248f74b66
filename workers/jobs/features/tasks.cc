#include "workers/jobs/features/tasks.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "workers/jobs/features/recipe.h"
#include "workers/numerics/features/measure_queue.h"
#include "workers/numerics/features/occlusion.h"
#include "workers/numerics/features/pca.h"
#include "workers/numerics/features/scaling.h"
#include "workers/numerics/features/series.h"
#include "workers/numerics/validation/wave_region.h"

namespace onset {
namespace {

using Spec = v1::FeaturesSpec;
using Block = v1::FeatureWork::Block;
using RunVisitor = std::function<absl::Status(int64_t run, Array<float>& values)>;

// Principal components are fitted to evenly spaced frames that hold about this many values.
constexpr int64_t kSampleValueCount = 8'000'000;

std::string MakeSegmentName(int64_t first_frame) {
  return fmt::format("scratch/from_{}", first_frame);
}

std::span<const double> GetFloors(const v1::FeatureRecipe& recipe) {
  return {recipe.floors().data(), static_cast<size_t>(recipe.floors_size())};
}

Array<float> ProjectOntoComponents(const v1::FeatureRecipe& recipe, const Array<float>& values) {
  const PrincipalComponents components{
      .centre = {recipe.centre().begin(), recipe.centre().end()},
      .axes = {recipe.settings().pca(), recipe.columns_size(),
               Vector(recipe.axes().begin(), recipe.axes().end())}};
  Array<float> projected({values.row_count(), components.axes.row_count});
  for (int64_t frame = 0; frame < values.row_count(); ++frame) {
    const Vector sample(values.GetRow(frame).begin(), values.GetRow(frame).end());
    std::ranges::copy(components.ProjectSample(sample), projected.GetRow(frame).begin());
  }
  return projected;
}

// The columns, of which the last may be the chosen candidate.
Array<float> DropCandidates(const v1::FeatureRecipe& recipe, const Array<float>& values) {
  const int64_t fixed_count = values.row_size() - recipe.candidates_size();
  Array<float> kept({values.row_count(), recipe.columns_size()});
  for (int64_t frame = 0; frame < values.row_count(); ++frame) {
    std::ranges::copy(values.GetRow(frame).first(fixed_count), kept.GetRow(frame).begin());
    if (recipe.columns_size() == fixed_count) continue;
    kept.GetRow(frame).back() = values.GetRow(frame)[fixed_count + recipe.chosen_candidate()];
  }
  return kept;
}

// A job's tasks share their filters, so a worker keeps the last ones if they are small.
absl::StatusOr<Measurer> GetCachedMeasurer(const v1::FeatureRecipe& recipe,
                                           const v1::DatasetInfo& dataset) {
  constexpr int64_t kMaxCachedBytes = 64'000'000;
  thread_local std::optional<std::pair<std::string, Measurer>> kept;
  std::string key = recipe.SerializeAsString() + dataset.SerializeAsString();
  if (kept && kept->first == key) return kept->second;
  kept.reset();
  ONSET_ASSIGN_OR_RETURN(Measurer measurer, MakeMeasurer(recipe, dataset));
  if (EstimateScatteringBytes(MakeScatteringOptions(recipe)) <= kMaxCachedBytes)
    kept.emplace(std::move(key), measurer);
  return measurer;
}

class FeatureTask {
 public:
  FeatureTask(const v1::FeatureRecipe& recipe, const DatasetReader& dataset, Task& task)
      : recipe_(recipe), settings_(recipe.settings()), dataset_(dataset), task_(task) {}

  absl::StatusOr<v1::FeatureReport> SumCandidates(const Block& block) {
    ONSET_RETURN_IF_ERROR(OpenQueue());
    std::vector<double> sums(recipe_.columns_size());
    for (int i = 0; i < block.sample_size(); ++i) {
      std::deque<std::vector<float>> rows;
      const auto add = [&](int64_t run, int64_t frame, std::span<const float> pixels) {
        // Each run starts at another frame, so that all times are sampled equally.
        if (!settings_.last() && (frame + i) % block.stride() != 0) return absl::OkStatus();
        return MeasureFrame(run, pixels, rows.emplace_back(sums.size()),
                            1.0 * i / block.sample_size());
      };
      ONSET_RETURN_IF_ERROR(ForEachFrame({block.sample(i), 1}, add));
      queue_->Flush();
      for (const std::vector<float>& row : rows) {
        for (size_t j = 0; j < row.size(); ++j) sums[j] += std::isfinite(row[j]) ? row[j] : 0;
      }
    }
    v1::FeatureReport report;
    report.mutable_sums()->Add(sums.begin(), sums.end());
    return report;
  }

  absl::StatusOr<v1::FeatureReport> MeasureBlock(const Block& block, bool deferred) {
    v1::FeatureReport report;
    const RunVisitor store_run = [&](int64_t run, Array<float>& values) {
      const auto gap =
          std::ranges::find_if(values.values, [](float x) { return !std::isfinite(x); });
      if (gap != values.values.end()) {
        v1::FeatureReport::Gap& added = *report.add_gaps();
        added.set_run(run);
        added.set_frame(block.first_frame() + (gap - values.values.begin()) / values.row_size());
      }
      if (deferred) return WriteArray(task_, MakeSegmentName(block.first_frame()), run, values);
      AddNoiseAndSmooth(run, values);
      return StoreRun(run, values);
    };
    ONSET_RETURN_IF_ERROR(UsesStoredMeans(recipe_, dataset_) ? CopyMeans(block, store_run)
                                                             : MeasureRuns(block, store_run));
    return report;
  }

  absl::StatusOr<v1::FeatureReport> FinalizeBlock(const Block& block) {
    ONSET_RETURN_IF_ERROR(ForEachDeferredRun(
        block.first_run(), block.run_count(),
        [&](int64_t run, Array<float>& values) { return StoreRun(run, values); }));
    return v1::FeatureReport();
  }

  // Concatenates each run's segments, and applies noise and smoothing.
  absl::Status ForEachDeferredRun(int64_t first_run, int64_t run_count, const RunVisitor& visit) {
    const RunVisitor join = [&](int64_t run, Array<float>& values) {
      while (values.row_count() < CountFrames(run)) {
        ONSET_ASSIGN_OR_RETURN(
            const Array<float> segment,
            ReadArray<float>(task_, {task_.job_id(), MakeSegmentName(values.row_count()), run}));
        values.values.insert(values.values.end(), segment.values.begin(), segment.values.end());
        values.shape[0] += segment.row_count();
      }
      AddNoiseAndSmooth(run, values);
      return visit(run, values);
    };
    return ForEachArray<float>(task_, {task_.job_id(), MakeSegmentName(0), first_run, run_count},
                               join);
  }

 private:
  int64_t CountFrames(int64_t run) const {
    return CountMeasuredFrames(recipe_, dataset_.runs().rows(static_cast<int>(run)));
  }

  absl::Status ForEachFrame(const FrameRange& range, const DatasetReader::Visitor<float>& visit) {
    if (!settings_.last()) return dataset_.ForEachFrame<float>(range, visit);
    return dataset_.ForEachLastFrame(
        range.first_run, range.run_count,
        [&](int64_t run, int64_t, std::span<const float> pixels) { return visit(run, 0, pixels); });
  }

  absl::Status OpenQueue() {
    ONSET_ASSIGN_OR_RETURN(Measurer measurer, GetCachedMeasurer(recipe_, dataset_.info()));
    queue_.emplace(std::move(measurer), int64_t{recipe_.height()} * recipe_.width());
    return absl::OkStatus();
  }

  absl::Status LoadMask(int64_t run) {
    const Random random = task_.random().Fork("occlusion").Fork(run);
    mask_.clear();
    if (settings_.occlusion() != Spec::NONE) {
      const auto draw = settings_.occlusion() == Spec::PATCHES ? DrawSquaresMask : DrawPolygonMask;
      mask_ = draw(recipe_.height(), recipe_.width(), random);
    }
    ONSET_ASSIGN_OR_RETURN(const Array<uint8_t> dataset_mask, dataset_.ReadMask(run));
    if (mask_.empty()) mask_.assign(dataset_mask.values.size(), 1);
    for (size_t i = 0; i < dataset_mask.values.size(); ++i)
      mask_[i] *= static_cast<float>(dataset_mask.values[i]);
    return absl::OkStatus();
  }

  // The queue must be flushed before `row` is read, and before the next run.
  absl::Status MeasureFrame(int64_t run, std::span<const float> pixels, std::span<float> row,
                            double done) {
    if (run != std::exchange(masked_run_, run)) ONSET_RETURN_IF_ERROR(LoadMask(run));
    queue_->AddFrame(pixels, mask_, row);
    constexpr size_t kPixelsPerReport = 1 << 18;
    unreported_pixels_ += pixels.size();
    if (unreported_pixels_ < kPixelsPerReport) return absl::OkStatus();
    unreported_pixels_ = 0;
    return task_.progress()(done) ? absl::OkStatus() : absl::CancelledError("cancelled");
  }

  absl::Status MeasureRuns(const Block& block, const RunVisitor& store_run) {
    ONSET_RETURN_IF_ERROR(OpenQueue());
    Array<float> values;
    const auto add = [&](int64_t run, int64_t frame, std::span<const float> pixels) {
      const int64_t row = frame - block.first_frame();
      const int64_t rows = block.frame_count() > 0 ? block.frame_count() : CountFrames(run);
      if (row == 0)
        values = Array<float>({rows, recipe_.columns_size() + recipe_.candidates_size()});
      const double done = (run - block.first_run() + 1.0 * row / rows) / block.run_count();
      ONSET_RETURN_IF_ERROR(MeasureFrame(run, pixels, values.GetRow(row), done));
      if (row + 1 < rows) return absl::OkStatus();
      queue_->Flush();
      return store_run(run, values);
    };
    return ForEachFrame(
        {block.first_run(), block.run_count(), block.first_frame(), block.frame_count()}, add);
  }

  absl::Status CopyMeans(const Block& block, const RunVisitor& store_run) {
    return dataset_.ForEachMeans(
        block.first_run(), block.run_count(), [&](int64_t run, const Array<float>& means) {
          const int column_count = recipe_.columns_size();
          const int64_t channel_count = means.row_size();
          Array<float> values({means.row_count(), column_count});
          for (int i = 0; i < column_count; ++i) {
            const int channel = FindChannelIndex(dataset_.info(), recipe_.columns(i).channel());
            for (int64_t frame = 0; frame < means.row_count(); ++frame) {
              values.values[frame * column_count + i] =
                  means.values[frame * channel_count + channel];
            }
          }
          return store_run(run, values);
        });
  }

  void AddNoiseAndSmooth(int64_t run, Array<float>& values) const {
    AddRelativeNoise(values, settings_.noise(), task_.random().Fork("noise").Fork(run));
    SmoothSeries(values, settings_.smooth());
  }

  absl::Status StoreRun(int64_t run, Array<float>& values) {
    if (!recipe_.candidates().empty()) values = DropCandidates(recipe_, values);
    ApplyLogarithm(GetFloors(recipe_), values);
    if (settings_.pca() > 0) values = ProjectOntoComponents(recipe_, values);
    if (dataset_.info().uneven_times() || settings_.last()) {
      ONSET_ASSIGN_OR_RETURN(std::vector<double> times, dataset_.ReadTimes(run));
      times.erase(times.begin(), times.end() - values.row_count());
      ONSET_RETURN_IF_ERROR(
          WriteArray(task_, "times", run, Array<double>({values.row_count()}, times)));
    }
    return WriteArray(task_, "values", run, values);
  }

  const v1::FeatureRecipe& recipe_;
  const Spec& settings_;
  const DatasetReader& dataset_;
  Task& task_;
  std::optional<MeasureQueue> queue_;
  int64_t masked_run_ = -1;
  std::vector<float> mask_;
  size_t unreported_pixels_ = 0;
};

using RunIterator = std::function<absl::Status(const std::function<void(Array<float>&)>&)>;

absl::Status FitFloors(v1::FeatureWork& work, const RunIterator& for_each_run) {
  v1::FeatureRecipe& recipe = *work.mutable_recipe();
  FloorEstimator estimator(recipe.columns_size());
  ONSET_RETURN_IF_ERROR(
      for_each_run([&](const Array<float>& values) { estimator.AddRun(values); }));
  for (int i = 0; i < recipe.columns_size(); ++i) {
    recipe.add_floors(estimator.ComputeFloor(i, IsChannelMean(recipe.columns(i))));
    if (recipe.floors(i) > 0) continue;
    work.add_notes(
        fmt::format("The mean of {} is negative at times, so it has no logarithm and stays linear.",
                    recipe.columns(i).channel()));
  }
  return absl::OkStatus();
}

absl::Status FitComponents(v1::FeatureWork& work, const RunIterator& for_each_run,
                           int64_t frame_count) {
  v1::FeatureRecipe& recipe = *work.mutable_recipe();
  const int64_t stride = 1 + frame_count * recipe.columns_size() / kSampleValueCount;
  Matrix samples(0, recipe.columns_size());
  int64_t run_count = 0;
  ONSET_RETURN_IF_ERROR(for_each_run([&](Array<float>& values) {
    ApplyLogarithm(GetFloors(recipe), values);
    for (int64_t frame = run_count++ % stride; frame < values.row_count();
         frame += stride, ++samples.row_count) {
      samples.values.insert(samples.values.end(), values.GetRow(frame).begin(),
                            values.GetRow(frame).end());
    }
  }));
  const PrincipalComponents fit =
      FitPrincipalComponents(std::move(samples), recipe.settings().pca());
  recipe.mutable_centre()->Add(fit.centre.begin(), fit.centre.end());
  recipe.mutable_axes()->Add(fit.axes.values.begin(), fit.axes.values.end());
  work.add_notes(
      fmt::format("The principal components hold {:.2f}% of the training variance.",
                  100 * std::accumulate(fit.explained.begin(), fit.explained.end(), 0.0)));
  return absl::OkStatus();
}

// Appends the candidate that shows waves, if any, to the columns.
absl::Status ChooseCandidate(v1::FeatureWork& work, const RunIterator& for_each_run) {
  v1::FeatureRecipe& recipe = *work.mutable_recipe();
  validation::WaveRegionSelector selector(recipe.candidates_size(), kRegionCount);
  ONSET_RETURN_IF_ERROR(for_each_run([&](const Array<float>& values) { selector.AddRun(values); }));
  const std::optional<int> candidate = selector.SelectCandidate();
  if (!candidate) return absl::OkStatus();
  recipe.set_chosen_candidate(*candidate);
  *recipe.add_columns() = recipe.candidates(recipe.chosen_candidate());
  work.add_notes(fmt::format(
      "{} of {} runs have waves, which cancel in the mean, so {} follows one small region.",
      selector.wave_run_count(), selector.run_count(), MakeFeatureLabels(recipe).back()));
  return absl::OkStatus();
}

}  // namespace

bool UsesStoredMeans(const v1::FeatureRecipe& recipe, const DatasetReader& dataset) {
  const Spec& settings = recipe.settings();
  return dataset.has_means() && settings.kind() == Spec::MEAN && !settings.last() &&
         settings.occlusion() == Spec::NONE;
}

int64_t CountMeasuredFrames(const v1::FeatureRecipe& recipe, const v1::Run& run) {
  return recipe.settings().last() ? std::min<int64_t>(run.frames(), 1) : run.frames();
}

absl::StatusOr<v1::FeatureReport> RunFeatureTask(const v1::FeatureWork& payload,
                                                 const DatasetReader& dataset, Task& task) {
  FeatureTask work(payload.recipe(), dataset, task);
  if (payload.stage() == v1::FeatureWork::RANK) return work.SumCandidates(payload.block());
  if (payload.stage() == v1::FeatureWork::FINISH) return work.FinalizeBlock(payload.block());
  return work.MeasureBlock(payload.block(), payload.deferred());
}

absl::Status FitScaling(v1::FeatureWork& work, std::span<const int64_t> training,
                        const DatasetReader& dataset, Task& task) {
  FeatureTask reader(work.recipe(), dataset, task);
  const RunIterator for_each_run = [&](const std::function<void(Array<float>&)>& use) {
    return reader.ForEachDeferredRun(0, 0, [&](int64_t run, Array<float>& values) {
      if (std::ranges::binary_search(training, run)) use(values);
      return absl::OkStatus();
    });
  };
  int64_t frame_count = 0;
  for (const int64_t run : training) {
    frame_count += CountMeasuredFrames(work.recipe(), dataset.runs().rows(static_cast<int>(run)));
  }
  const Spec& settings = work.recipe().settings();
  if (!work.recipe().candidates().empty()) return ChooseCandidate(work, for_each_run);
  if (settings.log()) ONSET_RETURN_IF_ERROR(FitFloors(work, for_each_run));
  return settings.pca() > 0 ? FitComponents(work, for_each_run, frame_count) : absl::OkStatus();
}

}  // namespace onset
