// The status and interval of the points of equations that were fitted to fields.
#pragma once

#include <string>
#include <vector>

#include "workers/numerics/validation/verdict.h"

namespace onset::validation {

// One scan of fitted equations. They are tested against every pixel of the runs, so their residual
// replaces the comparison with the runs' regimes.
struct FittedScan {
  // The diagrams of the equations fitted to all the data, and of each refit to half of them.
  Diagram diagram;
  std::vector<Diagram> member_diagrams;
  std::vector<Axis> axes;
  // The values of the parameters that are not varied.
  Vector parameters;
  // The training runs, of which only the parameters are read. Not empty.
  std::vector<ObservedRun> runs;
  bool has_large_residual = false;
};

struct FittedScanSummary {
  // One for each point of the diagram.
  std::vector<BifurcationEstimate> estimates;
  ScanVerdict verdict;
};

// `parameter_name` names the parameter of `scan.axes[0]`.
FittedScanSummary ValidateFittedScan(const FittedScan& scan, const std::string& parameter_name,
                                     const ValidationOptions& options = {});

}  // namespace onset::validation
