#include "workers/formats/stack.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <type_traits>

#include "absl/strings/str_join.h"

namespace onset::files {
namespace {

class ContiguousStack final : public PagedStack {
 public:
  ContiguousStack(Header stored, bool is_big_endian, ReadAt read)
      : stored_(stored.element), is_big_endian_(is_big_endian), read_(std::move(read)) {
    header = std::move(stored);
    if (stored_ == kHalf) header.element.size = 4;
  }

 private:
  static constexpr Element kHalf = {ElementKind::kFloat, 2};

  int64_t page_elements() const override { return 1 << 15; }

  absl::Status LoadPage(int64_t page, std::string& bytes) override {
    const int64_t first = page * page_elements();
    bytes.resize(std::min(page_elements(), CountElements(header.shape) - first) * stored_.size);
    ONSET_RETURN_IF_ERROR(read_(first * stored_.size, std::ssize(bytes), bytes.data()));
    if (is_big_endian_) {
      for (auto at = bytes.begin(); at != bytes.end(); at += stored_.size) {
        std::reverse(at, at + stored_.size);
      }
    }
    if (stored_ == kHalf) WidenHalves(bytes);
    return absl::OkStatus();
  }

  Element stored_;
  bool is_big_endian_;
  ReadAt read_;
};

class JoinedStack final : public Stack {
 public:
  JoinedStack(char axis, int64_t count, StackPtr first,
              std::function<absl::StatusOr<StackPtr>(int64_t)> open)
      : part_shape_(first->header.shape), open_(std::move(open)) {
    header = first->header;
    header.axes.resize(header.shape.size(), '?');
    header.axes.insert(0, 1, axis);
    header.shape.insert(header.shape.begin(), count);
    ++header.joined_axis_count;
    parts_[0] = std::move(first);
  }

  absl::Status Read(std::span<const Range> box, char* out) override {
    int64_t part_bytes = header.element.size;
    for (const Range& range : box.subspan(1)) part_bytes *= range.count;
    for (int64_t i = 0; i < box[0].count; ++i) {
      ONSET_ASSIGN_OR_RETURN(Stack * part, OpenPart(box[0].start + i * box[0].step));
      ONSET_RETURN_IF_ERROR(part->Read(box.subspan(1), out + i * part_bytes));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Stack*> OpenPart(int64_t index) {
    if (parts_.contains(index)) return parts_[index].get();
    // Channels are read alternately, so they stay open; frames are read once.
    if (header.axes[0] != 'C') parts_.clear();
    ONSET_ASSIGN_OR_RETURN(StackPtr part, open_(index));
    if (part->header.shape != part_shape_ || part->header.element != header.element) {
      return MakeInvalidArgumentError(
          "part {} is {} {}, but the first is {} {}", index, FormatElement(part->header.element),
          FormatShape(part->header.shape), FormatElement(header.element), FormatShape(part_shape_));
    }
    return (parts_[index] = std::move(part)).get();
  }

  Shape part_shape_;
  std::function<absl::StatusOr<StackPtr>(int64_t)> open_;
  std::map<int64_t, StackPtr> parts_;
};

float ConvertHalfToFloat(uint16_t half) {
  const int exponent = (half >> 10) & 31;
  const int fraction = half & 1023;
  float size = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  if (exponent == 0) size = std::ldexp(static_cast<float>(fraction), -24);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (half >> 15) != 0 ? -size : size;
}

template <typename T>
bool CastIfElementMatches(Element element, std::string_view bytes, std::span<double> out) {
  constexpr ElementKind kKind = std::is_floating_point_v<T> ? ElementKind::kFloat
                                : std::is_signed_v<T>       ? ElementKind::kSigned
                                                            : ElementKind::kUnsigned;
  if (element != Element{kKind, sizeof(T)}) return false;
  for (size_t i = 0; i < out.size(); ++i) {
    T value;
    std::memcpy(&value, bytes.data() + i * sizeof(T), sizeof(T));
    out[i] = static_cast<double>(value);
  }
  return true;
}

template <typename... Types>
bool CastFromMatchingType(Element element, std::string_view bytes, std::span<double> out) {
  return (CastIfElementMatches<Types>(element, bytes, out) || ...);
}

}  // namespace

static_assert(std::endian::native == std::endian::little);

std::string FormatElement(Element element) {
  const char* kind = element.kind == ElementKind::kFloat      ? "float"
                     : element.kind == ElementKind::kUnsigned ? "uint"
                                                              : "int";
  return fmt::format("{}{}", kind, 8 * element.size);
}

absl::Status PagedStack::Read(std::span<const Range> box, char* out) {
  // The fully selected trailing axes, and one more with a step of 1, form one contiguous span.
  size_t outer = box.size();
  int64_t span_length = 1;
  while (outer > 0 && box[outer - 1].step == 1) {
    span_length *= box[--outer].count;
    if (box[outer].count != header.shape[outer]) break;
  }
  Shape counts;
  for (const Range& range : box.first(outer)) counts.push_back(range.count);
  return ForEachIndex(counts, [&](const Shape& index) {
    int64_t first = 0;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      first = first * header.shape[axis] + box[axis].start +
              (axis < outer ? index[axis] * box[axis].step : 0);
    }
    return CopyElements(first, span_length, out);
  });
}

absl::Status PagedStack::CopyElements(int64_t first, int64_t count, char*& out) {
  const int64_t length = page_elements();
  const int64_t size = header.element.size;
  while (count > 0) {
    if (first / length != page_index_) {
      page_index_ = -1;
      ONSET_RETURN_IF_ERROR(LoadPage(first / length, page_));
      page_index_ = first / length;
    }
    const int64_t copy_count = std::min(count, length - first % length);
    out = std::copy_n(page_.data() + first % length * size, copy_count * size, out);
    first += copy_count;
    count -= copy_count;
  }
  return absl::OkStatus();
}

StackPtr MakeRawStack(Header header, bool is_big_endian, ReadAt read) {
  return std::make_unique<ContiguousStack>(std::move(header), is_big_endian, std::move(read));
}

StackPtr MakeMemoryStack(Header header, std::vector<double> values) {
  header.element = kFloat64;
  return MakeRawStack(std::move(header), false,
                      [values = std::move(values)](int64_t offset, int64_t size, char* out) {
                        std::copy_n(reinterpret_cast<const char*>(values.data()) + offset, size,
                                    out);
                        return absl::OkStatus();
                      });
}

StackPtr JoinStacks(char axis, int64_t count, StackPtr first,
                    std::function<absl::StatusOr<StackPtr>(int64_t)> open) {
  return std::make_unique<JoinedStack>(axis, count, std::move(first), std::move(open));
}

absl::StatusOr<Stacks> MakeStackList(absl::StatusOr<StackPtr> stack) {
  if (!stack.ok()) return stack.status();
  Stacks list;
  list.push_back(*std::move(stack));
  return list;
}

absl::StatusOr<int64_t> ComputeByteCount(const Shape& shape, int element_size) {
  if (shape.size() > kMaxAxes) {
    return MakeInvalidArgumentError("the array has {} axes; expected <= {}", shape.size(),
                                    kMaxAxes);
  }
  int64_t bytes = element_size;
  for (const int64_t size : shape) {
    if (size == 0)
      return MakeInvalidArgumentError("the array is empty: its shape is {}; expected sizes > 0",
                                      FormatShape(shape));
    if (size < 0 || size > kMaxArrayBytes / bytes) {
      return MakeInvalidArgumentError(
          "the header claims a shape of {}; expected sizes > 0 and at most {} TiB in total",
          FormatShape(shape), kMaxArrayBytes >> 40);
    }
    bytes *= size;
  }
  return bytes;
}

std::string FormatShape(const Shape& shape) { return "(" + absl::StrJoin(shape, ", ") + ")"; }

std::string FormatList(std::span<const std::string> items) {
  constexpr size_t kMaxItems = 12;
  if (items.size() <= kMaxItems) return absl::StrJoin(items, ", ");
  return fmt::format("{} and {} more", absl::StrJoin(items.first(kMaxItems), ", "),
                     items.size() - kMaxItems);
}

void WidenHalves(std::string& bytes) {
  std::string wide(2 * bytes.size(), '\0');
  for (size_t i = 0; i < bytes.size() / 2; ++i) {
    uint16_t half = 0;
    std::memcpy(&half, &bytes[2 * i], 2);
    const float value = ConvertHalfToFloat(half);
    std::memcpy(&wide[4 * i], &value, 4);
  }
  bytes.swap(wide);
}

void ConvertToDoubles(Element element, std::string_view bytes, std::span<double> out) {
  CastFromMatchingType<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t,
                       float, double>(element, bytes, out);
}

absl::StatusOr<std::vector<double>> ReadDoubles(Stack& stack) {
  const Header& header = stack.header;
  const int64_t count = CountElements(header.shape);
  if (count > kMaxFrameBytes / 8) {
    return MakeInvalidArgumentError("the array has shape {}; expected <= {} elements",
                                    FormatShape(header.shape), kMaxFrameBytes / 8);
  }
  Box box;
  for (const int64_t size : header.shape) box.push_back({.count = size});
  std::string bytes(count * header.element.size, '\0');
  ONSET_RETURN_IF_ERROR(stack.Read(box, bytes.data()));
  std::vector<double> values(count);
  ConvertToDoubles(header.element, bytes, values);
  return values;
}

absl::Status ForEachIndex(const Shape& counts,
                          const std::function<absl::Status(const Shape&)>& visit) {
  Shape index(counts.size(), 0);
  for (int64_t remaining = CountElements(counts); remaining > 0; --remaining) {
    ONSET_RETURN_IF_ERROR(visit(index));
    for (size_t axis = counts.size(); axis-- > 0;) {
      if (++index[axis] < counts[axis]) break;
      index[axis] = 0;
    }
  }
  return absl::OkStatus();
}

}  // namespace onset::files
