#include "workers/jobs/bifurcations/refinement/scan_lines.h"

#include "workers/results/points.h"

namespace onset {

ScanLines::ScanLines(const ScanPlan& plan, const Model& model)
    : plan_(plan), model_(model), medians_(model.ComputeMedianParameters()) {
  const auto [varied, low, high] = plan.axes[0];
  ranges_ = {.searched = {low, high}, .sampled = {medians_[varied], medians_[varied]}};
  for (const ModelRun& run : model.runs) {
    for (const Vector& condition : run.conditions) {
      ranges_.sampled = ranges_.sampled.ComputeHull({condition[varied], condition[varied]});
    }
  }
}

Vector ScanLines::GetParameters(int scan, double position) const {
  Vector parameters = plan_.GetParameters(scan, medians_);
  parameters[plan_.axes[0].parameter] = position;
  return parameters;
}

refinement::ScanPoint ScanLines::MakeScanPoint(const v1::BifurcationPoint& point) const {
  return {.kind = GetPointKind(point),
          .status = GetPointStatus(point),
          .position = plan_.GetPosition(point),
          .interval = {point.low(), point.high()}};
}

std::vector<std::pair<int, refinement::Window>> ScanLines::ListWindows(const v1::Result& search,
                                                                       double margin,
                                                                       bool with_gaps) const {
  v1::BifurcationsInfo info;
  search.detail().UnpackTo(&info);
  std::vector<std::pair<int, refinement::Window>> windows;
  for (int scan = 0; scan < plan_.CountScans(); ++scan) {
    std::vector<refinement::ScanPoint> points;
    for (const v1::BifurcationPoint& point : search.points()) {
      if (plan_.IsOnScan(scan, point)) points.push_back(MakeScanPoint(point));
    }
    std::vector<refinement::Interval> gaps;
    for (const v1::SamplingGap& gap : info.gaps()) {
      if (with_gaps && gap.scan() == scan) gaps.push_back({gap.low(), gap.high()});
    }
    for (const refinement::Window& window : ChooseWindows(points, gaps, ranges_, margin)) {
      windows.emplace_back(scan, window);
    }
  }
  return windows;
}

}  // namespace onset
