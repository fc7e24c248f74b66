#include "workers/jobs/bifurcations/refinement/report.h"

#include <algorithm>
#include <cmath>

#include "workers/jobs/bifurcations/report.h"
#include "workers/numerics/validation/refinement/revision.h"
#include "workers/results/points.h"

namespace onset {
namespace {

using Point = v1::BifurcationPoint;
using refinement::ScanPoint;
using refinement::VerificationSweep;

// A point that only `sweep` detected.
Point MakePoint(const ScanLines& lines, const ScanPoint& revised, const VerificationSweep& sweep) {
  const ScanPlan& plan = lines.plan();
  const Vector parameters = lines.GetParameters(sweep.scan, revised.position);
  Point point;
  SetPointKind(point, revised.kind);
  point.set_varied(plan.parameters[plan.axes[0].parameter]);
  for (size_t i = 0; i < parameters.size(); ++i) {
    AddQuantity(plan.parameters[i], parameters[i], *point.mutable_parameters());
  }
  for (size_t i = 0; i < sweep.bracket.state.size(); ++i) {
    AddQuantity(lines.model().labels[i], sweep.bracket.state[i], *point.mutable_properties());
  }
  return point;
}

void MarkAsVerified(const ScanPlan& plan, const ScanPoint& revised, const VerificationSweep& sweep,
                    bool is_learned, Point& point) {
  std::string remark;
  if (is_learned) {
    AddQuantity("learned", plan.GetPosition(point), *point.mutable_properties());
    if (GetPointStatus(point) == PointStatus::kPredicted) remark = point.remark();
    if (!remark.empty()) remark += "; ";
  }
  remark += sweep.is_fresh()
                ? "met by fresh starts"
                : fmt::format("met as {} {}", point.varied(),
                              sweep.origin == refinement::SweepOrigin::kBelow ? "rises" : "falls");
  point.set_remark(is_learned ? remark : remark + ", in simulation only");
  point.mutable_parameters(plan.axes[0].parameter)->set_value(revised.position);
  point.set_low(revised.interval.low);
  point.set_high(revised.interval.high);
  point.set_in_gap(false);
  SetPointStatus(point, PointStatus::kVerified);
}

// Revises `points`, which are those of `scan`, and adds its notes to `result`.
void ReviseScan(const ScanLines& lines, int scan, const Sweeps& sweeps, std::vector<Point>& points,
                v1::Result& result) {
  std::vector<ScanPoint> learned;
  learned.reserve(points.size());
  for (const Point& point : points) learned.push_back(lines.MakeScanPoint(point));
  const refinement::Revision revision = RevisePoints(learned, scan, sweeps, lines.ranges());
  for (size_t i = 0; i < revision.points.size(); ++i) {
    const ScanPoint& revised = revision.points[i];
    if (const VerificationSweep* sweep = revision.sweeps[i]) {
      const bool is_learned = i < learned.size();
      if (!is_learned) points.push_back(MakePoint(lines, revised, *sweep));
      MarkAsVerified(lines.plan(), revised, *sweep, is_learned, points[i]);
    } else if (revised.status != learned[i].status) {
      SetPointStatus(points[i], revised.status);
      points[i].set_remark("direct simulation shows no change of its own there");
    }
  }
  ScanReport report(lines.plan(), scan, lines.GetParameters(scan, 0), result);
  for (const auto& [low, high] : revision.hysteresis_loops) {
    report.AddNote(fmt::format("there is hysteresis: two states last for {} from {:.4g} to {:.4g}.",
                               report.varied(), low, high));
  }
}

}  // namespace

void ReportRevision(const ScanLines& lines, const Sweeps& sweeps, v1::Result& result) {
  const ScanPlan& plan = lines.plan();
  std::vector<Point> remaining(result.points().begin(), result.points().end());
  result.clear_points();
  for (int scan = 0; scan < plan.CountScans(); ++scan) {
    const auto is_on_scan = [&](const Point& point) { return plan.IsOnScan(scan, point); };
    std::vector<Point> points;
    std::ranges::copy_if(remaining, std::back_inserter(points), is_on_scan);
    std::erase_if(remaining, is_on_scan);
    ReviseScan(lines, scan, sweeps, points, result);
    std::erase_if(points, [&](const Point& point) {
      return !lines.ranges().searched.ContainsValue(plan.GetPosition(point));
    });
    std::ranges::sort(points, {}, [&](const Point& point) { return plan.GetPosition(point); });
    result.mutable_points()->Add(points.begin(), points.end());
  }
}

// Values inside the interval narrow it, and one on each side confirms the change.
void SuggestMeasurements(const ScanLines& lines, v1::Result& result) {
  constexpr double kMargin = 0.02;
  for (const auto& [scan, window] : lines.ListWindows(result, kMargin, /*with_gaps=*/true)) {
    ScanReport report(lines.plan(), scan, lines.GetParameters(scan, 0), result);
    const auto add_row = [&](double value, const char* start, const char* reason) {
      RowWriter row = report.AddRow("measure_next");
      row.AddScannedValues(lines.plan(), report.parameters()).AddValue(report.varied(), value);
      row.AddValue("start", start).AddValue("reason", reason).MarkTableForPrinting();
    };
    const auto& [core, extent] = window;
    add_row(extent.low, "fresh", "the state below the change");
    const refinement::Interval middle = core.width() > extent.width() / 2 ? core : extent;
    for (const double fraction : {0.25, 0.5, 0.75}) {
      add_row(std::lerp(middle.low, middle.high, fraction), "fresh, and from each of those states",
              "locates it, and shows any hysteresis");
    }
    add_row(extent.high, "fresh", "the state above the change");
  }
}

}  // namespace onset
