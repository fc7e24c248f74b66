// A result as files: its figures, its tables and its frames.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/http/message.h"

namespace onset {
struct CoordinatorContext;
}

namespace onset::http {

// `file` is contents.json, figure.FORMAT, table.csv, table.json or frames.raw.
absl::StatusOr<Response> ServeResultFile(CoordinatorContext& coordinator, const std::string& user,
                                         const std::string& file, const Request& request);

// The result as JSON, printed by a request worker. `request` must outlive the response.
Response StreamResultJson(CoordinatorContext& coordinator, const std::string& user, int64_t id,
                          const Request& request);

}  // namespace onset::http
