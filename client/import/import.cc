#include "client/import/import.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/file_history.h"
#include "client/element_types.h"
#include "client/import/frames.h"
#include "client/import/metadata.h"
#include "onset/v1/dataset.pb.h"
#include "onset/v1/feature_set.pb.h"
#include "proto/wire/upload_limits.h"
#include "workers/results/result_type.h"

namespace onset::files {
namespace {

// The time between the frames of all runs, unless they need a list of times each.
Timing FindCommonTiming(const ImportMetadata& metadata, bool& is_uneven) {
  const Timing& longest = *std::ranges::max_element(metadata.timings, {}, &Timing::interval);
  is_uneven = false;
  for (int run = 0; run < metadata.runs.rows_size(); ++run) {
    const Timing& timing = metadata.timings[run];
    is_uneven |= metadata.runs.rows(run).frames() > 1 &&
                 (!timing.uneven_times.empty() || timing.interval < (1 - 1e-6) * longest.interval);
  }
  return {longest.interval};
}

std::string FormatCount(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string FormatMeasurement(double value, const std::string& unit) {
  return fmt::format("{:.6g}{}{}", value, unit.empty() ? "" : " ", unit);
}

// For example, "12 runs of 51 to 52 frames".
std::string SummarizeRuns(const v1::Runs& runs) {
  const auto [shortest, longest] = std::ranges::minmax_element(runs.rows(), {}, &v1::Run::frames);
  const std::string from =
      shortest->frames() < longest->frames() ? fmt::format("{} to ", shortest->frames()) : "";
  return fmt::format("{} of {}{}", FormatCount(runs.rows_size(), "run"), from,
                     FormatCount(longest->frames(), "frame"));
}

// Fills in the fields that datasets and features share.
template <typename Info>
Info MakeTimedInfo(const v1::ImportSpec& spec, ImportMetadata& metadata) {
  bool is_uneven = false;
  const double interval = FindCommonTiming(metadata, is_uneven).interval;
  const auto has_time = [](const v1::Run& run) { return run.frames() > 1; };
  if (is_uneven) {
    metadata.notes.emplace_back(
        "The frames are not all equally far apart, so each keeps its own time.");
  } else if (spec.frame_interval() == 0 && std::ranges::any_of(metadata.runs.rows(), has_time)) {
    metadata.notes.push_back(
        interval == 0
            ? "The files give no frame interval, so time counts frames; `frame_interval` sets it."
            : fmt::format("The frame interval is {}, from the file.",
                          FormatMeasurement(interval, metadata.time_unit)));
  }
  Info info;
  info.set_frame_interval(interval > 0 ? interval : 1);
  info.set_uneven_times(is_uneven);
  return info;
}

void DescribeDataset(const v1::ImportSpec& spec, ImportMetadata& metadata, v1::Result& result) {
  const Selection& first = metadata.first_selection();
  const Shape shape = first.frame_shape();
  auto info = MakeTimedInfo<v1::DatasetInfo>(spec, metadata);
  info.mutable_channels()->Assign(first.channel_names.begin(), first.channel_names.end());
  info.set_height(shape[1]);
  info.set_width(shape[2]);
  info.set_element_type(ToElementType(first.element));
  info.set_masked(!metadata.masks.empty());
  double spacing = spec.spacing() > 0 ? spec.spacing() : 1;
  if (spec.spacing() == 0 && metadata.spacing.value > 0) {
    spacing = metadata.spacing.value;
    metadata.notes.push_back(fmt::format("The pixel size is {}, from the file.",
                                         FormatMeasurement(spacing, metadata.spacing.unit)));
  }
  info.set_spacing(spacing * static_cast<double>(first.bin));
  info.set_boundary(spec.boundary() == v1::BOUNDARY_UNSPECIFIED ? v1::REFLECT : spec.boundary());
  if (spec.boundary() == v1::BOUNDARY_UNSPECIFIED && metadata.boundary == Boundary::kPeriodic) {
    info.set_boundary(v1::PERIODIC);
    metadata.notes.emplace_back("The boundary is periodic, from the file.");
  }
  SetResultType(result, ResultType::kDataset);
  result.mutable_detail()->PackFrom(info);
  result.set_summary(fmt::format("{}, {}, {}x{}, {}", SummarizeRuns(metadata.runs),
                                 FormatCount(shape[0], "channel"), shape[1], shape[2],
                                 FormatElement(first.element)));
}

v1::Result DescribeResult(const v1::ImportSpec& spec, ImportMetadata& metadata) {
  v1::Result result;
  const std::vector<std::string>& names = metadata.first_selection().channel_names;
  if (metadata.first_selection().is_series()) {
    auto info = MakeTimedInfo<v1::FeaturesInfo>(spec, metadata);
    info.mutable_labels()->Assign(names.begin(), names.end());
    SetResultType(result, ResultType::kFeatures);
    result.mutable_detail()->PackFrom(info);
    result.set_summary(fmt::format("{}, {}: {}", SummarizeRuns(metadata.runs),
                                   FormatCount(std::ssize(names), "feature"), FormatList(names)));
  } else {
    DescribeDataset(spec, metadata, result);
  }
  const std::vector<std::string> parameters(metadata.runs.parameters().begin(),
                                            metadata.runs.parameters().end());
  if (!parameters.empty())
    result.mutable_summary()->append("; parameters " + FormatList(parameters));
  const auto is_still = [](const v1::Run& run) { return run.frames() == 1; };
  if (metadata.sources.size() > 1 && spec.axes().empty() &&
      std::ranges::all_of(metadata.runs.rows(), is_still)) {
    metadata.notes.emplace_back(
        "Each file is a run; if the files are the frames of a movie, set `sequence`.");
  }
  std::set<std::string> seen;
  for (const std::string& note : metadata.notes) {
    if (seen.insert(note).second) result.add_notes(note);
  }
  *result.mutable_runs() = metadata.runs;
  return result;
}

absl::Status CheckUploadLimits(const v1::ImportSpec& spec, const ImportMetadata& metadata) {
  bool has_times = false;
  FindCommonTiming(metadata, has_times);
  const int64_t run_count = metadata.runs.rows_size();
  const int64_t array_count = run_count * (1 + has_times + !metadata.masks.empty());
  if (array_count > kMaxUploadArrays) {
    return MakeInvalidArgumentError(
        "files: {} runs with their masks and times are {} arrays, and the limit is {}; import them "
        "in parts",
        run_count, array_count, kMaxUploadArrays);
  }
  const auto bytes = static_cast<int64_t>(metadata.runs.ByteSizeLong() + spec.ByteSizeLong());
  if (bytes <= kMaxUploadResultBytes) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "files: the file names and parameters of {} runs take {} bytes, and the limit is {}; import "
      "them in parts, or under shorter paths",
      run_count, bytes, kMaxUploadResultBytes);
}

// Writes one run's frames. Frames of nothing but NaN at its end are padding, and are dropped.
class RunWriter {
 public:
  RunWriter(ChunkSink& sink, int64_t run, const Selection& selection)
      : selection_(selection),
        run_(run),
        writer_(
            sink, selection.is_series() ? "values" : "frames", run,
            ToElementType(selection.element),
            selection.is_series() ? Shape{selection.frame_shape()[0]} : selection.frame_shape()) {}

  absl::Status AddFrame(std::string_view frame) {
    if (IsAllNan(frame)) {
      if (nan_frame_count_++ == 0) nan_frame_ = frame;
      return absl::OkStatus();
    }
    if (selection_.is_series() && (nan_frame_count_ > 0 || !IsFinite(frame))) {
      return MakeInvalidArgumentError("run {} has a value that is not finite at frame {}", run_,
                                      frame_count_);
    }
    for (; nan_frame_count_ > 0; --nan_frame_count_, ++frame_count_)
      ONSET_RETURN_IF_ERROR(writer_.Append(nan_frame_));
    ++frame_count_;
    return writer_.Append(frame);
  }

  // The number of frames written.
  absl::StatusOr<int64_t> Finish() {
    if (frame_count_ == 0)
      return MakeInvalidArgumentError(
          "run {} has only NaN values; expected at least one frame of data", run_);
    ONSET_RETURN_IF_ERROR(writer_.Finish());
    return frame_count_;
  }

 private:
  bool IsAllNan(std::string_view frame) const {
    for (; !frame.empty(); frame.remove_prefix(selection_.element.size)) {
      double value = 0;
      ConvertToDoubles(selection_.element, frame, {&value, 1});
      if (!std::isnan(value)) return false;
    }
    return true;
  }

  bool IsFinite(std::string_view frame) const {
    std::vector<double> values(frame.size() / selection_.element.size);
    ConvertToDoubles(selection_.element, frame, values);
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  }

  const Selection& selection_;
  int64_t run_;
  ArrayWriter writer_;
  int64_t frame_count_ = 0;
  int64_t nan_frame_count_ = 0;
  std::string nan_frame_;
};

class Uploader {
 public:
  Uploader(ImportMetadata& metadata, ChunkSink& sink, const Progress& progress)
      : metadata_(metadata), sink_(sink), progress_(progress) {
    FindCommonTiming(metadata, is_uneven_);
  }

  absl::Status AddSource(size_t index) {
    ONSET_ASSIGN_OR_RETURN(const Stacks stacks,
                           OpenSource(metadata_.sources[index], metadata_.options));
    const auto get_shape = [](const StackPtr& stack) { return stack->header.shape; };
    if (!std::ranges::equal(stacks, metadata_.shapes[index], {}, get_shape)) {
      return MakeInvalidArgumentError("the file changed while it was being read");
    }
    for (size_t i = 0; i < stacks.size(); ++i) {
      const Selection& selection = metadata_.selections[index][i];
      ONSET_RETURN_IF_ERROR(
          ReadFrames(*stacks[i], selection, [&](int64_t, int64_t frame, std::string_view bytes) {
            return AddFrame(selection, frame, bytes);
          }));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status AddFrame(const Selection& selection, int64_t frame, std::string_view bytes) {
    const double fraction =
        static_cast<double>(frame) / static_cast<double>(selection.frames.count);
    if (!progress_((run_ + fraction) / metadata_.runs.rows_size()))
      return absl::CancelledError("the import was cancelled");
    if (frame == 0) writer_.emplace(sink_, run_, selection);
    ONSET_RETURN_IF_ERROR(writer_->AddFrame(bytes));
    return frame + 1 < selection.frames.count ? absl::OkStatus() : FinishRun();
  }

  absl::Status FinishRun() {
    ONSET_ASSIGN_OR_RETURN(const int64_t frame_count, writer_->Finish());
    if (frame_count < metadata_.runs.rows(run_).frames()) {
      metadata_.runs.mutable_rows(run_)->set_frames(frame_count);
      metadata_.notes.emplace_back("Frames of nothing but NaN at the end of a run were dropped.");
    }
    if (is_uneven_) {
      ONSET_RETURN_IF_ERROR(
          WriteArray(sink_, "times", run_,
                     Array<double>({frame_count}, metadata_.timings[run_].GetTimes(frame_count))));
    }
    if (!metadata_.masks.empty()) {
      ONSET_RETURN_IF_ERROR(
          WriteArray(sink_, "mask", run_, metadata_.masks[metadata_.masks.size() > 1 ? run_ : 0]));
    }
    ++run_;
    return absl::OkStatus();
  }

  ImportMetadata& metadata_;
  ChunkSink& sink_;
  const Progress& progress_;
  bool is_uneven_ = false;
  int run_ = 0;
  std::optional<RunWriter> writer_;
};

}  // namespace
}  // namespace onset::files

namespace onset {

absl::StatusOr<v1::Result> ReadImport(const v1::ImportSpec& spec, const std::filesystem::path& base,
                                      ChunkSink& sink, const Progress& progress) {
  ONSET_ASSIGN_OR_RETURN(files::ImportMetadata metadata, files::ReadImportMetadata(spec, base));
  ONSET_RETURN_IF_ERROR(files::CheckUploadLimits(spec, metadata));
  std::vector<std::filesystem::path> inputs = {base / spec.parameters(), base / spec.mask(),
                                               base / spec.times()};
  for (const files::Source& source : metadata.sources) {
    inputs.insert(inputs.end(), source.paths.begin(), source.paths.end());
  }
  RecordInputFiles(inputs);
  files::Uploader uploader(metadata, sink, progress);
  for (size_t i = 0; i < metadata.sources.size(); ++i) {
    ONSET_RETURN_IF_ERROR(
        AddErrorContext("files: " + metadata.sources[i].label, uploader.AddSource(i)));
  }
  return files::DescribeResult(spec, metadata);
}

absl::StatusOr<v1::Result> DescribeImport(const v1::ImportSpec& spec,
                                          const std::filesystem::path& base) {
  ONSET_ASSIGN_OR_RETURN(files::ImportMetadata metadata, files::ReadImportMetadata(spec, base));
  ONSET_RETURN_IF_ERROR(files::CheckUploadLimits(spec, metadata));
  return files::DescribeResult(spec, metadata);
}

}  // namespace onset
