// Reads a result of type "system" that was fitted by SINDy.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset {

bool IsSindyResult(const v1::Result& result);

// True if a residual exceeds sindy::kMaxRelativeResidual.
bool HasLargeSindyResidual(const v1::Result& result);

// The equations of each member of the ensemble.
absl::StatusOr<std::vector<ReactionSystem>> LoadSindyMembers(const v1::Result& result);

}  // namespace onset
