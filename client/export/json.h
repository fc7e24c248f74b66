#pragma once

#include <ostream>
#include <span>

#include "onset/v1/result.pb.h"
#include "workers/formats/writers.h"

namespace onset::files {

// Uses the field names of the schema, and omits fields that have their default value.
absl::StatusOr<std::string> FormatSparseJson(const google::protobuf::Message& message);

// Writes one object: the fields of `result`, `tables` as lists of rows keyed by column, and
// `arrays` as nested lists. Non-finite numbers become null.
absl::Status WriteJson(std::ostream& out, const v1::Result& result,
                       std::span<const OutputArray> arrays);

}  // namespace onset::files
