// The final state of each run, as measured and as forecast by a model.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workers/jobs/job.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

struct FinalState {
  // The index of the features result among the sources, and of the run in it.
  int source = 0;
  int64_t index = 0;
  bool is_held_out = false;
  Vector parameters;
  Vector measured;
  // From the run's first frame: the median over the members that stay finite, or that first frame
  // if none does. Empty without a model.
  Vector forecast;
};

struct FinalStates {
  std::vector<std::string> parameters;
  // Excludes failed runs.
  std::vector<FinalState> runs;
  bool has_model = false;
  // Warnings about the forecasts, for v1::Result::notes.
  std::vector<std::string> notes;
};

// The parameters of the input `from`, a model or features, which may be a JobMetadata result.
absl::StatusOr<std::vector<std::string>> GetParameterNames(const std::string& from,
                                                           const Inputs& inputs);

// The features that a model was made from, or the features themselves.
absl::StatusOr<std::vector<v1::Result>> LoadSourceFeatures(ResultSource& source,
                                                           const v1::Result& from);

absl::StatusOr<FinalStates> LoadFinalStates(ResultSource& source, const v1::Result& from,
                                            const Progress& progress);

}  // namespace onset
