// Messages as JSON, with the field names of the protos.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace onset {

// Formats `message` on one line, including fields with default values.
std::string FormatJson(const google::protobuf::Message& message);

// Merges `json` into `message`. An unknown field is an error.
absl::Status MergeJson(const std::string& json, google::protobuf::Message& message);

}  // namespace onset
