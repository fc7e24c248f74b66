// Reading a result of type "dataset", whether its frames are stored or replayed.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/dataset.pb.h"
#include "proto/wire/arrays.h"

namespace onset {

class Simulation;

// A range of runs, and of frames in each. A count of 0 selects all that remain.
struct FrameRange {
  int64_t first_run = 0;
  int64_t run_count = 0;
  int64_t first_frame = 0;
  int64_t frame_count = 0;
};

// Buffers a few frames at most. T is float or double. It is not thread-safe.
class DatasetReader {
 public:
  // `values` has frame_shape(), and is valid until the call returns.
  template <typename T>
  using Visitor =
      std::function<absl::Status(int64_t run, int64_t frame, std::span<const T> values)>;

  // `source` and `dataset` must outlive the reader.
  static absl::StatusOr<DatasetReader> Open(ResultSource& source, const v1::Result& dataset);

  const v1::DatasetInfo& info() const { return info_; }
  const v1::Runs& runs() const { return dataset_->runs(); }
  // (channel, row, column).
  Shape frame_shape() const { return {info_.channels_size(), info_.height(), info_.width()}; }
  // True if the frames are simulated again on each read, so ReadBytes finds no "frames".
  bool is_replayed() const { return is_replayed_; }

  // In order of run and frame. A replay always goes to the end of its run; if it disagrees with the
  // stored last frame, that is a DataLossError. `visit` may itself use this reader.
  template <typename T>
  absl::Status ForEachFrame(const FrameRange& range, const Visitor<T>& visit) const;

  template <typename T>
  absl::StatusOr<Array<T>> ReadFrame(int64_t run, int64_t frame) const;
  // Needs no replay.
  template <typename T>
  absl::StatusOr<Array<T>> ReadLastFrame(int64_t run) const {
    return ReadFrame<T>(run,
                        run >= 0 && run < runs().rows_size() ? runs().rows(run).frames() - 1 : 0);
  }
  // Skips runs that have no frames.
  absl::Status ForEachLastFrame(int64_t first_run, int64_t count,
                                const Visitor<float>& visit) const;

  // One for each frame.
  absl::StatusOr<std::vector<double>> ReadTimes(int64_t run) const;
  // (row, column), 1 where a pixel is visible; empty if the dataset has no masks.
  absl::StatusOr<Array<uint8_t>> ReadMask(int64_t run) const;

  // A simulated dataset stores each run's spatial means, of shape (time, channel).
  bool has_means() const { return info_.has_recipe(); }
  absl::Status ForEachMeans(
      int64_t first_run, int64_t run_count,
      const std::function<absl::Status(int64_t run, Array<float>& means)>& visit) const;

 private:
  DatasetReader() = default;
  absl::Status CheckRun(int64_t run) const;
  template <typename T>
  absl::Status ReadStoredFrames(const FrameRange& range, const Visitor<T>& visit) const;
  absl::Status ReplayRun(const Simulation& simulation, int64_t run, const Array<float>& last,
                         const FrameRange& range, const Visitor<float>& visit) const;
  absl::Status ReplayFrames(const FrameRange& range, const Visitor<float>& visit) const;

  ResultSource* source_ = nullptr;
  const v1::Result* dataset_ = nullptr;
  v1::DatasetInfo info_;
  bool is_replayed_ = false;
};

}  // namespace onset
