// The writers of each file format.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "workers/formats/stack.h"

namespace onset::files {

using Emit = std::function<absl::Status(std::string_view bytes)>;

// A numeric array that is streamed to its writer, or a list of strings.
struct OutputArray {
  std::string name;
  Shape shape;
  Element element;
  // A letter per axis; empty unless the array is a recording.
  std::string axes;
  // Emits all elements in C order, in blocks of whole elements. Null for `strings`.
  std::function<absl::Status(const Emit&)> produce;
  std::vector<std::string> strings;
};

// The bytes of an NPY file that precede its data. `type` is a NumPy type string such as "<f4".
std::string MakeNpyHeader(const std::string& type, const Shape& shape);

absl::Status WriteNpy(const std::filesystem::path& path, const OutputArray& array);

absl::Status WriteNpz(const std::filesystem::path& path, std::span<const OutputArray> arrays);

// `frames` is (time, channel, row, column), of a type that ImageJ has: uint8, uint16 or float32.
absl::Status WriteImageJTiff(const std::filesystem::path& path, const OutputArray& frames,
                             double spacing, double frame_interval);

// Calls `visit` with each successive `size` bytes of `array`.
absl::Status ForEachBlock(const OutputArray& array, int64_t size, const Emit& visit);

}  // namespace onset::files
