// The patches job. Patches are tiles of one grid, so that no two share a pixel.
#include "workers/jobs/job.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/status.h"
#include "onset/v1/patch_plan.pb.h"
#include "onset/v1/patterns.pb.h"
#include "workers/jobs/spec_checks.h"
#include "workers/results/dataset.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Spec = v1::PatchesSpec;
using Tile = v1::PatchPlan::Tile;

constexpr int64_t kMaxPatches = 100'000;
// Each patch of a task buffers a chunk.
constexpr int kPatchesPerTask = 128;

int64_t GetPatchSide(const Spec& spec, const v1::DatasetInfo& info) {
  if (spec.has_side()) return spec.side();
  return std::max<int64_t>(std::min(info.height(), info.width()) / 10, 8);
}

// The grid is centred in the image.
std::vector<Tile> ListTiles(const v1::DatasetInfo& info, int64_t side, int run) {
  std::vector<Tile> tiles;
  for (int64_t top = info.height() % side / 2; top + side <= info.height(); top += side) {
    for (int64_t left = info.width() % side / 2; left + side <= info.width(); left += side) {
      Tile& tile = tiles.emplace_back();
      tile.set_run(run);
      tile.set_top(top);
      tile.set_left(left);
    }
  }
  return tiles;
}

// The tile's part of each plane of `images`.
template <typename T>
std::vector<T> CropTile(std::span<const T> images, const v1::DatasetInfo& info, int64_t side,
                        const Tile& tile) {
  std::vector<T> patch;
  for (int64_t plane = 0; plane < std::ssize(images); plane += info.height() * info.width()) {
    for (int64_t y = tile.top(); y < tile.top() + side; ++y) {
      const std::span<const T> row = images.subspan(plane + y * info.width() + tile.left(), side);
      patch.insert(patch.end(), row.begin(), row.end());
    }
  }
  return patch;
}

// The tiles of which at least half is visible in the run's last frame, or a random few of them.
absl::StatusOr<std::vector<Tile>> ChooseTiles(const Spec& spec, const DatasetReader& dataset,
                                              int run, Random random) {
  const int64_t side = GetPatchSide(spec, dataset.info());
  ONSET_ASSIGN_OR_RETURN(Array<float> frame, dataset.ReadLastFrame<float>(run));
  ONSET_ASSIGN_OR_RETURN(const Array<uint8_t> mask, dataset.ReadMask(run));
  for (size_t i = 0; i < frame.values.size() && !mask.values.empty(); ++i) {
    if (mask.values[i % mask.values.size()] == 0) frame.values[i] = NAN;
  }
  std::vector<Tile> tiles = ListTiles(dataset.info(), side, run);
  std::erase_if(tiles, [&](const Tile& tile) {
    const std::vector<float> patch = CropTile<float>(frame.values, dataset.info(), side, tile);
    return 2 * std::ranges::count_if(patch, [](float x) { return std::isfinite(x); }) <
           std::ssize(patch);
  });
  if (spec.has_count() && spec.count() < std::ssize(tiles)) {
    random.ShuffleItems(tiles);
    tiles.resize(spec.count());
    std::ranges::sort(tiles, {},
                      [](const Tile& tile) { return std::pair(tile.top(), tile.left()); });
  }
  return tiles;
}

v1::Result MakeResult(const v1::PatchPlan& plan, int64_t side, v1::DatasetInfo info,
                      const v1::Runs& runs) {
  info.set_height(side);
  info.set_width(side);
  info.set_element_type(v1::FLOAT32);
  info.set_boundary(v1::REFLECT);
  info.clear_recipe();
  v1::Result result;
  SetResultType(result, ResultType::kDataset);
  result.mutable_detail()->PackFrom(info);
  result.set_summary(fmt::format("{} patches of {}x{}", plan.tiles_size(), side, side));
  v1::Runs& patches = *result.mutable_runs();
  *patches.mutable_parameters() = runs.parameters();
  patches.add_parameters("x");
  patches.add_parameters("y");
  for (const Tile& tile : plan.tiles()) {
    v1::Run& patch = *patches.add_rows() = runs.rows(tile.run());
    for (const int64_t corner : {tile.left(), tile.top()}) {
      patch.add_values(0.5 * static_cast<double>(2 * corner + side) * info.spacing());
    }
  }
  return result;
}

class PatchesJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const v1::DatasetInfo info, GetInputDatasetInfo(spec.from(), inputs));
    const v1::Result& source = inputs.at(spec.from());
    for (const std::string& name : source.runs().parameters()) {
      if (name == "x" || name == "y")
        return MakeInvalidArgumentError(
            "from: the dataset already has a parameter {}; x and y are reserved for patch centres",
            name);
    }
    const int64_t side = GetPatchSide(spec, info);
    if (side < 2 || side > std::min(info.height(), info.width())) {
      return MakeInvalidArgumentError("side: {} must be at least 2, and fit in the {}x{} image",
                                      side, info.height(), info.width());
    }
    const int64_t max_count = (info.height() / side) * (info.width() / side);
    const int64_t count = spec.has_count() ? spec.count() : max_count;
    if (count < 1 || count > max_count) {
      return MakeInvalidArgumentError(
          "count: {} must be from 1 to {}, the patches that fit without overlap", count, max_count);
    }
    if (count * source.runs().rows_size() > kMaxPatches) {
      return MakeInvalidArgumentError(
          "count: {} patches of each of {} runs exceed the limit of {} in all", count,
          source.runs().rows_size(), kMaxPatches);
    }
    v1::PatchPlan plan;
    JobMetadata metadata{.uses_seed = count < max_count,
                         .memory_bytes = kPatchesPerTask * kChunkBytes};
    std::vector<Tile> tiles = ListTiles(info, side, 0);
    for (int run = 0; run < source.runs().rows_size(); ++run) {
      for (int64_t i = 0; i < count; ++i)
        (*plan.add_tiles() = tiles[i * max_count / count]).set_run(run);
      metadata.storage_bytes +=
          4 * count * side * side * info.channels_size() * source.runs().rows(run).frames();
    }
    metadata.result = MakeResult(plan, side, info, source.runs());
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& previous,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const auto dataset,
                           DatasetReader::Open(task, task.inputs().at(spec.from())));
    v1::PatchPlan plan;
    if (previous.index > 0) {
      plan.ParseFromString(previous.state);
      return StagePlan{.result = MakeResult(plan, GetPatchSide(spec, dataset.info()),
                                            dataset.info(), dataset.runs())};
    }
    StagePlan stage;
    for (int run = 0; run < dataset.runs().rows_size(); ++run) {
      if (dataset.runs().rows(run).frames() == 0) continue;
      ONSET_ASSIGN_OR_RETURN(const auto tiles,
                             ChooseTiles(spec, dataset, run, task.random().Fork(run)));
      for (size_t first = 0; first < tiles.size(); first += kPatchesPerTask) {
        v1::PatchPlan payload;
        payload.set_first_patch(plan.tiles_size());
        for (size_t i = first; i < std::min(first + kPatchesPerTask, tiles.size()); ++i) {
          *plan.add_tiles() = *payload.add_tiles() = tiles[i];
        }
        stage.tasks.push_back(payload.SerializeAsString());
      }
    }
    if (stage.tasks.empty())
      return MakeFailedPreconditionError("no patch is at least half visible");
    stage.state = plan.SerializeAsString();
    return stage;
  }

  absl::StatusOr<std::string> RunTask(const Spec& spec, const std::string& payload,
                                      Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const auto dataset,
                           DatasetReader::Open(task, task.inputs().at(spec.from())));
    v1::PatchPlan plan;
    plan.ParseFromString(payload);
    const v1::DatasetInfo& info = dataset.info();
    const int64_t side = GetPatchSide(spec, info);
    const int run = plan.tiles(0).run();
    ONSET_ASSIGN_OR_RETURN(const Array<uint8_t> mask, dataset.ReadMask(run));
    ONSET_ASSIGN_OR_RETURN(const std::vector<double> times, dataset.ReadTimes(run));
    std::deque<ArrayWriter> writers;
    for (int i = 0; i < plan.tiles_size(); ++i) {
      const int64_t index = plan.first_patch() + i;
      writers.emplace_back(task, "frames", index, v1::FLOAT32,
                           Shape{info.channels_size(), side, side});
      if (info.masked()) {
        const Array<uint8_t> part({side, side},
                                  CropTile<uint8_t>(mask.values, info, side, plan.tiles(i)));
        ONSET_RETURN_IF_ERROR(WriteArray(task, "mask", index, part));
      }
      if (info.uneven_times()) {
        ONSET_RETURN_IF_ERROR(
            WriteArray(task, "times", index, Array<double>({std::ssize(times)}, times)));
      }
    }
    const auto crop_frame = [&](int64_t /*run*/, int64_t frame, std::span<const float> pixels) {
      for (int i = 0; i < plan.tiles_size(); ++i) {
        ONSET_RETURN_IF_ERROR(
            writers[i].Append(ViewBytes<float>(CropTile(pixels, info, side, plan.tiles(i)))));
      }
      const double done = static_cast<double>(frame) / static_cast<double>(times.size());
      return task.progress()(done) ? absl::OkStatus() : absl::CancelledError("cancelled");
    };
    ONSET_RETURN_IF_ERROR(dataset.ForEachFrame<float>({run, 1}, crop_frame));
    for (ArrayWriter& writer : writers) ONSET_RETURN_IF_ERROR(writer.Finish());
    return std::string();
  }
};

}  // namespace

const JobKind& GetPatchesJob() {
  static const PatchesJob kind;
  return kind;
}

}  // namespace onset
