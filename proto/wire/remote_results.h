#pragma once

#include <string>

#include "proto/wire/arrays.h"

namespace onset {

class Connection;

// A coordinator's results, over its public service.
class RemoteResults : public ResultSource {
 public:
  explicit RemoteResults(Connection& connection) : connection_(connection) {}

  // `ref` is an id or "STUDY/STEP".
  absl::StatusOr<v1::Result> FindResult(const std::string& ref);
  absl::StatusOr<v1::Result> GetResult(int64_t id) override;
  absl::Status ReadChunks(const v1::ArrayQuery& query,
                          const std::function<absl::Status(v1::Chunk&)>& visit) override;

 private:
  Connection& connection_;
};

}  // namespace onset
