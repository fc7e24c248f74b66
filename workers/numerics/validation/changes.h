// Model-free detection of changes of behaviour in the runs along a scan line.
#pragma once

#include <vector>

#include "workers/numerics/continuation/diagram.h"
#include "workers/numerics/validation/regimes.h"

namespace onset::validation {

// In order of precedence, if one change has several types.
enum class ChangeType { kOscillation, kPeriodDoubling, kPattern, kLevel, kAmplitude };

struct Change {
  ChangeType type = ChangeType::kOscillation;
  // kTransition unless the runs determine the type of bifurcation.
  continuation::Kind kind = continuation::Kind::kTransition;
  // 1 if the oscillation, doubling, pattern or higher level appears as the parameter rises; else
  // -1.
  int direction = 1;
  Interval bracket;
  double position = 0;
  // Both regimes occur at the same values of the parameter, inside or beside the bracket.
  bool has_coexistence = false;
  // The index of the feature in which it was detected.
  int feature = 0;
  // The periods of the sustained oscillation, and of the damped one across a Hopf point.
  double period = continuation::kAbsent;
  double ringing_period = continuation::kAbsent;
};

// The features that the detectors use.
struct FeatureRoles {
  // The feature that RunStatistics describes.
  int signal = 0;
  std::vector<PatternFeature> patterns;
  // Each feature's standard deviation over all frames.
  Vector scale;
};

struct Observations {
  // For the null hypothesis that the runs do not depend on the parameter.
  double p_value = 1;
  // One label for each of LineCoverage::near_runs.
  Labels oscillation, doubling, pattern;
  // By ascending position. Empty unless `p_value` is significant.
  std::vector<Change> changes;
};

Observations ObserveChanges(const LineCoverage& line, const FeatureRoles& roles,
                            const ValidationOptions& options);

// Whether some feature has two separate levels near `position`, of which one occurs in the runs
// `inside` and not in the runs `outside`. Both are indices into `line.near_runs`.
bool IsLevelEndpoint(const LineCoverage& line, double position, const std::vector<size_t>& inside,
                     const std::vector<size_t>& outside, const ValidationOptions& options);

}  // namespace onset::validation
