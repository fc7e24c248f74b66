#include "client/import/selection.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/spelling.h"

namespace onset::files {
namespace {

constexpr int64_t kMaxChannels = 1 << 16;

bool HasAxis(const std::string& axes, char letter) {
  return axes.find(letter) != std::string::npos;
}

// The axes of one file's array, in the order in which its user counts them.
struct FileAxes {
  Shape shape;
  std::string letters;
};

absl::Status MakeUnknownAxesError(const FileAxes& file_axes) {
  const std::vector<std::string> examples = {"T",    "YX",    R"(TYX", "NYX" or "CYX)",
                                             "NTYX", "NTCYX", "NTCZYX"};
  return MakeInvalidArgumentError(
      "the array has shape {} and the file does not say what its axes are; set `axes`, such as "
      "\"{}\" (N run, T time, C channel, Y row, X column)",
      FormatShape(file_axes.shape), examples[std::clamp<size_t>(file_axes.shape.size(), 1, 6) - 1]);
}

// Axes of length 1 may be named or not, and so may those that the file lacks.
absl::Status NameAxes(std::string requested, const std::string& joined, FileAxes& file_axes) {
  const auto matches_rank = [&] { return requested.size() == file_axes.shape.size(); };
  if (!matches_rank())
    std::erase_if(requested, [&](char letter) { return HasAxis(joined, letter); });
  if (matches_rank()) {
    file_axes.letters = requested;
    return absl::OkStatus();
  }
  if (std::ssize(requested) ==
      std::ssize(file_axes.shape) - std::ranges::count(file_axes.shape, 1)) {
    for (size_t axis = 0, next = 0; axis < file_axes.shape.size(); ++axis) {
      file_axes.letters[axis] = file_axes.shape[axis] == 1 ? '?' : requested[next++];
    }
    return absl::OkStatus();
  }
  std::string common = requested;
  std::erase_if(common, [&](char letter) { return !HasAxis(file_axes.letters, letter); });
  if (!HasAxis(file_axes.letters, '?') && std::ranges::is_permutation(common, file_axes.letters))
    return absl::OkStatus();
  return MakeInvalidArgumentError("`axes` is \"{}\", but the array has {} axes: its shape is {}",
                                  requested, file_axes.shape.size(), FormatShape(file_axes.shape));
}

// Only where there is one natural reading, and never without a note.
absl::Status InferAxes(const v1::ImportSpec& spec, const std::string& joined, FileAxes& file_axes,
                       std::vector<std::string>& notes) {
  std::vector<size_t> unnamed;
  for (size_t axis = 0; axis < file_axes.shape.size(); ++axis) {
    if (file_axes.letters[axis] == '?' && file_axes.shape[axis] > 1) unnamed.push_back(axis);
  }
  const Shape& shape = file_axes.shape;
  const bool has_time = HasAxis(joined + file_axes.letters, 'T');
  if (file_axes.letters == "?????" && joined.empty() && shape[2] < std::min(shape[3], shape[4])) {
    file_axes.letters = "NTCYX";
  } else if (HasAxis(file_axes.letters, 'X')) {
    // ImageJ often calls the frames of a movie slices.
    if (HasAxis(file_axes.letters, 'Z') && !spec.has_slice() && !has_time)
      unnamed.push_back(file_axes.letters.find('Z'));
    if (unnamed.size() > (has_time ? 0 : 1)) return MakeUnknownAxesError(file_axes);
    if (unnamed.empty()) return absl::OkStatus();
    file_axes.letters[unnamed[0]] = 'T';
    notes.emplace_back("The file does not say what its pages are, and they are taken as times.");
  } else if (unnamed.size() == 2) {
    file_axes.letters[unnamed[0]] = 'Y';
    file_axes.letters[unnamed[1]] = 'X';
  } else if (!unnamed.empty() || !has_time) {
    return MakeUnknownAxesError(file_axes);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ResolveAxes(const Header& header, const v1::ImportSpec& spec,
                                        std::vector<std::string>& notes) {
  std::string stored = header.axes;
  stored.resize(header.shape.size(), '?');
  const std::string joined = stored.substr(0, header.joined_axis_count);
  FileAxes file_axes{{header.shape.begin() + header.joined_axis_count, header.shape.end()},
                     stored.substr(joined.size())};
  if (header.is_column_major) std::ranges::reverse(file_axes.shape);
  const bool is_from_file = !HasAxis(file_axes.letters, '?');
  if (spec.axes().empty()) {
    ONSET_RETURN_IF_ERROR(InferAxes(spec, joined, file_axes, notes));
  } else {
    ONSET_RETURN_IF_ERROR(NameAxes(absl::AsciiStrToUpper(spec.axes()), joined, file_axes));
  }
  std::string shown = joined + file_axes.letters;
  std::erase(shown, '?');
  notes.push_back(fmt::format("The axes are {}{}.", shown,
                              !spec.axes().empty() ? ""
                              : is_from_file ? ", from the file"
                                             : ", from the shape; set `axes` if they are not"));
  if (header.is_column_major) std::ranges::reverse(file_axes.letters);
  std::string axes = joined + file_axes.letters;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] == '?' || std::ranges::count(axes, axes[axis]) == 1) continue;
    return MakeInvalidArgumentError("the axes are {}, with {} twice; set `axes`", shown,
                                    axes[axis]);
  }
  return axes;
}

absl::StatusOr<Range> SelectFrames(const v1::ImportSpec& spec, int64_t length) {
  std::vector<int64_t> given(spec.frames().begin(), spec.frames().end());
  const int64_t step = given.size() > 2 ? given[2] : 1;
  if (given.size() > 3 || step < 1) {
    return MakeInvalidArgumentError(
        "`frames` is [{}]; expected [start], [start, stop] or [start, stop, step] with step >= 1",
        absl::StrJoin(spec.frames(), ", "));
  }
  given.resize(2);
  const int64_t start = given[0] < 0 ? std::max<int64_t>(given[0] + length, 0) : given[0];
  const int64_t stop = given[1] <= 0 ? given[1] + length : std::min(given[1], length);
  if (start >= stop)
    return MakeInvalidArgumentError("`frames` is [{}], which selects none of its {} frames",
                                    absl::StrJoin(spec.frames(), ", "), length);
  return Range{start, (stop - start - 1) / step + 1, std::min(step, length)};
}

absl::Status SelectRegion(const v1::ImportSpec& spec, int64_t height, int64_t width,
                          Selection& selection) {
  selection.rows.count = height;
  selection.columns.count = width;
  if (const auto& crop = spec.crop(); !crop.empty()) {
    if (crop.size() != 4 || crop[0] < 0 || crop[1] < 0 || crop[2] < 1 || crop[3] < 1 ||
        crop[2] > width - crop[0] || crop[3] > height - crop[1]) {
      return MakeInvalidArgumentError(
          "`crop` is [{}]; expected [x, y, width, height] inside an image {} wide and {} high",
          absl::StrJoin(crop, ", "), width, height);
    }
    selection.columns = {crop[0], crop[2]};
    selection.rows = {crop[1], crop[3]};
  }
  selection.bin = spec.bin() == 0 ? 1 : spec.bin();
  if (selection.bin < 1 ||
      selection.bin > std::min(selection.rows.count, selection.columns.count)) {
    return MakeInvalidArgumentError(
        "`bin` is {}; expected 1 <= bin <= {}, the shorter side of the image", selection.bin,
        std::min(selection.rows.count, selection.columns.count));
  }
  selection.rows.count -= selection.rows.count % selection.bin;
  selection.columns.count -= selection.columns.count % selection.bin;
  return absl::OkStatus();
}

// The file's names, if it has a distinct one for each channel.
std::vector<std::string> GetChannelNames(const Header& header, int64_t count) {
  std::set<std::string> distinct(header.channels.begin(), header.channels.end());
  distinct.erase("");
  if (std::ssize(distinct) == count && std::ssize(header.channels) == count) return header.channels;
  std::vector<std::string> names(count);
  for (int64_t i = 0; i < count; ++i) names[i] = fmt::format("c{}", i);
  return names;
}

absl::StatusOr<int64_t> FindChannel(const std::string& requested,
                                    const std::vector<std::string>& names) {
  if (const std::optional<int> index = FindNameIndex(requested, names)) return *index;
  int64_t position = 0;
  if (absl::SimpleAtoi(requested, &position) && position >= 0 && position < std::ssize(names)) {
    return position;
  }
  return MakeInvalidArgumentError("`channels` has '{}', but the channels are {}, counted from 0",
                                  requested, FormatList(names));
}

absl::Status SelectChannels(const v1::ImportSpec& spec, const std::vector<std::string>& names,
                            Selection& selection) {
  for (const std::string& requested : spec.channels()) {
    ONSET_ASSIGN_OR_RETURN(selection.channels.emplace_back(), FindChannel(requested, names));
  }
  const bool has_alpha = names == std::vector<std::string>{"red", "green", "blue", "alpha"};
  for (int64_t i = 0; spec.channels().empty() && i < std::ssize(names) - has_alpha; ++i)
    selection.channels.push_back(i);
  for (const int64_t channel : selection.channels)
    selection.channel_names.push_back(names[channel]);
  if (spec.grey() && selection.channels.size() > 1) {
    selection.grey_weights.assign(selection.channels.size(),
                                  1.0 / static_cast<double>(selection.channels.size()));
    // ITU-R BT.601.
    if (selection.channel_names == std::vector<std::string>{"red", "green", "blue"})
      selection.grey_weights = {0.299, 0.587, 0.114};
    selection.channel_names = {"grey"};
  }
  if (spec.channel_names().empty()) return absl::OkStatus();
  const std::set<std::string> distinct(spec.channel_names().begin(), spec.channel_names().end());
  if (spec.channel_names_size() != selection.channel_names.size() ||
      distinct.size() != selection.channel_names.size()) {
    return MakeInvalidArgumentError(
        "`channel_names` is [{}]; expected {} distinct names, one per channel",
        absl::StrJoin(spec.channel_names(), ", "), selection.channel_names.size());
  }
  selection.channel_names.assign(spec.channel_names().begin(), spec.channel_names().end());
  return absl::OkStatus();
}

}  // namespace

int64_t GetAxisLength(const Header& header, const std::string& axes, char letter) {
  return HasAxis(axes, letter) ? header.shape[axes.find(letter)] : 1;
}

absl::StatusOr<Selection> MakeSelection(const Header& header, const v1::ImportSpec& spec,
                                        std::vector<std::string>& notes) {
  Selection selection{.element = header.element};
  ONSET_ASSIGN_OR_RETURN(selection.axes, ResolveAxes(header, spec, notes));
  const auto length = [&](char letter) { return GetAxisLength(header, selection.axes, letter); };
  if (length('C') > kMaxChannels ||
      length('C') * length('Y') * length('X') > kMaxFrameBytes / header.element.size) {
    return MakeInvalidArgumentError(
        "a frame has {} channels of {}x{}; expected <= {} channels and <= 1 GiB, so check `axes`",
        length('C'), length('Y'), length('X'), kMaxChannels);
  }
  selection.runs.count = length('N');
  selection.depth.start = spec.slice();
  if ((length('Z') > 1 && !spec.has_slice()) || spec.slice() < 0 || spec.slice() >= length('Z')) {
    return MakeInvalidArgumentError(
        "`slice` is {}; expected 0 <= slice < {}, the number of planes in depth",
        spec.has_slice() ? std::to_string(spec.slice()) : "not set", length('Z'));
  }
  ONSET_ASSIGN_OR_RETURN(selection.frames, SelectFrames(spec, length('T')));
  ONSET_RETURN_IF_ERROR(SelectRegion(spec, length('Y'), length('X'), selection));
  ONSET_RETURN_IF_ERROR(SelectChannels(spec, GetChannelNames(header, length('C')), selection));
  if (selection.bin > 1 || !selection.grey_weights.empty()) {
    const bool fits_float =
        header.element.size <= (header.element.kind == ElementKind::kFloat ? 4 : 2);
    selection.element = {ElementKind::kFloat, fits_float ? 4 : 8};
  }
  return selection;
}

}  // namespace onset::files
