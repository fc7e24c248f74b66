// The registry of job kinds.
#pragma once

#include <string>

#include "workers/jobs/job.h"

namespace onset {

// `name` is a field name of v1::Study. Returns null for an unknown name.
const JobKind* FindJobKind(const std::string& name);

// The name of the kind that takes `spec`, or empty.
std::string GetJobKindName(const google::protobuf::Any& spec);

}  // namespace onset
