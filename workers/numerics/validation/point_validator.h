// Validates a point that the members of an ensemble detected against the training runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workers/numerics/validation/changes.h"
#include "workers/numerics/validation/detections.h"
#include "workers/numerics/validation/point_status.h"

namespace onset::validation {

struct BifurcationEstimate {
  bool IsSupported() const { return validation::IsSupported(status); }

  Solution solution;
  // Of the varied parameter.
  Interval interval;
  PointStatus status = PointStatus::kPredicted;
  // Empty if the point is supported.
  std::string rejection_reason;
  // The number of members that detected the point, and the width of their prediction interval.
  int member_count = 0;
  double prediction_width = 0;
  // As in MemberDetection.
  int side = 0;
  bool is_in_gap = false;
  // The members disagree on the sign of the Lyapunov coefficient.
  bool has_mixed_criticality = false;
  // The index in Observations::changes of the matching change.
  std::optional<size_t> change_index;
};

// Each check returns a rejection reason, or nullopt if it passes.

// Requires a `line` that is not remote, and a run within `line.extent.width()` of `position`.
std::optional<std::string> CheckDistanceToRuns(const LineCoverage& line, double position);
// Requires `options.min_member_fraction` of the `ensemble_size` > 1 members, and a prediction
// interval within `options.max_interval_width`.
std::optional<std::string> CheckMemberAgreement(const BifurcationEstimate& estimate,
                                                int ensemble_size, const LineCoverage& line,
                                                const ValidationOptions& options);

// The data along one scan line. The references must outlive it.
struct PointValidator {
  BifurcationEstimate Validate(const DetectionCluster& cluster) const;

  const Ensemble& ensemble;
  const LineCoverage& line;
  const Observations& observations;
  // One for each member.
  const std::vector<Diagram>& diagrams;
  // The searched range.
  Axis axis;
  const ValidationOptions& options;
};

}  // namespace onset::validation
