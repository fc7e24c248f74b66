// Decides whether a scan without supported points shows no change, or is inconclusive.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workers/numerics/validation/point_validator.h"

namespace onset::validation {

enum class Verdict { kChangeFound, kNoChange, kInconclusive };

struct ScanVerdict {
  Verdict verdict = Verdict::kInconclusive;
  // Starts in lower case. For an inconclusive scan, it says what to measure next.
  std::string reason;
};

// Each check returns an inconclusive verdict, or nullopt. `name` is that of the varied parameter.

// Requires 6 runs at 4 positions, and no gap in `axis` wider than `options.max_gap_width`.
std::optional<ScanVerdict> CheckSampling(const LineCoverage& line, const Axis& axis,
                                         const std::string& name, const ValidationOptions& options);
// Requires that none of `estimates` is kUnconfirmed.
std::optional<ScanVerdict> CheckUnconfirmed(const std::vector<BifurcationEstimate>& estimates,
                                            const Axis& axis, const std::string& name);

// For a scan of a model without supported points. `diagram` is that of the members' mean field.
ScanVerdict ComputeModelVerdict(const PointValidator& validator, const Diagram& diagram,
                                const std::vector<BifurcationEstimate>& estimates,
                                const std::string& name);

// For a scan of equations without points: no change, if a stable state is known all along `axis`.
ScanVerdict ComputeDiagramVerdict(const Diagram& diagram, const Axis& axis,
                                  const std::string& name);

// The intervals of `axis` without runs.
std::vector<Interval> ListGaps(const LineCoverage& line, const Axis& axis);

// Whether `gap` lies inside `axis`, is at least 5% of its width, and contains no supported estimate
// with a narrower interval.
bool CanHideChange(Interval gap, const Axis& axis,
                   const std::vector<BifurcationEstimate>& estimates);

}  // namespace onset::validation
