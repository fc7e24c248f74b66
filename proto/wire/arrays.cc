#include "proto/wire/arrays.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/status.h"

namespace onset {
namespace {

// Calls `visitor` with a value of the C++ type that `type` names.
template <typename Use>
void VisitElementType(v1::ElementType type, Use visitor) {
  switch (type) {  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
    case v1::UINT8:
      return visitor(uint8_t{});
    case v1::INT8:
      return visitor(int8_t{});
    case v1::UINT16:
      return visitor(uint16_t{});
    case v1::INT16:
      return visitor(int16_t{});
    case v1::UINT32:
      return visitor(uint32_t{});
    case v1::INT32:
      return visitor(int32_t{});
    case v1::UINT64:
      return visitor(uint64_t{});
    case v1::INT64:
      return visitor(int64_t{});
    case v1::FLOAT32:
      return visitor(float{});
    case v1::FLOAT64:
      return visitor(double{});
    default:
      return;
  }  // NOLINTEND(bugprone-branch-clone)
}

int64_t CountRowElements(const v1::Chunk& chunk) {
  return CountElements({chunk.row_shape().data(), static_cast<size_t>(chunk.row_shape_size())});
}

}  // namespace

int64_t GetElementSize(v1::ElementType type) {
  int64_t size = 0;
  VisitElementType(type, [&](auto element) { size = sizeof element; });
  return size;
}

template <typename T>
void ConvertElements(v1::ElementType type, std::string_view bytes, std::span<T> out) {
  if (type == GetElementType<T>()) {
    std::ranges::copy(bytes.substr(0, out.size_bytes()), reinterpret_cast<char*>(out.data()));
    return;
  }
  VisitElementType(type, [&](auto element) {
    for (size_t i = 0; i < out.size(); ++i) {
      std::memcpy(&element, bytes.data() + i * sizeof element, sizeof element);
      out[i] = static_cast<T>(element);  // NOLINT(bugprone-signed-char-misuse): a number.
    }
  });
}

void CompressChunk(v1::Chunk& chunk) {
  if (chunk.compressed()) return;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const std::string& raw = chunk.data();
  std::string compressed(ZSTD_compressBound(raw.size()), '\0');
  compressed.resize(
      ZSTD_compress2(context.get(), compressed.data(), compressed.size(), raw.data(), raw.size()));
  compressed.shrink_to_fit();  // Chunks are batched by their compressed size.
  chunk.set_size(std::ssize(raw));
  chunk.set_data(std::move(compressed));
  chunk.set_compressed(true);
}

absl::Status DecompressChunk(v1::Chunk& chunk) {
  if (!chunk.compressed()) return absl::OkStatus();
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  std::string raw(std::clamp<int64_t>(chunk.size(), 0, kChunkBytes), '\0');
  const size_t size = ZSTD_decompressDCtx(context.get(), raw.data(), raw.size(),
                                          chunk.data().data(), chunk.data().size());
  if (size != static_cast<size_t>(chunk.size())) {
    return MakeError(absl::StatusCode::kDataLoss, "array {}[{}] is damaged at byte {}: {}",
                     chunk.name(), chunk.index(), chunk.offset(),
                     ZSTD_isError(size) ? ZSTD_getErrorName(size) : "wrong length");
  }
  chunk.set_data(std::move(raw));
  chunk.set_compressed(false);
  return absl::OkStatus();
}

ArrayWriter::ArrayWriter(ChunkSink& sink, const std::string& name, int64_t index,
                         v1::ElementType type, std::span<const int64_t> row_shape)
    : sink_(sink) {
  pending_.set_name(name);
  pending_.set_index(index);
  pending_.set_element_type(type);
  for (const int64_t size : row_shape) pending_.add_row_shape(size);
}

absl::Status ArrayWriter::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t copy_count = std::min(bytes.size(), kChunkBytes - pending_.data().size());
    pending_.mutable_data()->append(bytes.substr(0, copy_count));
    bytes.remove_prefix(copy_count);
    if (pending_.data().size() == kChunkBytes) ONSET_RETURN_IF_ERROR(Finish());
  }
  return absl::OkStatus();
}

absl::Status ArrayWriter::Finish() {
  if (pending_.data().empty()) return absl::OkStatus();
  std::string data;
  data.swap(*pending_.mutable_data());
  v1::Chunk chunk = pending_;
  pending_.set_offset(pending_.offset() + std::ssize(data));
  chunk.set_data(std::move(data));
  CompressChunk(chunk);
  return sink_.Write(std::move(chunk));
}

absl::Status ReadBytes(
    ResultSource& source, const ArraySlice& slice,
    const std::function<absl::Status(const v1::Chunk&, std::string_view)>& visit) {
  v1::ArrayQuery query;
  query.set_result(slice.result);
  query.set_name(slice.name);
  query.set_index(slice.index);
  query.set_count(slice.count);
  query.set_first_row(slice.first_row);
  query.set_rows(slice.row_count);
  return source.ReadChunks(query, [&](v1::Chunk& chunk) {
    ONSET_RETURN_IF_ERROR(DecompressChunk(chunk));
    const int64_t row_bytes = CountRowElements(chunk) * GetElementSize(chunk.element_type());
    const auto get_offset = [&](int64_t row) {
      return std::clamp<int64_t>(row * row_bytes - chunk.offset(), 0, chunk.size());
    };
    const int64_t begin = get_offset(slice.first_row);
    const int64_t end =
        slice.row_count == 0 ? chunk.size() : get_offset(slice.first_row + slice.row_count);
    return visit(chunk, std::string_view(chunk.data()).substr(begin, end - begin));
  });
}

template <typename T>
absl::Status ForEachArray(ResultSource& source, const ArraySlice& slice,
                          const std::function<absl::Status(int64_t, Array<T>&)>& visit) {
  Array<T> array;
  int64_t index = -1;
  const auto flush_array = [&] {
    if (index < 0) return absl::OkStatus();
    array.shape[0] = std::ssize(array.values) / array.row_size();
    return visit(index, array);
  };
  ONSET_RETURN_IF_ERROR(
      ReadBytes(source, slice, [&](const v1::Chunk& chunk, std::string_view bytes) {
        if (chunk.index() != index) {
          ONSET_RETURN_IF_ERROR(flush_array());
          index = chunk.index();
          array.shape = {0};
          array.shape.insert(array.shape.end(), chunk.row_shape().begin(), chunk.row_shape().end());
          array.values.clear();
        }
        const size_t old_size = array.values.size();
        array.values.resize(old_size + bytes.size() / GetElementSize(chunk.element_type()));
        ConvertElements(chunk.element_type(), bytes, std::span(array.values).subspan(old_size));
        return absl::OkStatus();
      }));
  return flush_array();
}

template <typename T>
absl::StatusOr<Array<T>> ReadArray(ResultSource& source, const ArraySlice& slice) {
  Array<T> found;
  ONSET_RETURN_IF_ERROR(ForEachArray<T>(source, slice, [&](int64_t, Array<T>& array) {
    found = std::move(array);
    return absl::OkStatus();
  }));
  if (found.shape.empty()) {
    return MakeError(absl::StatusCode::kNotFound, "result {} has no array {}[{}]", slice.result,
                     slice.name, slice.index);
  }
  return found;
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define ONSET_INSTANTIATE(T)                                                                  \
  template void ConvertElements(v1::ElementType, std::string_view, std::span<T>);             \
  template absl::Status ForEachArray(ResultSource&, const ArraySlice&,                        \
                                     const std::function<absl::Status(int64_t, Array<T>&)>&); \
  template absl::StatusOr<Array<T>> ReadArray(ResultSource&, const ArraySlice&)
// NOLINTEND(bugprone-macro-parentheses)
ONSET_INSTANTIATE(float);
ONSET_INSTANTIATE(double);
ONSET_INSTANTIATE(uint8_t);
ONSET_INSTANTIATE(int64_t);

}  // namespace onset
