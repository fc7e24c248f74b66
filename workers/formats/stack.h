// An array in a file, read by hyperslab (Box). This directory does not depend on protobuf.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/array.h"
#include "base/status.h"
#include "workers/numerics/model/boundary.h"

namespace onset::files {

// Limits on the sizes that a file header may declare.
inline constexpr int64_t kMaxFrameBytes = int64_t{1} << 30;
inline constexpr int64_t kMaxArrayBytes = int64_t{1} << 44;
inline constexpr int kMaxAxes = 8;

// The values are NumPy's type codes.
enum class ElementKind : char { kUnsigned = 'u', kSigned = 'i', kFloat = 'f' };

// The type of a little-endian number; `size` is in bytes.
struct Element {
  ElementKind kind = ElementKind::kFloat;
  int size = 8;
  bool operator==(const Element&) const = default;
};

inline constexpr Element kFloat32 = {ElementKind::kFloat, 4};
inline constexpr Element kFloat64 = {ElementKind::kFloat, 8};

// "uint16", "float32", ...
std::string FormatElement(Element element);

// `values` has one entry for the whole stack, or one per run.
struct Parameter {
  std::string name;
  std::vector<double> values;
};

// A physical quantity. `value` is 0 if the file does not specify it.
struct Measurement {
  double value = 0;
  std::string unit;
};

struct Header {
  // Slowest axis first, as stored.
  Shape shape;
  // A letter of "NTCZYX" per axis, or '?' if unspecified. Empty if the format has no axis labels.
  std::string axes;
  // The user lists the fastest axis first, as in MATLAB and Fortran.
  bool is_column_major = false;
  // The number of leading axes added by JoinStacks, which the `axes` key does not name.
  int joined_axis_count = 0;
  Element element;
  std::vector<std::string> channels;
  Measurement spacing;
  Measurement frame_interval;
  // (time) or (run, time); any other length is ignored.
  std::vector<double> times;
  std::optional<Boundary> boundary;
  std::vector<Parameter> parameters;
  // Notes for the user on how the file was interpreted.
  std::vector<std::string> notes;
};

struct Range {
  int64_t start = 0;
  int64_t count = 1;
  int64_t step = 1;
};
// A range for each axis.
using Box = std::vector<Range>;

class Stack {
 public:
  virtual ~Stack() = default;
  // Copies `box` to `out` in C order. Fastest if successive boxes are in file order.
  virtual absl::Status Read(std::span<const Range> box, char* out) = 0;

  Header header;
};

using StackPtr = std::unique_ptr<Stack>;
using Stacks = std::vector<StackPtr>;

// A stack stored in C order as pages of page_elements() elements; the last page may be shorter.
class PagedStack : public Stack {
 public:
  absl::Status Read(std::span<const Range> box, char* out) final;

 protected:
  virtual int64_t page_elements() const = 0;
  virtual absl::Status LoadPage(int64_t page, std::string& bytes) = 0;

 private:
  absl::Status CopyElements(int64_t first, int64_t count, char*& out);

  int64_t page_index_ = -1;
  std::string page_;
};

// Reads exactly `size` bytes at `offset` into `out`, or fails.
using ReadAt = std::function<absl::Status(int64_t offset, int64_t size, char* out)>;

// A stack of contiguous elements. `header.element` is the stored type, which may be float16.
StackPtr MakeRawStack(Header header, bool is_big_endian, ReadAt read);

StackPtr MakeMemoryStack(Header header, std::vector<double> values);

// Joins `count` stacks with the shape and type of `first` along a new leading `axis`. The others
// are opened on demand with `open`.
StackPtr JoinStacks(char axis, int64_t count, StackPtr first,
                    std::function<absl::StatusOr<StackPtr>(int64_t index)> open);

absl::StatusOr<Stacks> MakeStackList(absl::StatusOr<StackPtr> stack);

// Fails if `shape` is empty or exceeds kMaxAxes or kMaxArrayBytes.
absl::StatusOr<int64_t> ComputeByteCount(const Shape& shape, int element_size);

// "(2, 3, 4)".
std::string FormatShape(const Shape& shape);

// The first 12 `items`, separated by commas, and a count of the rest.
std::string FormatList(std::span<const std::string> items);

// Replaces the float16 values that `bytes` holds by float32.
void WidenHalves(std::string& bytes);

void ConvertToDoubles(Element element, std::string_view bytes, std::span<double> out);

// Reads all of `stack`; fails above kMaxFrameBytes.
absl::StatusOr<std::vector<double>> ReadDoubles(Stack& stack);

// Calls `visit` with each index of the shape `counts` in C order, until it fails.
absl::Status ForEachIndex(const Shape& counts,
                          const std::function<absl::Status(const Shape& index)>& visit);

}  // namespace onset::files
