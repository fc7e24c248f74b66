#include "server/http/message.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "proto/wire/study_text.h"

namespace onset::http {
namespace {

int GetHttpStatus(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kAborted:
      return 409;
    case absl::StatusCode::kOutOfRange:
      return 413;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

absl::StatusOr<std::string> DecodePercentEscapes(const std::string& text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i] == '+' ? ' ' : text[i];
      continue;
    }
    const std::string digits = text.substr(i + 1, 2);
    if (std::ranges::count_if(digits, absl::ascii_isxdigit) != 2) {
      return MakeInvalidArgumentError(
          "the query has '%{}'; expected two hexadecimal digits after '%'", digits);
    }
    decoded += static_cast<char>(std::stoi(digits, nullptr, 16));
    i += digits.size();
  }
  return decoded;
}

}  // namespace

std::string StripInvalidUtf8(const std::string& text) {
  return boost::locale::conv::utf_to_utf<char>(text);
}

std::string FormatErrorJson(const absl::Status& status) {
  return fmt::format(R"({{"error":{{"code":"{}","message":{}}}}})"
                     "\n",
                     absl::StatusCodeToString(status.code()),
                     QuoteToml(StripInvalidUtf8(std::string(status.message()))));
}

Response MakeErrorResponse(const absl::Status& status) {
  Response response = {GetHttpStatus(status.code()), kJsonType, FormatErrorJson(status)};
  if (absl::IsUnauthenticated(status)) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

Response MakeWrongMethodResponse(const Request& request, const std::string& allowed) {
  return {.status = 405,
          .content_type = kJsonType,
          .body = FormatErrorJson(MakeInvalidArgumentError("{} takes {}, not {}", request.path(),
                                                           allowed, request.method)),
          .headers = {{"Allow", allowed}}};
}

absl::StatusOr<Query> ParseQuery(const Request& request) {
  const std::pair<std::string, std::string> target =
      absl::StrSplit(request.target, absl::MaxSplits('?', 1));
  Query query;
  for (const auto parameter : absl::StrSplit(target.second, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> sides =
        absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    ONSET_ASSIGN_OR_RETURN(const std::string key, DecodePercentEscapes(sides.first));
    if (query.contains(key)) return MakeInvalidArgumentError("the query has '{}' twice", key);
    ONSET_ASSIGN_OR_RETURN(query[key], DecodePercentEscapes(sides.second));
  }
  return query;
}

}  // namespace onset::http
