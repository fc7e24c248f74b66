#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace onset {

using Shape = std::vector<int64_t>;

inline int64_t CountElements(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// A dense array in C order. A row is one index of the first axis, such as one frame of a run.
template <typename T>
struct Array {
  Array() = default;
  explicit Array(Shape sizes) : shape(std::move(sizes)), values(CountElements(shape)) {}
  Array(Shape sizes, std::vector<T> data) : shape(std::move(sizes)), values(std::move(data)) {}

  int64_t row_count() const { return shape.empty() ? 0 : shape[0]; }
  int64_t row_size() const { return CountElements(std::span(shape).subspan(1)); }
  std::span<T> GetRow(int64_t row) {
    return std::span(values).subspan(row * row_size(), row_size());
  }
  std::span<const T> GetRow(int64_t row) const {
    return std::span(values).subspan(row * row_size(), row_size());
  }

  Shape shape;
  std::vector<T> values;
};

}  // namespace onset
