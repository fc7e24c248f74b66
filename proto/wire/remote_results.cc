#include "proto/wire/remote_results.h"

#include <tuple>

#include "base/status.h"
#include "onset/v1/results_service.grpc.pb.h"
#include "proto/wire/connection.h"

namespace onset {

absl::StatusOr<v1::Result> RemoteResults::FindResult(const std::string& ref) {
  v1::Ref request;
  request.set_ref(ref);
  return connection_.CallUnary(&v1::Results::Stub::GetResult, request);
}

absl::StatusOr<v1::Result> RemoteResults::GetResult(int64_t id) {
  return FindResult(std::to_string(id));
}

absl::Status RemoteResults::ReadChunks(const v1::ArrayQuery& query,
                                       const std::function<absl::Status(v1::Chunk&)>& visit) {
  // A stream that is started again sends what was visited already.
  std::tuple<std::string, int64_t, int64_t> visited;
  return connection_.ReadStream(&v1::Results::Stub::ReadArray, query, [&](v1::ChunkBatch& batch) {
    for (v1::Chunk& chunk : *batch.mutable_chunks()) {
      std::tuple position(chunk.name(), chunk.index(), chunk.offset());
      if (position <= visited) continue;
      visited = std::move(position);
      ONSET_RETURN_IF_ERROR(visit(chunk));
    }
    return absl::OkStatus();
  });
}

}  // namespace onset
