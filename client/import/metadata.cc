#include "client/import/metadata.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/import/conditions.h"
#include "client/import/frames.h"

namespace onset::files {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxRuns = 1'000'000;

absl::Status CheckSpec(const v1::ImportSpec& spec) {
  const std::string axes = absl::AsciiStrToUpper(spec.axes());
  if (axes.find_first_not_of("NTCZYX") != std::string::npos ||
      std::set<char>(axes.begin(), axes.end()).size() != axes.size()) {
    return MakeInvalidArgumentError(
        "axes: is \"{}\"; expected the letters N, T, C, Z, Y and X, each at most once",
        spec.axes());
  }
  for (const auto& [key, value] :
       {std::pair("frame_interval", spec.frame_interval()), std::pair("spacing", spec.spacing())}) {
    if (!std::isfinite(value) || value < 0)
      return MakeInvalidArgumentError("{}: is {}; expected a finite value > 0", key, value);
  }
  if (!spec.times().empty() && spec.frame_interval() > 0)
    return MakeInvalidArgumentError(
        "times: is \"{}\" and `frame_interval` is {}; expected only one of them", spec.times(),
        spec.frame_interval());
  return absl::OkStatus();
}

// The first stack of a file of masks or times.
absl::StatusOr<StackPtr> OpenSidecar(const fs::path& path, const CsvOptions& csv) {
  ONSET_ASSIGN_OR_RETURN(Stacks stacks, OpenFile(path, {.csv = csv, .is_matrix = true}));
  return std::move(stacks[0]);
}

// (1, time) or (run, time).
absl::StatusOr<Array<double>> ReadTimes(const fs::path& path, const CsvOptions& csv) {
  ONSET_ASSIGN_OR_RETURN(const StackPtr stack, OpenSidecar(path, csv));
  ONSET_ASSIGN_OR_RETURN(const std::vector<double> values, ReadDoubles(*stack));
  Shape shape = stack->header.shape;
  std::erase(shape, 1);
  if (shape.size() > 2)
    return MakeInvalidArgumentError("has shape {}; expected (time) or (run, time)",
                                    FormatShape(shape));
  if (shape.size() < 2) return Array<double>({1, std::ssize(values)}, values);
  if (!stack->header.is_column_major) return Array<double>(shape, values);
  Array<double> times({shape[1], shape[0]});
  for (int64_t i = 0; i < std::ssize(values); ++i)
    times.GetRow(i % shape[1])[i / shape[1]] = values[i];
  return times;
}

class MetadataReader {
 public:
  MetadataReader(const v1::ImportSpec& spec, ImportMetadata& metadata)
      : spec_(spec), metadata_(metadata) {}

  absl::Status LoadTimes(const fs::path& path) {
    ONSET_ASSIGN_OR_RETURN(times_, ReadTimes(path, metadata_.options.csv));
    return absl::OkStatus();
  }

  absl::Status AddSource(const Source& source) {
    ONSET_ASSIGN_OR_RETURN(const Stacks stacks, OpenSource(source, metadata_.options));
    metadata_.selections.emplace_back();
    metadata_.shapes.emplace_back();
    for (const StackPtr& stack : stacks) {
      const Header& header = stack->header;
      metadata_.notes.insert(metadata_.notes.end(), header.notes.begin(), header.notes.end());
      ONSET_ASSIGN_OR_RETURN(const Selection selection,
                             MakeSelection(header, spec_, metadata_.notes));
      static const RE2 kUtf8("(?s).*");
      if (!RE2::FullMatch(source.label + absl::StrJoin(selection.channel_names, " "), kUtf8)) {
        return MakeInvalidArgumentError(
            "its name or a channel's is not UTF-8; rename it, or set `channel_names`");
      }
      metadata_.selections.back().push_back(selection);
      metadata_.shapes.back().push_back(header.shape);
      if (metadata_.runs.rows().empty()) SetReferenceStack(header, selection);
      ONSET_RETURN_IF_ERROR(CheckMatchesReference(header, selection));
      ONSET_RETURN_IF_ERROR(AddRuns(source.label, header, selection));
    }
    return absl::OkStatus();
  }

  absl::Status CheckTimesRowCount() const {
    if (times_.row_count() <= 1 || times_.row_count() == metadata_.runs.rows_size())
      return absl::OkStatus();
    return MakeInvalidArgumentError("times: has {} rows; expected 1 or {}, the number of runs",
                                    times_.row_count(), metadata_.runs.rows_size());
  }

  absl::Status LoadMasks(const fs::path& path) {
    ONSET_ASSIGN_OR_RETURN(const StackPtr stack, OpenSidecar(path, metadata_.options.csv));
    const Header& header = stack->header;
    v1::ImportSpec spec;
    if (header.axes.empty() && std::ssize(header.shape) - std::ranges::count(header.shape, 1) == 3)
      spec.set_axes("NYX");
    spec.set_grey(true);
    std::vector<std::string> ignored;
    ONSET_ASSIGN_OR_RETURN(Selection selection, MakeSelection(header, spec, ignored));
    if (const Shape size = {selection.rows.count, selection.columns.count}; size != image_size_) {
      return MakeInvalidArgumentError("has shape {}; expected {}, the shape of the images",
                                      FormatShape(size), FormatShape(image_size_));
    }
    const int64_t count = selection.runs.count * selection.frames.count;
    if (count != 1 && count != metadata_.runs.rows_size()) {
      return MakeInvalidArgumentError("has {} images; expected 1 or {}, the number of runs", count,
                                      metadata_.runs.rows_size());
    }
    selection.rows = metadata_.first_selection().rows;
    selection.columns = metadata_.first_selection().columns;
    selection.bin = metadata_.first_selection().bin;
    ONSET_ASSIGN_OR_RETURN(metadata_.masks, ReadMasks(*stack, selection));
    const auto is_blank = [](const auto& mask) { return std::ranges::count(mask.values, 1) == 0; };
    return std::ranges::any_of(metadata_.masks, is_blank)
               ? MakeInvalidArgumentError(
                     "hides every pixel; expected a nonzero pixel in each image")
               : absl::OkStatus();
  }

 private:
  // The first stack sets what the others must match.
  void SetReferenceStack(const Header& header, const Selection& selection) {
    metadata_.spacing = header.spacing;
    metadata_.time_unit = header.frame_interval.unit;
    metadata_.boundary = header.boundary;
    for (const Parameter& parameter : header.parameters)
      metadata_.runs.add_parameters(parameter.name);
    image_size_ = {GetAxisLength(header, selection.axes, 'Y'),
                   GetAxisLength(header, selection.axes, 'X')};
  }

  absl::Status CheckMatchesReference(const Header& header, const Selection& selection) const {
    const Selection& first = metadata_.first_selection();
    const std::string& label = metadata_.sources[0].label;
    if (selection.frame_shape() != first.frame_shape() || selection.element != first.element ||
        selection.is_series() != first.is_series()) {
      return MakeInvalidArgumentError(
          "its frames are {} {}, but those of {} are {} {}; `crop` and `channels` can make sizes "
          "agree",
          FormatElement(selection.element), FormatShape(selection.frame_shape()), label,
          FormatElement(first.element), FormatShape(first.frame_shape()));
    }
    if (selection.channel_names != first.channel_names) {
      return MakeInvalidArgumentError(
          "its channels are {}, but those of {} are {}; set `channels` or `channel_names`",
          FormatList(selection.channel_names), label, FormatList(first.channel_names));
    }
    const Measurement& spacing = metadata_.spacing;
    if (spec_.spacing() == 0 &&
        (std::abs(header.spacing.value - spacing.value) > 1e-3 * spacing.value ||
         header.spacing.unit != spacing.unit)) {
      return MakeInvalidArgumentError(
          "its pixel size is {:.5g} {}, but that of {} is {:.5g} {} (0 if not given); set "
          "`spacing`",
          header.spacing.value, header.spacing.unit, label, spacing.value, spacing.unit);
    }
    if (spec_.frame_interval() == 0 && spec_.times().empty() &&
        header.frame_interval.unit != metadata_.time_unit) {
      return MakeInvalidArgumentError(
          "its unit of time is '{}', but that of {} is '{}'; set `frame_interval` or `times`",
          header.frame_interval.unit, label, metadata_.time_unit);
    }
    if (!std::ranges::equal(header.parameters, metadata_.runs.parameters(), {}, &Parameter::name)) {
      return MakeInvalidArgumentError(
          "its parameters are [{}]; expected [{}], as in {}",
          absl::StrJoin(
              header.parameters, ", ",
              [](std::string* out, const Parameter& parameter) { *out += parameter.name; }),
          absl::StrJoin(metadata_.runs.parameters(), ", "), label);
    }
    return absl::OkStatus();
  }

  absl::Status AddRuns(const std::string& label, const Header& header, const Selection& selection) {
    if (metadata_.runs.rows_size() + selection.runs.count > kMaxRuns) {
      return MakeInvalidArgumentError("there are at least {} runs; expected <= {}",
                                      metadata_.runs.rows_size() + selection.runs.count, kMaxRuns);
    }
    for (int64_t index = 0; index < selection.runs.count; ++index) {
      ONSET_ASSIGN_OR_RETURN(metadata_.timings.emplace_back(),
                             ComputeRunTiming(header, selection, index));
      v1::Run& run = *metadata_.runs.add_rows();
      run.set_label(label);
      run.set_frames(selection.frames.count);
      for (const auto& [name, values] : header.parameters) {
        if (values.size() > 1 && std::ssize(values) != selection.runs.count) {
          return MakeInvalidArgumentError("{} has {} values; expected 1 or {}, the number of runs",
                                          name, values.size(), selection.runs.count);
        }
        run.add_values(values[values.size() > 1 ? index : 0]);
      }
    }
    return absl::OkStatus();
  }

  // `index` counts the runs of this stack.
  absl::StatusOr<Timing> ComputeRunTiming(const Header& header, const Selection& selection,
                                          int64_t index) {
    const int64_t length = GetAxisLength(header, selection.axes, 'T');
    const auto step = static_cast<double>(selection.frames.step);
    const auto make_even = [&](double interval) {
      return Timing{interval * step, {}, interval * static_cast<double>(selection.frames.start)};
    };
    if (spec_.frame_interval() > 0) return make_even(spec_.frame_interval());
    std::span<const double> times = header.times;
    if (!spec_.times().empty()) {
      times = times_.GetRow(std::min<int64_t>(metadata_.runs.rows_size(), times_.row_count() - 1));
      if (std::ssize(times) < length)
        return MakeInvalidArgumentError("it has {} frames, but `times` lists {}", length,
                                        times.size());
    } else if (std::ssize(times) == length * selection.runs.count) {
      times = times.subspan(index * length, length);
    } else if (std::ssize(times) != length) {
      // Without an interval, time counts the frames that are kept.
      if (header.frame_interval.value > 0) return make_even(header.frame_interval.value);
      return Timing{.origin = static_cast<double>(selection.frames.start) / step};
    }
    return InferTiming(times, selection.frames, metadata_.notes);
  }

  const v1::ImportSpec& spec_;
  ImportMetadata& metadata_;
  Array<double> times_;
  // Rows and columns, before any crop.
  Shape image_size_;
};

absl::Status LoadConditions(const fs::path& path, ImportMetadata& metadata) {
  if (path.extension() == ".xlsx" || path.extension() == ".xls" || path.extension() == ".ods") {
    return MakeInvalidArgumentError("the extension is '{}'; save the sheet as CSV",
                                    path.extension().string());
  }
  ONSET_ASSIGN_OR_RETURN(const Sheet sheet, ReadSheet(path, metadata.options.csv));
  ONSET_RETURN_IF_ERROR(ApplyConditions(sheet, metadata.runs, metadata.notes));
  for (int run = 0; run < metadata.runs.rows_size(); ++run) {
    for (v1::RampPoint& point : *metadata.runs.mutable_rows(run)->mutable_ramp()) {
      point.set_time(point.time() - metadata.timings[run].origin);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImportMetadata> ReadImportMetadata(const v1::ImportSpec& spec,
                                                  const fs::path& base) {
  ONSET_RETURN_IF_ERROR(CheckSpec(spec));
  ImportMetadata metadata;
  ONSET_ASSIGN_OR_RETURN(metadata.options, MakeReadOptions(spec));
  ONSET_ASSIGN_OR_RETURN(metadata.sources, FindSources(spec, base));
  MetadataReader reader(spec, metadata);
  if (!spec.times().empty()) {
    ONSET_RETURN_IF_ERROR(
        AddErrorContext("times: " + spec.times(), reader.LoadTimes(base / spec.times())));
  }
  for (const Source& source : metadata.sources) {
    ONSET_RETURN_IF_ERROR(AddErrorContext("files: " + source.label, reader.AddSource(source)));
  }
  ONSET_RETURN_IF_ERROR(reader.CheckTimesRowCount());
  if (!spec.mask().empty()) {
    ONSET_RETURN_IF_ERROR(
        AddErrorContext("mask: " + spec.mask(), reader.LoadMasks(base / spec.mask())));
  }
  if (!spec.parameters().empty()) {
    ONSET_RETURN_IF_ERROR(AddErrorContext("parameters: " + spec.parameters(),
                                          LoadConditions(base / spec.parameters(), metadata)));
  }
  return metadata;
}

}  // namespace onset::files
