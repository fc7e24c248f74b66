#include "client/import/frames.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "proto/wire/arrays.h"

namespace onset::files {
namespace {

// A file whose slowest axes are run and time is read once, in small batches. Any other order takes
// a pass over the file for each batch, so its batches are large.
int64_t ChooseBatchBytes(const Header& header, const std::string& axes) {
  std::string order;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const bool joined_channels = axis < header.joined_axis_count && axes[axis] == 'C';
    if (header.shape[axis] > 1 && !joined_channels) order += axes[axis];
  }
  const size_t leading = order.starts_with("NT") ? 2 : 1;
  return order.find_first_of("NT", leading) == std::string::npos ? 4 << 20 : 256 << 20;
}

template <int kSize>
char* CopyStridedElements(const char* from, int64_t count, int64_t stride, char* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kSize, from + i * stride, kSize);
  return to + count * kSize;
}

// Copies `count` elements of `size` bytes that lie `stride` bytes apart, and returns their end.
char* CopyRow(const char* from, int64_t count, int64_t stride, int64_t size, char* to) {
  if (stride == size) return std::copy_n(from, count * size, to);
  constexpr std::array kCopiers = {CopyStridedElements<1>, CopyStridedElements<2>,
                                   CopyStridedElements<4>, CopyStridedElements<8>};
  return kCopiers[std::countr_zero<uint64_t>(size)](from, count, stride, to);
}

// Some runs and frames of a stack, in its own order of axes.
class Batch {
 public:
  Batch(Stack& stack, const Selection& selection) : stack_(stack), selection_(selection) {}

  // The bytes that one frame takes here, with the channels between those that are selected.
  int64_t frame_bytes() const {
    return GetChannelRange().count * selection_.rows.count * selection_.columns.count *
           stack_.header.element.size;
  }

  absl::Status Load(const Range& runs, const Range& frames) {
    const std::array<Range, 7> ranges = {
        runs,   frames, GetChannelRange(), selection_.rows, selection_.columns, selection_.depth,
        Range()};
    Box box(selection_.axes.size());
    strides_ = {};
    int64_t bytes = stack_.header.element.size;
    for (size_t axis = box.size(); axis-- > 0;) {
      const size_t role = std::string_view("NTCYXZ?").find(selection_.axes[axis]);
      box[axis] = ranges[role];
      strides_[role] = bytes;
      bytes *= box[axis].count;
    }
    bytes_.resize(bytes);
    return stack_.Read(box, bytes_.data());
  }

  // Fills `out` with (channel, row, column).
  void GatherFrame(int64_t run, int64_t frame, std::string& out) const {
    const int64_t size = stack_.header.element.size, width = selection_.columns.count;
    out.resize(selection_.channels.size() * selection_.rows.count * width * size);
    char* to = out.data();
    const int64_t first = GetChannelRange().start;
    for (const int64_t channel : selection_.channels) {
      const char* plane =
          &bytes_[run * strides_[0] + frame * strides_[1] + (channel - first) * strides_[2]];
      for (int64_t y = 0; y < selection_.rows.count; ++y) {
        const char* row = plane + y * strides_[3];
        to = CopyRow(row, width, strides_[4], size, to);
      }
    }
  }

 private:
  Range GetChannelRange() const {
    const auto [low, high] = std::ranges::minmax(selection_.channels);
    return {low, high - low + 1};
  }

  Stack& stack_;
  const Selection& selection_;
  std::string bytes_;
  // In bytes, along N, T, C, Y, X, Z and axes of length 1.
  std::array<int64_t, 7> strides_{};
};

// Bins a gathered frame of `stored` elements and merges its channels, in place.
void ReduceFrame(const Selection& selection, Element stored, std::string& frame) {
  Array<double> sums(selection.frame_shape());
  const int64_t height = selection.rows.count, width = selection.columns.count, bin = selection.bin;
  std::vector<double> row(width);
  for (size_t channel = 0; channel < selection.channels.size(); ++channel) {
    const bool is_grey = !selection.grey_weights.empty();
    const double weight =
        (is_grey ? selection.grey_weights[channel] : 1) / static_cast<double>(bin * bin);
    for (int64_t y = 0; y < height; ++y) {
      ConvertToDoubles(stored,
                       std::string_view(frame).substr((channel * height + y) * width * stored.size),
                       row);
      double* to = &sums.GetRow(is_grey ? 0 : channel)[y / bin * (width / bin)];
      for (int64_t x = 0; x < width; x += bin, ++to) {
        *to += weight * std::accumulate(&row[x], &row[x] + bin, 0.0);
      }
    }
  }
  if (selection.element.size == 8) {
    frame = ViewBytes<double>(sums.values);
  } else {
    frame = ViewBytes<float>(std::vector<float>(sums.values.begin(), sums.values.end()));
  }
}

}  // namespace

absl::Status ReadFrames(Stack& stack, const Selection& selection, const FrameVisitor& visit) {
  Batch batch(stack, selection);
  const int64_t capacity =
      std::max<int64_t>(ChooseBatchBytes(stack.header, selection.axes) / batch.frame_bytes(), 1);
  const Range& selected = selection.frames;
  const int64_t batch_runs = std::max<int64_t>(capacity / selected.count, 1);
  std::string frame;
  for (int64_t run = 0; run < selection.runs.count; run += batch_runs) {
    for (int64_t first = 0; first < selected.count; first += capacity) {
      const Range runs = {run, std::min(batch_runs, selection.runs.count - run)};
      const Range frames = {selected.start + first * selected.step,
                            std::min(capacity, selected.count - first), selected.step};
      ONSET_RETURN_IF_ERROR(batch.Load(runs, frames));
      ONSET_RETURN_IF_ERROR(ForEachIndex({runs.count, frames.count}, [&](const Shape& at) {
        batch.GatherFrame(at[0], at[1], frame);
        if (selection.bin > 1 || !selection.grey_weights.empty())
          ReduceFrame(selection, stack.header.element, frame);
        return visit(run + at[0], first + at[1], frame);
      }));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Array<uint8_t>>> ReadMasks(Stack& stack, const Selection& selection) {
  Selection unbinned = selection;
  unbinned.bin = 1;
  const int64_t width = unbinned.columns.count, bin = selection.bin;
  std::vector<double> pixels(unbinned.rows.count * width);
  std::vector<Array<uint8_t>> masks;
  ONSET_RETURN_IF_ERROR(ReadFrames(stack, unbinned, [&](int64_t, int64_t, std::string_view bytes) {
    ConvertToDoubles(unbinned.element, bytes, pixels);
    Array<uint8_t>& mask = masks.emplace_back(Shape{unbinned.rows.count / bin, width / bin});
    std::ranges::fill(mask.values, 1);
    for (int64_t i = 0; i < std::ssize(pixels); ++i) {
      if (pixels[i] == 0 || std::isnan(pixels[i]))
        mask.GetRow(i / width / bin)[i % width / bin] = 0;
    }
    return absl::OkStatus();
  }));
  return masks;
}

}  // namespace onset::files
