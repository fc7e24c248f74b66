#include "server/rpc/upload.h"

#include "absl/strings/str_join.h"
#include "onset/v1/dataset.pb.h"
#include "onset/v1/feature_set.pb.h"
#include "proto/wire/tables.h"
#include "proto/wire/upload_limits.h"
#include "storage/arrays.h"
#include "storage/compact_result.h"
#include "storage/database.h"
#include "storage/quota.h"
#include "storage/removal.h"
#include "storage/results.h"
#include "storage/uploads.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using storage::Database;

constexpr double kMaxRowBytes = 1 << 30;

}  // namespace

Upload::~Upload() {
  if (id_ == 0) return;
  // What fails here is done when the store is next opened.
  const absl::Status status = coordinator_.store.Write([&](Database& db) {
    storage::AbandonResult(db, id_);
    return absl::OkStatus();
  });
  if (status.ok()) coordinator_.CollectGarbage().IgnoreError();
}

absl::Status Upload::Open() {
  if (id_ != 0) return absl::OkStatus();
  int64_t id = 0;
  ONSET_RETURN_IF_ERROR(coordinator_.store.Write([&](Database& db) {
    id = storage::OpenResult(db, 0, owner_);
    return absl::OkStatus();
  }));
  id_ = id;
  return absl::OkStatus();
}

// A copy of a stored result costs no quota, but is known to be one only at its end. So an upload
// past the quota goes on for as long as some stored result is as large.
absl::Status Upload::CheckPartialQuota() {
  return coordinator_.store.Read([&](Database& db) {
    absl::Status status = storage::CheckQuota(db, owner_, stored_bytes_);
    if (status.ok()) return status;
    if (!largest_result_bytes_) largest_result_bytes_ = storage::GetLargestUploadBytes(db);
    return stored_bytes_ <= *largest_result_bytes_ ? absl::OkStatus() : status;
  });
}

absl::Status Upload::RegisterChunk(const v1::Chunk& chunk) {
  const std::string array_name = fmt::format("array {}[{}]", chunk.name(), chunk.index());
  const Shape row_shape(chunk.row_shape().begin(), chunk.row_shape().end());
  const int64_t element = GetElementSize(chunk.element_type());
  double row_bytes = element;
  for (const int64_t side : row_shape) row_bytes *= std::max<double>(side, 0);
  if (chunk.name().empty() || chunk.name().size() > 64 || chunk.index() < 0 ||
      row_shape.size() > 8 || row_bytes < 1 || row_bytes > kMaxRowBytes) {
    return MakeInvalidArgumentError(
        "{} has elements of {} bytes and the row shape ({}); expected a name of 1 to 64 bytes, an "
        "index >= 0, an element type, at most 8 axes, and rows of 1 byte to 1 GiB",
        array_name, element, absl::StrJoin(row_shape, ", "));
  }
  if (chunk.size() < 1 || chunk.size() > kChunkBytes || chunk.size() % element != 0) {
    return MakeInvalidArgumentError(
        "{}: a chunk has {} bytes; expected whole elements of {} bytes, from 1 byte to 1 MiB",
        array_name, chunk.size(), element);
  }
  const Layout* layout = &*layouts_.emplace(chunk.element_type(), row_shape).first;
  ArrayState& array =
      arrays_[chunk.name()].try_emplace(chunk.index(), ArrayState{layout}).first->second;
  array_count_ += array.bytes == 0;
  if (chunk.offset() != array.bytes || layout != array.layout) {
    return MakeInvalidArgumentError(
        "{}: a chunk at offset {} does not continue the one before; expected offset {} and the "
        "same element type and row shape",
        array_name, chunk.offset(), array.bytes);
  }
  array.bytes += chunk.size();
  raw_bytes_ += chunk.size();
  if (raw_bytes_ > coordinator_.options.max_upload_bytes || array_count_ > kMaxUploadArrays) {
    return MakeError(absl::StatusCode::kResourceExhausted,
                     "the upload has {} bytes in {} arrays, which exceeds this server's limit of "
                     "{} bytes or {} arrays",
                     raw_bytes_, array_count_, coordinator_.options.max_upload_bytes,
                     kMaxUploadArrays);
  }
  digest_.Add(fmt::format("{} {} {}", array_name, static_cast<int>(chunk.element_type()),
                          absl::StrJoin(row_shape, ",")));
  digest_.Add(chunk.data());
  return absl::OkStatus();
}

absl::Status Upload::AddChunks(v1::ChunkBatch batch) {
  ONSET_RETURN_IF_ERROR(Open());
  int64_t bytes = 0;
  for (v1::Chunk& chunk : *batch.mutable_chunks()) {
    if (chunk.compressed()) {
      v1::Chunk copy = chunk;
      ONSET_RETURN_IF_ERROR(DecompressChunk(copy));
    }
    CompressChunk(chunk);
    ONSET_RETURN_IF_ERROR(RegisterChunk(chunk));
    bytes += std::ssize(chunk.data());
  }
  stored_bytes_ += bytes;
  ONSET_RETURN_IF_ERROR(CheckPartialQuota());
  ONSET_RETURN_IF_ERROR(coordinator_.CheckFreeSpace(bytes));
  // Of small chunks, the messages take far more memory than the data.
  const auto memory_bytes = static_cast<int64_t>(batch.SpaceUsedLong());
  coordinator_.store.PostWrite(
      [id = id_, batch = std::make_shared<v1::ChunkBatch>(std::move(batch))](Database& db) {
        for (const v1::Chunk& chunk : batch->chunks()) {
          ONSET_RETURN_IF_ERROR(storage::PutChunk(db, id, 0, chunk));
        }
        return absl::OkStatus();
      },
      [written = write_status_](const absl::Status& status) { written->Update(status); },
      memory_bytes);
  coordinator_.store.WaitForQueueSpace();
  return absl::OkStatus();
}

absl::Status Upload::CheckShape(const std::string& name, int64_t run, const Shape& shape) const {
  if (arrays_.contains(name) && arrays_.at(name).contains(run)) {
    const ArrayState& array = arrays_.at(name).at(run);
    const auto& [element_type, row_shape] = *array.layout;
    const int64_t row_bytes = CountElements(row_shape) * GetElementSize(element_type);
    if (row_shape == Shape(shape.begin() + 1, shape.end()) && array.bytes % row_bytes == 0 &&
        array.bytes / row_bytes == shape[0]) {
      return absl::OkStatus();
    }
  }
  return MakeInvalidArgumentError("array {}[{}] must have the shape ({})", name, run,
                                  absl::StrJoin(shape, ", "));
}

// Workers rely on the arrays being as the result describes them.
absl::Status Upload::CheckArrays(const v1::Result& result) const {
  v1::DatasetInfo dataset;
  v1::FeaturesInfo features;
  const bool is_dataset =
      GetResultType(result) == ResultType::kDataset && result.detail().UnpackTo(&dataset);
  if (!is_dataset &&
      !(GetResultType(result) == ResultType::kFeatures && result.detail().UnpackTo(&features))) {
    return MakeInvalidArgumentError(
        "type is '{}' and detail is '{}'; an upload must be a dataset or features, with the detail "
        "of that type",
        result.type(), result.detail().type_url());
  }
  if (dataset.has_recipe() || result.points_size() > 0) {
    return MakeInvalidArgumentError("an upload must have no recipe or bifurcation points");
  }
  const int64_t parameter_count = std::ssize(storage::GetRunParameters(result));
  bool has_runs = false;
  const auto check_run = [&](int run, const v1::Run& row) {
    has_runs = true;
    if (row.values_size() != parameter_count) {
      return MakeInvalidArgumentError("run {} has {} values for {} parameters", run,
                                      row.values_size(), parameter_count);
    }
    ONSET_RETURN_IF_ERROR(
        is_dataset
            ? CheckShape("frames", run,
                         {row.frames(), dataset.channels_size(), dataset.height(), dataset.width()})
            : CheckShape("values", run, {row.frames(), features.labels_size()}));
    if (dataset.uneven_times() || features.uneven_times()) {
      ONSET_RETURN_IF_ERROR(CheckShape("times", run, {row.frames()}));
    }
    if (dataset.masked()) {
      ONSET_RETURN_IF_ERROR(CheckShape("mask", run, {dataset.height(), dataset.width()}));
    }
    if (is_dataset && arrays_.at("frames").at(run).layout->first != dataset.element_type()) {
      return MakeInvalidArgumentError(
          "array frames[{}] is {}; expected the dataset's element type, {}", run,
          v1::ElementType_Name(arrays_.at("frames").at(run).layout->first),
          v1::ElementType_Name(dataset.element_type()));
    }
    return absl::OkStatus();
  };
  ONSET_RETURN_IF_ERROR(storage::ForEachRun(result, check_run));
  return has_runs ? absl::OkStatus()
                  : MakeInvalidArgumentError("an upload must have runs, but has 0");
}

absl::StatusOr<v1::Result> Upload::Finish(v1::Result result, const std::string& submission_key) {
  if (submission_key.size() > storage::kMaxIdempotencyKeyBytes) {
    return MakeInvalidArgumentError("submission_key has {} bytes; the limit is {}",
                                    submission_key.size(), storage::kMaxIdempotencyKeyBytes);
  }
  ONSET_RETURN_IF_ERROR(CheckArrays(result));
  arrays_.clear();
  ONSET_RETURN_IF_ERROR(Open());
  v1::Provenance provenance;
  *provenance.mutable_spec() = result.provenance().spec();
  result.clear_provenance();
  result.clear_id();
  digest_.StartPart(result.ByteSizeLong());
  storage::SerializeInBlocks(result, [&](std::string_view block) { digest_.AddBytes(block); });
  provenance.set_key(digest_.Finish());
  provenance.set_kind("import");
  provenance.set_owner(owner_);
  provenance.set_created(storage::GetUnixTime());
  *result.mutable_provenance() = std::move(provenance);
  result.set_id(id_);

  // An empty write first, so that the chunks' callbacks have all run.
  ONSET_RETURN_IF_ERROR(coordinator_.store.Write([](Database&) { return absl::OkStatus(); }));
  ONSET_RETURN_IF_ERROR(*write_status_);
  ONSET_RETURN_IF_ERROR(storage::RepairFromUpload(coordinator_.store, result));
  int64_t id = 0;
  ONSET_RETURN_IF_ERROR(coordinator_.store.Write([&](Database& db) {
    return storage::ChangeWithinQuota(db, owner_, [&] {
      id = storage::SealResult(db, result, "");
      storage::HoldUpload(db, id, owner_, submission_key);
      return absl::OkStatus();
    });
  }));
  if (std::exchange(id_, 0) == id) return result;
  result = {};
  return coordinator_.store.Read([&](Database& db) { return storage::LoadCompactResult(db, id); });
}

}  // namespace onset
