#include "workers/results/dataset.h"

#include <algorithm>
#include <type_traits>

#include "base/cancellation.h"
#include "base/version.h"
#include "onset/v1/system.pb.h"
#include "proto/wire/tables.h"
#include "workers/numerics/simulation/cpu/kernels.h"
#include "workers/results/simulation_recipe.h"

namespace onset {
namespace {

std::string ExplainReplayMismatch(const v1::SimulationRecipe& recipe) {
  if (!simulation::HasReferenceArithmetic()) {
    return "a replay needs fused multiply-add and flushed denormals, and this processor lacks one";
  }
  if (recipe.numerics_version() > kNumericsVersion) {
    return fmt::format("it was made by numerics version {}, and this release has version {}",
                       recipe.numerics_version(), kNumericsVersion);
  }
  return fmt::format(
      "numerics version {} made it on a processor without fused multiply-add, or with another C "
      "library",
      recipe.numerics_version());
}

}  // namespace

absl::StatusOr<DatasetReader> DatasetReader::Open(ResultSource& source, const v1::Result& dataset) {
  DatasetReader reader;
  reader.source_ = &source;
  reader.dataset_ = &dataset;
  ONSET_ASSIGN_OR_RETURN(reader.info_, UnpackDetail<v1::DatasetInfo>(dataset, "dataset"));
  v1::SimulationRecipe recipe;
  reader.is_replayed_ =
      reader.info_.recipe().UnpackTo(&recipe) && recipe.simulate().keep() != v1::SimulateSpec::ALL;
  return reader;
}

absl::Status DatasetReader::CheckRun(int64_t run) const {
  if (run >= 0 && run < runs().rows_size()) return absl::OkStatus();
  return MakeInvalidArgumentError("there is no run {}: the dataset has runs 0 to {}", run,
                                  runs().rows_size() - 1);
}

template <typename T>
absl::Status DatasetReader::ReadStoredFrames(const FrameRange& range,
                                             const Visitor<T>& visit) const {
  std::vector<T> values(CountElements(frame_shape()));
  int64_t run = -1;
  int64_t frame = 0;
  size_t filled = 0;
  const auto decode_chunk = [&](const v1::Chunk& chunk, std::string_view bytes) {
    if (chunk.index() != std::exchange(run, chunk.index())) frame = range.first_frame;
    const size_t element = GetElementSize(chunk.element_type());
    while (element > 0 && bytes.size() >= element) {
      const size_t count = std::min(bytes.size() / element, values.size() - filled);
      ConvertElements<T>(chunk.element_type(), bytes.substr(0, count * element),
                         std::span(values).subspan(filled, count));
      bytes.remove_prefix(count * element);
      filled = (filled + count) % values.size();
      if (filled == 0) ONSET_RETURN_IF_ERROR(visit(run, frame++, values));
    }
    return absl::OkStatus();
  };
  return ReadBytes(*source_,
                   {dataset_->id(), "frames", range.first_run, range.run_count, range.first_frame,
                    range.frame_count},
                   decode_chunk);
}

absl::Status DatasetReader::ReplayRun(const Simulation& simulation, int64_t run,
                                      const Array<float>& last, const FrameRange& range,
                                      const Visitor<float>& visit) const {
  const int64_t final_frame = runs().rows(run).frames() - 1;
  const auto visit_if_selected = [&](int64_t frame, std::span<const float> values) {
    const int64_t offset = frame - range.first_frame;
    const bool is_in_range = offset >= 0 && (range.frame_count == 0 || offset < range.frame_count);
    return is_in_range && frame <= final_frame ? visit(run, frame, values) : absl::OkStatus();
  };
  if (range.first_frame >= final_frame) return visit_if_selected(final_frame, last.values);

  const std::vector<double> parameters = simulation.GetRunParameters(runs(), run);
  Array<float> initial_state;
  if (simulation.is_restart()) {
    ONSET_ASSIGN_OR_RETURN(initial_state,
                           ReadArray<float>(*source_, {dataset_->id(), "first", run}));
    initial_state.shape = frame_shape();
  } else {
    initial_state = simulation.MakeInitialState(run, parameters, {});
  }
  ONSET_ASSIGN_OR_RETURN(const simulation::Summary summary,
                         simulation.Run(run, parameters, initial_state,
                                        CancellationScope::GetProgress(), visit_if_selected));
  if (summary.frame_count - 1 == final_frame &&
      ViewBytes<float>(summary.last_frame.values) == ViewBytes<float>(last.values)) {
    return absl::OkStatus();
  }
  // The scheduler gives a task that fails as unimplemented to another worker.
  return MakeError(simulation::HasReferenceArithmetic() ? absl::StatusCode::kDataLoss
                                                        : absl::StatusCode::kUnimplemented,
                   "the replay of run {} of dataset {} disagrees with its stored last frame: {}. "
                   "Simulate it again with keep = \"all\", which needs no replay",
                   run, dataset_->id(), ExplainReplayMismatch(simulation.recipe()));
}

// A run without a last frame was made where others could not replay it, and has all its frames.
absl::Status DatasetReader::ReplayFrames(const FrameRange& range,
                                         const Visitor<float>& visit) const {
  v1::SimulationRecipe recipe;
  info_.recipe().UnpackTo(&recipe);
  ONSET_ASSIGN_OR_RETURN(const Simulation simulation, Simulation::Create(recipe));
  int64_t next_run = range.first_run;
  const auto read_stored_until = [&](int64_t end_run) {
    const int64_t first_run = std::exchange(next_run, end_run + 1);
    if (end_run <= first_run) return absl::OkStatus();
    return ReadStoredFrames<float>(
        {first_run, end_run - first_run, range.first_frame, range.frame_count}, visit);
  };
  ONSET_RETURN_IF_ERROR(
      ForEachArray<float>(*source_, {dataset_->id(), "last", range.first_run, range.run_count},
                          [&](int64_t run, Array<float>& last) {
                            ONSET_RETURN_IF_ERROR(read_stored_until(run));
                            return ReplayRun(simulation, run, last, range, visit);
                          }));
  return read_stored_until(range.run_count == 0 ? runs().rows_size()
                                                : range.first_run + range.run_count);
}

template <typename T>
absl::Status DatasetReader::ForEachFrame(const FrameRange& range, const Visitor<T>& visit) const {
  ONSET_RETURN_IF_ERROR(CheckRun(range.first_run));
  if (!is_replayed_) return ReadStoredFrames<T>(range, visit);
  if constexpr (std::is_same_v<T, float>) {
    return ReplayFrames(range, visit);
  } else {
    return ReplayFrames(range, [&](int64_t run, int64_t frame, std::span<const float> values) {
      return visit(run, frame, std::vector<T>(values.begin(), values.end()));
    });
  }
}

template <typename T>
absl::StatusOr<Array<T>> DatasetReader::ReadFrame(int64_t run, int64_t frame) const {
  ONSET_RETURN_IF_ERROR(CheckRun(run));
  const int64_t last = runs().rows(run).frames() - 1;
  if (frame < 0 || frame > last) {
    return MakeInvalidArgumentError("there is no frame {}: run {} has frames 0 to {}", frame, run,
                                    last);
  }
  Array<T> image(frame_shape());
  ONSET_RETURN_IF_ERROR(
      ForEachFrame<T>({run, 1, frame, 1}, [&](int64_t, int64_t, std::span<const T> values) {
        std::ranges::copy(values, image.values.begin());
        return absl::OkStatus();
      }));
  return image;
}

// Consecutive runs of equal length are read in one request.
absl::Status DatasetReader::ForEachLastFrame(int64_t first_run, int64_t count,
                                             const Visitor<float>& visit) const {
  for (int64_t run = first_run, next = 0; run < first_run + count; run = next) {
    const int64_t frame_count = runs().rows(run).frames();
    for (next = run + 1; next < first_run + count && runs().rows(next).frames() == frame_count;)
      ++next;
    if (frame_count == 0) continue;
    ONSET_RETURN_IF_ERROR(ForEachFrame<float>({run, next - run, frame_count - 1, 1}, visit));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<double>> DatasetReader::ReadTimes(int64_t run) const {
  ONSET_RETURN_IF_ERROR(CheckRun(run));
  if (info_.uneven_times()) {
    ONSET_ASSIGN_OR_RETURN(Array<double> stored,
                           ReadArray<double>(*source_, {dataset_->id(), "times", run}));
    return std::move(stored.values);
  }
  std::vector<double> times(runs().rows(run).frames());
  for (size_t frame = 0; frame < times.size(); ++frame) {
    times[frame] = frame * info_.frame_interval();
  }
  return times;
}

absl::StatusOr<Array<uint8_t>> DatasetReader::ReadMask(int64_t run) const {
  ONSET_RETURN_IF_ERROR(CheckRun(run));
  if (!info_.masked()) return Array<uint8_t>();
  return ReadArray<uint8_t>(*source_, {dataset_->id(), "mask", run});
}

absl::Status DatasetReader::ForEachMeans(
    int64_t first_run, int64_t run_count,
    const std::function<absl::Status(int64_t run, Array<float>& means)>& visit) const {
  return ForEachArray<float>(*source_, {dataset_->id(), "means", first_run, run_count}, visit);
}

template absl::Status DatasetReader::ForEachFrame(const FrameRange&, const Visitor<float>&) const;
template absl::Status DatasetReader::ForEachFrame(const FrameRange&, const Visitor<double>&) const;
template absl::StatusOr<Array<float>> DatasetReader::ReadFrame(int64_t, int64_t) const;
template absl::StatusOr<Array<double>> DatasetReader::ReadFrame(int64_t, int64_t) const;

}  // namespace onset
