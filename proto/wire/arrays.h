// Reading and writing the arrays of results, a chunk at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"
#include "base/array.h"
#include "onset/v1/array.pb.h"
#include "onset/v1/result.pb.h"

namespace onset {

inline constexpr int64_t kChunkBytes = 1 << 20;

// Read access to stored results, for a worker, the CLI or the coordinator.
class ResultSource {
 public:
  virtual ~ResultSource() = default;
  virtual absl::StatusOr<v1::Result> GetResult(int64_t id) = 0;
  // `visit` may itself read from this source.
  virtual absl::Status ReadChunks(const v1::ArrayQuery& query,
                                  const std::function<absl::Status(v1::Chunk&)>& visit) = 0;
};

// Receives the chunks of a result under construction.
class ChunkSink {
 public:
  virtual ~ChunkSink() = default;
  virtual absl::Status Write(v1::Chunk chunk) = 0;
};

// In bytes; 0 for an unknown type.
int64_t GetElementSize(v1::ElementType type);

template <typename T>
constexpr v1::ElementType GetElementType() {
  if constexpr (std::is_same_v<T, float>) return v1::FLOAT32;
  if constexpr (std::is_same_v<T, double>) return v1::FLOAT64;
  if constexpr (std::is_same_v<T, uint8_t>) return v1::UINT8;
  if constexpr (std::is_same_v<T, int64_t>) return v1::INT64;
  return v1::ELEMENT_TYPE_UNSPECIFIED;
}

template <typename T>
std::string_view ViewBytes(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Casts each element of `bytes` to T: float, double, uint8_t or int64_t.
template <typename T>
void ConvertElements(v1::ElementType type, std::string_view bytes, std::span<T> out);

// Both are idempotent. A checksum mismatch is a DataLossError.
void CompressChunk(v1::Chunk& chunk);
absl::Status DecompressChunk(v1::Chunk& chunk);

// Writes one array of any length in constant memory.
class ArrayWriter {
 public:
  ArrayWriter(ChunkSink& sink, const std::string& name, int64_t index, v1::ElementType type,
              std::span<const int64_t> row_shape);
  absl::Status Append(std::string_view bytes);
  // Must be called, after a whole number of rows.
  absl::Status Finish();

 private:
  ChunkSink& sink_;
  v1::Chunk pending_;
};

template <typename T>
absl::Status WriteArray(ChunkSink& sink, const std::string& name, int64_t index,
                        const Array<T>& array) {
  ArrayWriter writer(sink, name, index, GetElementType<T>(), std::span(array.shape).subspan(1));
  const absl::Status appended = writer.Append(ViewBytes<T>(array.values));
  return appended.ok() ? writer.Finish() : appended;
}

// Selects `count` arrays from `index`, and `row_count` rows of each. A count of 0 means all the
// rest.
struct ArraySlice {
  int64_t result = 0;
  std::string name;
  int64_t index = 0;
  int64_t count = 1;
  int64_t first_row = 0;
  int64_t row_count = 0;
};

// Visits the slice's bytes as stored, in order, at most a chunk at a time. `chunk` describes the
// array that they belong to.
absl::Status ReadBytes(
    ResultSource& source, const ArraySlice& slice,
    const std::function<absl::Status(const v1::Chunk& chunk, std::string_view bytes)>& visit);

// Visits each array of `slice`, cast to T, in one request. Missing indices are skipped.
template <typename T>
absl::Status ForEachArray(ResultSource& source, const ArraySlice& slice,
                          const std::function<absl::Status(int64_t index, Array<T>& array)>& visit);

// The slice's one array, cast to T; NotFoundError if it is absent.
template <typename T>
absl::StatusOr<Array<T>> ReadArray(ResultSource& source, const ArraySlice& slice);

}  // namespace onset
