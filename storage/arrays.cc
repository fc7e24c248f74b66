#include "storage/arrays.h"

#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "proto/wire/arrays.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

// The first chunk that is yet to be read.
struct Cursor {
  int64_t index;
  int64_t offset;
};

v1::Chunk ReadChunk(const Rows& rows, const std::string& name) {
  v1::Chunk chunk;
  chunk.set_name(name);
  chunk.set_index(rows.GetInteger(0));
  chunk.set_offset(rows.GetInteger(1));
  chunk.set_size(rows.GetInteger(2));
  chunk.set_element_type(static_cast<v1::ElementType>(rows.GetInteger(3)));
  for (const auto side : absl::StrSplit(rows.GetText(4), ',', absl::SkipEmpty())) {
    if (int64_t size = 0; absl::SimpleAtoi(side, &size)) chunk.add_row_shape(size);
  }
  chunk.set_data(rows.GetText(5));
  chunk.set_compressed(true);
  return chunk;
}

absl::StatusOr<v1::ChunkBatch> ReadNextBatch(Database& db, const v1::ArrayQuery& query,
                                             Cursor& cursor, bool& has_more) {
  if (!db.QueryValue("SELECT 1 FROM results WHERE id = ? AND state != 'removed'", query.result())) {
    return MakeError(absl::StatusCode::kNotFound, "there is no result {}", query.result());
  }
  const int64_t last_index = query.count() == 0 ? kNoEnd : query.index() + query.count() - 1;
  int64_t last_offset = kNoEnd;
  if (query.count() == 1 && query.first_row() + query.rows() > 0) {
    // Seek to the rows, so that reading a long array in parts stays linear.
    const int64_t row_bytes =
        db.QueryValue("SELECT row_bytes FROM chunks WHERE result = ? AND name = ? AND position = ?",
                      query.result(), query.name(), query.index())
            .value_or(0);
    cursor.offset = std::max(cursor.offset, query.first_row() * row_bytes - kChunkBytes);
    if (query.rows() > 0) last_offset = (query.first_row() + query.rows()) * row_bytes;
  }
  Rows rows = db.Query(R"sql(
      SELECT position, start, size, element_type, row_shape, data FROM chunks
      WHERE result = ?1 AND name = ?2
        AND (position, start) >= (?3, ?4) AND (position, start) <= (?5, ?6)
        AND start + size > ?7 * row_bytes AND (?8 = 0 OR start < (?7 + ?8) * row_bytes)
      ORDER BY position, start)sql",
                       query.result(), query.name(), cursor.index, cursor.offset, last_index,
                       last_offset, query.first_row(), query.rows());
  v1::ChunkBatch batch;
  constexpr int64_t kHeaderBytes = 64;
  for (int64_t bytes = 0; bytes < kChunkBytes && (has_more = rows.FetchRow());) {
    const v1::Chunk& chunk = *batch.add_chunks() = ReadChunk(rows, query.name());
    cursor = {chunk.index(), chunk.offset() + 1};
    bytes += chunk.size() + kHeaderBytes;
  }
  return batch;
}

}  // namespace

absl::Status PutChunk(Database& db, int64_t result, int64_t task, const v1::Chunk& chunk) {
  const Shape row_shape(chunk.row_shape().begin(), chunk.row_shape().end());
  const int inserted = db.Execute(
      "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", result,
      chunk.name(), chunk.index(), chunk.offset(), chunk.size(), chunk.element_type(),
      absl::StrJoin(row_shape, ","),
      CountElements(row_shape) * GetElementSize(chunk.element_type()), task, Blob{chunk.data()});
  if (inserted == 0)
    return MakeInvalidArgumentError("array {}[{}] was written twice", chunk.name(), chunk.index());
  return absl::OkStatus();
}

absl::Status ReadChunks(Store& store, const v1::ArrayQuery& query,
                        const std::function<absl::Status(v1::ChunkBatch&)>& visit) {
  constexpr int64_t kMaxValue = std::numeric_limits<int32_t>::max();
  for (const int64_t number : {query.index(), query.count(), query.first_row(), query.rows()}) {
    if (number < 0 || number > kMaxValue) {
      return MakeInvalidArgumentError(
          "an array query holds {}; expected index, count, first_row and rows in [0, {}]", number,
          kMaxValue);
    }
  }
  Cursor cursor = {query.index(), 0};
  for (bool has_more = true; has_more;) {
    ONSET_ASSIGN_OR_RETURN(v1::ChunkBatch batch, store.Read([&](Database& db) {
      return ReadNextBatch(db, query, cursor, has_more);
    }));
    if (batch.chunks_size() > 0) ONSET_RETURN_IF_ERROR(visit(batch));
  }
  return absl::OkStatus();
}

}  // namespace onset::storage
