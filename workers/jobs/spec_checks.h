// Validation of the keys that several job kinds share.
#pragma once

#include <string>

#include "base/status.h"
#include "onset/v1/dataset.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/job.h"

namespace onset {

enum class Preset { kNone, kPaper };

inline absl::StatusOr<Preset> ParsePreset(const std::string& name) {
  if (name.empty()) return Preset::kNone;
  if (name == "paper") return Preset::kPaper;
  return MakeInvalidArgumentError("preset: \"{}\" is unknown; the only one is \"paper\"", name);
}

// The detail of the input called `from`, which must be a dataset.
inline absl::StatusOr<v1::DatasetInfo> GetInputDatasetInfo(const std::string& from,
                                                           const Inputs& inputs) {
  if (from.empty())
    return MakeInvalidArgumentError("from: the key is missing; it must name a dataset");
  auto info = UnpackDetail<v1::DatasetInfo>(inputs.at(from), "dataset");
  ONSET_RETURN_IF_ERROR(AddErrorContext("from", info.status()));
  return info;
}

}  // namespace onset
