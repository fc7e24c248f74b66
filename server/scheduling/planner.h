// Converts steps into validated jobs.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "google/protobuf/any.pb.h"
#include "storage/jobs.h"

namespace onset {

struct PlanScope {
  uint64_t seed = 0;
  // The parent job's name; empty for a study's own steps.
  std::string parent;
  // Resolves a name to a stored result, or returns NotFoundError.
  std::function<absl::StatusOr<v1::Result>(const std::string&)> find_stored;
  // Ends the planning with a CancelledError.
  std::function<bool()> is_cancelled;
};

// Returns the jobs in topological order. An error starts with "KIND.STEP: ". Planning fails after
// 60 s, or if the inputs' metadata exceeds 64 MiB.
absl::StatusOr<std::vector<storage::NewJob>> PlanJobs(
    const std::vector<google::protobuf::Any>& specs, const PlanScope& scope);

// Validates the name of a study, a step or a user. `what` is the error message's subject.
absl::Status CheckName(const std::string& what, const std::string& name);

}  // namespace onset
