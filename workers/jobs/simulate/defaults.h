// Defaults and validation for the keys of a `simulate` step.
#pragma once

#include "absl/status/statusor.h"
#include "onset/v1/dataset.pb.h"
#include "onset/v1/system.pb.h"

namespace onset {

// Takes each key from `spec`, else from `system.simulate()`, else from the general defaults, and
// validates it. `source` is the dataset that `from` names, or null.
absl::StatusOr<v1::SimulateSpec> ApplySimulateDefaults(const v1::SimulateSpec& spec,
                                                       const v1::SystemSpec& system,
                                                       bool has_diffusion,
                                                       const v1::DatasetInfo* source);

}  // namespace onset
