#include "storage/compact_result.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "storage/database.h"

namespace onset::storage {
namespace {

using google::protobuf::internal::WireFormatLite;

struct WireField {
  // 0 unless the field is length-delimited.
  int number = 0;
  // With the tag and the length, and without.
  std::string_view encoding;
  std::string_view payload;
};

// Returns false if `bytes` are malformed, or once `visit` does.
bool ForEachField(std::string_view bytes, const std::function<bool(const WireField&)>& visit) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  for (int start = 0; start < std::ssize(bytes); start = input.CurrentPosition()) {
    const uint32_t tag = input.ReadTag();
    WireField field;
    if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size) || !input.Skip(size)) return false;
      field.number = WireFormatLite::GetTagFieldNumber(tag);
      field.payload = bytes.substr(input.CurrentPosition() - size, size);
    } else if (!WireFormatLite::SkipField(&input, tag)) {
      return false;
    }
    field.encoding = bytes.substr(start, input.CurrentPosition() - start);
    if (!visit(field)) return false;
  }
  return true;
}

// Visits the fields of the v1::Runs that `result` holds serialized, until `visit` returns false.
void ForEachRunsField(const v1::Result& result,
                      const std::function<bool(const WireField&)>& visit) {
  const auto& unknown_fields = v1::Result::GetReflection()->GetUnknownFields(result);
  for (int i = 0; i < unknown_fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = unknown_fields.field(i);
    const bool is_runs = field.number() == v1::Result::kRunsFieldNumber &&
                         field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED;
    if (is_runs && !ForEachField(field.length_delimited(), visit)) return;
  }
}

bool ParseBytes(std::string_view bytes, google::protobuf::MessageLite& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

bool IsValidResultBody(std::string_view body) {
  v1::Result result;
  v1::Runs runs;
  return ForEachField(body, [&](const WireField& field) {
    if (field.number != v1::Result::kRunsFieldNumber) return ParseBytes(field.encoding, result);
    return ForEachField(field.payload,
                        [&](const WireField& row) { return ParseBytes(row.encoding, runs); });
  });
}

std::optional<v1::Result> ParseCompactResult(std::string body) {
  if (!IsValidResultBody(body)) return std::nullopt;
  std::string other_fields;
  size_t runs_size = 0;
  ForEachField(body, [&](const WireField& field) {
    if (field.number != v1::Result::kRunsFieldNumber) {
      other_fields += field.encoding;
    } else {
      // It overwrites only fields that have been visited.
      std::memmove(body.data() + runs_size, field.payload.data(), field.payload.size());
      runs_size += field.payload.size();
    }
    return true;
  });
  v1::Result result;
  if (!result.ParseFromString(other_fields)) return std::nullopt;
  if (runs_size == 0) return result;
  body.resize(runs_size);
  *v1::Result::GetReflection()->MutableUnknownFields(&result)->AddLengthDelimited(
      v1::Result::kRunsFieldNumber) = std::move(body);
  return result;
}

std::vector<std::string> GetRunParameters(const v1::Result& result) {
  std::vector<std::string> names(result.runs().parameters().begin(),
                                 result.runs().parameters().end());
  ForEachRunsField(result, [&](const WireField& field) {
    if (field.number == v1::Runs::kParametersFieldNumber) names.emplace_back(field.payload);
    return true;
  });
  return names;
}

absl::Status ForEachRun(const v1::Result& result,
                        const std::function<absl::Status(int index, const v1::Run&)>& visit) {
  int index = 0;
  for (const v1::Run& row : result.runs().rows()) ONSET_RETURN_IF_ERROR(visit(index++, row));
  absl::Status status;
  v1::Run row;
  ForEachRunsField(result, [&](const WireField& field) {
    // ParseCompactResult has checked every row.
    if (field.number == v1::Runs::kRowsFieldNumber && ParseBytes(field.payload, row)) {
      status = visit(index++, row);
    }
    return status.ok();
  });
  return status;
}

void SerializeInBlocks(const v1::Result& result, const BlockSink& sink) {
  struct SinkStream final : google::protobuf::io::CopyingOutputStream {
    explicit SinkStream(const BlockSink& target) : sink(target) {}
    bool Write(const void* buffer, int size) override {
      sink({static_cast<const char*>(buffer), static_cast<size_t>(size)});
      return true;
    }
    const BlockSink& sink;
  } stream(sink);
  // Its destructor writes the last block.
  google::protobuf::io::CopyingOutputStreamAdaptor output(&stream);
  result.SerializeToZeroCopyStream(&output);
}

absl::StatusOr<v1::Result> LoadCompactResult(Database& db, int64_t id) {
  ONSET_ASSIGN_OR_RETURN(std::string body, LoadResultBody(db, id));
  if (std::optional<v1::Result> result = ParseCompactResult(std::move(body)))
    return *std::move(result);
  return MakeError(absl::StatusCode::kDataLoss, "result {} is corrupt", id);
}

absl::StatusOr<std::string> LoadResultBody(Database& db, int64_t id, int64_t offset,
                                           int64_t max_bytes) {
  const std::optional<int64_t> size =
      db.QueryValue("SELECT length(body) FROM results WHERE id = ? AND state = 'whole'", id);
  if (!size) return MakeError(absl::StatusCode::kNotFound, "there is no result {}", id);
  std::string bytes(std::clamp<int64_t>(*size - offset, 0, max_bytes), '\0');
  if (!bytes.empty()) db.ReadBlob("results", "body", id, offset, bytes);
  return bytes;
}

int64_t GetResultBodySize(Database& db, int64_t id) {
  return db.QueryValue("SELECT length(body) FROM results WHERE id = ?", id).value_or(0);
}

}  // namespace onset::storage
