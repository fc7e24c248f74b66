// Reads a request's body, within limits.
#pragma once

#include <string>
#include <string_view>

#include "proto/wire/study_text.h"
#include "server/http/message.h"

namespace onset::http {

// The limit for a whole body, or for one line of a stream.
inline constexpr size_t kMaxTextBytes = kMaxStudyBytes;

absl::Status MakeTooLongError(const char* what);

absl::StatusOr<std::string> ReadBody(const Request& request);

// A body of lines, which may have raw bytes between them.
class BodyReader {
 public:
  explicit BodyReader(const Request& request) : request_(request) {}

  bool has_ended() const { return has_ended_; }
  absl::StatusOr<std::string> ReadLine();
  absl::StatusOr<std::string> ReadBytes(size_t count);

 private:
  absl::Status FillBuffer();
  std::string_view ConsumeBytes(size_t max_count);

  const Request& request_;
  std::string buffer_;
  std::string_view unread_;
  bool has_ended_ = false;
};

}  // namespace onset::http
