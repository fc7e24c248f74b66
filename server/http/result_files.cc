#include "server/http/result_files.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "server/coordinator_context.h"
#include "server/request_worker/launch.h"
#include "server/request_worker/result_export.h"
#include "storage/compact_result.h"
#include "workers/results/dataset.h"

namespace onset::http {
namespace {

struct FileKind {
  const char* content_type;
  // What the query may have besides `ref`.
  std::vector<std::string> keys;
  v1::FileRequest::Kind kind;
};

const std::map<std::string, FileKind>& GetFileKinds() {
  static const std::vector<std::string> plot = {"figure", "run", "frame", "channel"};
  static const std::map<std::string, FileKind> kinds = {
      {"contents.json", {kJsonType, {}, v1::FileRequest::CONTENTS}},
      {"figure.svg", {"image/svg+xml", plot, v1::FileRequest::FIGURE}},
      {"figure.png", {"image/png", plot, v1::FileRequest::FIGURE}},
      {"figure.pdf", {"application/pdf", plot, v1::FileRequest::FIGURE}},
      {"figure.gif", {"image/gif", plot, v1::FileRequest::FIGURE}},
      {"figure.mp4", {"video/mp4", plot, v1::FileRequest::FIGURE}},
      {"table.csv", {"text/csv; charset=utf-8", {"table"}, v1::FileRequest::TABLE}},
      {"table.json", {kJsonType, {"table"}, v1::FileRequest::TABLE}},
      {"frames.raw", {"application/octet-stream", {"run"}, v1::FileRequest::FRAMES}}};
  return kinds;
}

// All but `result`.
absl::StatusOr<v1::FileRequest> ParseFileRequest(const std::string& file, const Query& query) {
  const FileKind& kind = GetFileKinds().at(file);
  v1::FileRequest request;
  request.set_kind(kind.kind);
  request.set_format(file.substr(file.find('.') + 1));
  for (const auto& [key, value] : query) {
    if (key == "ref") continue;
    if (std::ranges::count(kind.keys, key) == 0) {
      return MakeInvalidArgumentError("{} takes no parameter '{}'", file, key);
    }
    int64_t number = 0;
    if (key == "figure" || key == "table") {
      request.set_name(value);
    } else if (!absl::SimpleAtoi(value, &number)) {
      return MakeInvalidArgumentError("{} is '{}', but must be an integer", key, value);
    }
    if (key == "run") request.set_run(number);
    if (key == "frame") request.set_frame(number);
    if (key == "channel") request.set_channel(number);
  }
  return request;
}

// The coordinator itself only copies stored frames and prints tables, and only of a small result.
absl::Status SendFile(CoordinatorContext& coordinator, const std::string& user,
                      const Request& request, const v1::FileRequest& file, bool is_large,
                      const Emit& emit) {
  const bool is_figure = file.kind() == v1::FileRequest::FIGURE;
  if (!is_figure && !is_large) {
    ONSET_ASSIGN_OR_RETURN(const v1::Result result, coordinator.GetResult(file.result()));
    const absl::StatusOr<DatasetReader> reader = DatasetReader::Open(coordinator, result);
    const bool is_replay =
        file.kind() == v1::FileRequest::FRAMES && reader.ok() && reader->is_replayed();
    if (!is_replay) return ExportResultFile(coordinator, result, file, emit);
  }
  const auto resolve_ref = [&](storage::Database& db, const std::string& ref) {
    return storage::FindResult(db, ref, storage::NameScope::ForReading(user));
  };
  v1::WorkRequest work;
  *work.mutable_file() = file;
  ConcurrencyLimiter& limiter = is_figure ? coordinator.figure_limiter
                                : file.kind() == v1::FileRequest::FRAMES
                                    ? coordinator.replay_limiter
                                    : coordinator.printing_limiter;
  return limiter.RunInSlot(user, request.is_cancelled, [&] {
    return StreamFromRequestWorker(work, {coordinator.store, resolve_ref, request.is_cancelled},
                                   emit);
  });
}

}  // namespace

absl::StatusOr<Response> ServeResultFile(CoordinatorContext& coordinator, const std::string& user,
                                         const std::string& file, const Request& request) {
  if (!GetFileKinds().contains(file)) {
    return MakeError(absl::StatusCode::kNotFound, "a result has no file '{}'", file);
  }
  ONSET_ASSIGN_OR_RETURN(Query query, ParseQuery(request));
  ONSET_ASSIGN_OR_RETURN(v1::FileRequest file_request, ParseFileRequest(file, query));
  bool is_large = false;
  ONSET_RETURN_IF_ERROR(coordinator.store.Read([&](storage::Database& db) {
    ONSET_ASSIGN_OR_RETURN(
        const int64_t id,
        storage::FindResult(db, query["ref"], storage::NameScope::ForReading(user)));
    file_request.set_result(id);
    is_large = storage::GetResultBodySize(db, id) > kMaxSmallResultBytes;
    return absl::OkStatus();
  }));
  const auto send = [&coordinator, &request, user, file_request, is_large](const Emit& emit) {
    return SendFile(coordinator, user, request, file_request, is_large, emit);
  };
  Response response = {.content_type = GetFileKinds().at(file).content_type};
  const v1::FileRequest::Kind kind = file_request.kind();
  if (kind == v1::FileRequest::FRAMES || (kind == v1::FileRequest::TABLE && is_large)) {
    response.stream = send;
    return response;
  }
  ONSET_RETURN_IF_ERROR(send([&](std::string_view bytes) {
    response.body += bytes;
    return absl::OkStatus();
  }));
  return response;
}

Response StreamResultJson(CoordinatorContext& coordinator, const std::string& user, int64_t id,
                          const Request& request) {
  v1::FileRequest file;
  file.set_result(id);
  file.set_kind(v1::FileRequest::JSON);
  return {.content_type = kJsonType,
          .stream = [&coordinator, &request, user, file](const Emit& emit) {
            return SendFile(coordinator, user, request, file, /*is_large=*/true, emit);
          }};
}

}  // namespace onset::http
