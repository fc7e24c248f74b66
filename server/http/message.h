// HTTP requests and responses, independent of the transport.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace onset::http {

struct Request {
  std::string method;
  // The path and the query, as sent.
  std::string target;
  std::string authorization;
  std::string idempotency_key;
  // The body's length, if the client stated it.
  std::optional<uint64_t> length;
  // Returns the next block of the body, or "" at its end. Nothing is received before the first
  // call.
  std::function<absl::StatusOr<std::string>()> read;
  // Returns true once the client has disconnected or the server is stopping.
  std::function<bool()> is_cancelled;

  std::string path() const { return target.substr(0, target.find('?')); }
};

using Emit = std::function<absl::Status(std::string_view bytes)>;

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  // If set, streams the body instead. A failure before the first block is sent as an error
  // response; a later one closes the connection, so that a client can detect the truncation.
  std::function<absl::Status(const Emit&)> stream;
  std::map<std::string, std::string> headers;
};

inline constexpr const char* kJsonType = "application/json";

// JSON and protobuf strings must be valid UTF-8.
std::string StripInvalidUtf8(const std::string& text);

// {"error":{"code":"NOT_FOUND","message":"..."}} and a line end.
std::string FormatErrorJson(const absl::Status& status);
// Maps the status code to an HTTP status. OutOfRange means that the request is too large (413).
Response MakeErrorResponse(const absl::Status& status);
Response MakeWrongMethodResponse(const Request& request, const std::string& allowed);

using Query = std::map<std::string, std::string>;
// The decoded parameters. A repeated key is an error.
absl::StatusOr<Query> ParseQuery(const Request& request);

}  // namespace onset::http
