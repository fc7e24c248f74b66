#include "workers/numerics/validation/fitted_equations.h"

#include <algorithm>
#include <cmath>

namespace onset::validation {
namespace {

// Points of two diagrams are the same if they are this close, as a fraction of the searched range.
constexpr double kMaxMatchDistance = 0.1;

// The offset along the first axis from `point` to the nearest point of the same kind in `other`.
std::optional<double> ComputeOffset(const Solution& point, const Diagram& other,
                                    const std::vector<Axis>& axes) {
  std::optional<double> offset;
  double min_distance = kMaxMatchDistance;
  for (const SolutionIndex index : other.points) {
    Vector difference = other.at(index).parameters;
    AddScaled(-1, point.parameters, difference);
    double distance = 0;
    for (const Axis& axis : axes) {
      distance = std::hypot(distance, difference[axis.parameter] / axis.width());
    }
    if (other.at(index).kind != point.kind || distance > min_distance) continue;
    min_distance = distance;
    offset = difference[axes[0].parameter];
  }
  return offset;
}

BifurcationEstimate EstimatePoint(const Solution& point, const FittedScan& scan,
                                  const Coverage& coverage, const ValidationOptions& options) {
  Vector offsets;
  for (const Diagram& member : scan.member_diagrams) {
    if (const auto offset = ComputeOffset(point, member, scan.axes)) offsets.push_back(*offset);
  }
  const Axis& axis = scan.axes[0];
  const double position = point.parameters[axis.parameter];
  const double half_width = ComputePredictionHalfWidth(offsets);
  BifurcationEstimate estimate{.solution = point,
                               .interval = Interval{position, position}.Widen(
                                   half_width + options.min_half_width * axis.width()),
                               .member_count = static_cast<int>(offsets.size()),
                               .prediction_width = 2 * half_width,
                               .is_in_gap = !coverage.IsSampled(point.parameters)};
  const LineCoverage line = coverage.ProjectOntoLine(axis.parameter, point.parameters);
  std::optional<std::string> reason = scan.has_large_residual
                                          ? "the equations do not fit the fields"
                                          : CheckDistanceToRuns(line, position);
  if (!reason) {
    reason = CheckMemberAgreement(estimate, static_cast<int>(scan.member_diagrams.size()), line,
                                  options);
  }
  if (reason) {
    estimate.status = PointStatus::kUnconfirmed;
    estimate.rejection_reason = *std::move(reason);
  }
  return estimate;
}

}  // namespace

FittedScanSummary ValidateFittedScan(const FittedScan& scan, const std::string& parameter_name,
                                     const ValidationOptions& options) {
  const Coverage coverage(scan.runs);
  const Axis& axis = scan.axes[0];
  FittedScanSummary summary;
  for (const SolutionIndex index : scan.diagram.points) {
    summary.estimates.push_back(EstimatePoint(scan.diagram.at(index), scan, coverage, options));
  }
  if (std::ranges::any_of(summary.estimates, &BifurcationEstimate::IsSupported)) {
    summary.verdict = {Verdict::kChangeFound, ""};
  } else if (scan.has_large_residual) {
    summary.verdict.reason =
        "the fitted equations are not reliable; use cleaner movies of every species";
  } else if (const auto unconfirmed = CheckUnconfirmed(summary.estimates, axis, parameter_name)) {
    summary.verdict = *unconfirmed;
  } else {
    const LineCoverage line = coverage.ProjectOntoLine(axis.parameter, scan.parameters);
    summary.verdict = CheckSampling(line, axis, parameter_name, options)
                          .value_or(ComputeDiagramVerdict(scan.diagram, axis, parameter_name));
  }
  return summary;
}

}  // namespace onset::validation
