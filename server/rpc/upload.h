// A result that a client sends.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/digest.h"
#include "server/coordinator_context.h"

namespace onset {

// Validates and stores chunks as they arrive. The destructor removes an unfinished upload.
class Upload {
 public:
  Upload(CoordinatorContext& coordinator, std::string owner)
      : coordinator_(coordinator), owner_(std::move(owner)) {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  int64_t array_count() const { return array_count_; }

  absl::Status AddChunks(v1::ChunkBatch batch);
  // `result` may be compact, as the returned one is. `submission_key` is that of v1::UploadPart.
  absl::StatusOr<v1::Result> Finish(v1::Result result, const std::string& submission_key);

 private:
  // An element type and a row shape.
  using Layout = std::pair<v1::ElementType, Shape>;
  struct ArrayState {
    const Layout* layout = nullptr;
    int64_t bytes = 0;
  };

  absl::Status Open();
  absl::Status CheckPartialQuota();
  absl::Status RegisterChunk(const v1::Chunk& chunk);
  absl::Status CheckShape(const std::string& name, int64_t run, const Shape& shape) const;
  absl::Status CheckArrays(const v1::Result& result) const;

  CoordinatorContext& coordinator_;
  const std::string owner_;
  int64_t id_ = 0;
  Digest digest_;
  // Deduplicated, since up to a million arrays have few distinct layouts.
  std::set<Layout> layouts_;
  // By name and index.
  std::map<std::string, absl::btree_map<int64_t, ArrayState>> arrays_;
  int64_t array_count_ = 0;
  int64_t raw_bytes_ = 0;
  int64_t stored_bytes_ = 0;
  // Loaded once the upload exceeds the quota.
  std::optional<int64_t> largest_result_bytes_;
  // The first write that failed. The store's thread sets it.
  const std::shared_ptr<absl::Status> write_status_ = std::make_shared<absl::Status>();
};

}  // namespace onset
