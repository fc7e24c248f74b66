#include "server/http/body.h"

#include "base/status.h"

namespace onset::http {

absl::Status MakeTooLongError(const char* what) {
  return MakeError(absl::StatusCode::kOutOfRange, "{} exceeds the limit of {} bytes", what,
                   kMaxTextBytes);
}

absl::StatusOr<std::string> ReadBody(const Request& request) {
  if (request.length > kMaxTextBytes) return MakeTooLongError("a body");
  for (std::string body;;) {
    ONSET_ASSIGN_OR_RETURN(const std::string block, request.read());
    if (block.empty()) return body;
    if (body.size() + block.size() > kMaxTextBytes) return MakeTooLongError("a body");
    body += block;
  }
}

absl::StatusOr<std::string> BodyReader::ReadLine() {
  for (std::string line;;) {
    ONSET_RETURN_IF_ERROR(FillBuffer());
    const size_t end = unread_.find('\n');
    line += ConsumeBytes(end);
    if (line.size() > kMaxTextBytes) return MakeTooLongError("a line");
    if (end == std::string_view::npos && !has_ended_) continue;
    ConsumeBytes(1);
    return line;
  }
}

absl::StatusOr<std::string> BodyReader::ReadBytes(size_t count) {
  std::string bytes;
  bytes.reserve(count);
  while (bytes.size() < count) {
    ONSET_RETURN_IF_ERROR(FillBuffer());
    if (has_ended_)
      return MakeInvalidArgumentError("the body ends within a chunk's raw bytes, after {} of {}",
                                      bytes.size(), count);
    bytes += ConsumeBytes(count - bytes.size());
  }
  return bytes;
}

absl::Status BodyReader::FillBuffer() {
  if (!unread_.empty() || has_ended_) return absl::OkStatus();
  ONSET_ASSIGN_OR_RETURN(buffer_, request_.read());
  unread_ = buffer_;
  has_ended_ = buffer_.empty();
  return absl::OkStatus();
}

std::string_view BodyReader::ConsumeBytes(size_t max_count) {
  const std::string_view taken = unread_.substr(0, max_count);
  unread_.remove_prefix(taken.size());
  return taken;
}

}  // namespace onset::http
