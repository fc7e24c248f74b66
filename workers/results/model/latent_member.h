// Serialization of a latent ensemble member.
#pragma once

#include "absl/status/statusor.h"
#include "base/array.h"
#include "onset/v1/train.pb.h"
#include "workers/numerics/learning/latent/model.h"

namespace onset {

// Omits `model.coefficients`, which are stored as the array "weights".
v1::LatentMember DescribeLatentModel(const learning::LatentModel& model);

// The inverse of DescribeLatentModel. Inconsistent sizes are a DataLossError.
absl::StatusOr<learning::LatentModel> MakeLatentModel(const v1::LatentMember& member,
                                                      Vector weights, int feature_count,
                                                      int parameter_count);

}  // namespace onset
