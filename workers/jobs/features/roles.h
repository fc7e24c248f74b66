// The roles of a features result's columns in training and in transition detection.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "proto/wire/arrays.h"
#include "workers/numerics/validation/regimes.h"

namespace onset {

struct SignalChoice {
  // The feature that a latent model observes, and that determines a run's regime: a local mean if
  // the movies have waves, and otherwise SignalSelector's choice, which prefers channel means.
  int signal = 0;
  // The number of independent features; at least the channel count.
  int independent_count = 0;
};

absl::StatusOr<SignalChoice> SelectSignal(ResultSource& source, const v1::Result& features);

// Empty for imported series and for principal components.
std::vector<validation::PatternFeature> ListPatternFeatures(const v1::Result& features);

// The number of separately measured quantities: channels of the movies, or imported columns.
int CountChannels(const v1::Result& features);

}  // namespace onset
