#include "workers/jobs/bifurcations/report.h"

#include <algorithm>
#include <numbers>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "workers/numerics/continuation/mesh.h"
#include "workers/results/points.h"

namespace onset {
namespace {

using continuation::Branch;
using continuation::Diagram;
using continuation::Solution;
using continuation::TerminationReason;

// For each diagram of a result, and about as many again for its orbits. A cell takes about 13
// bytes.
constexpr int64_t kMaxCells = 60'000;
constexpr int64_t kOrbitsPerBranch = 6;
constexpr int kOrbitSampleCount = 96;

v1::Table& FindOrAddTable(v1::Result& result, const std::string& name) {
  const auto found = std::ranges::find(*result.mutable_tables(), name, &v1::Table::name);
  return found != result.mutable_tables()->end() ? *found : AddTable(result, name, {});
}

// Concatenating serialized messages merges them, so this appends to the repeated fields.
void AppendDetail(const v1::BifurcationsInfo& info, v1::Result& result) {
  info.AppendToString(result.mutable_detail()->mutable_value());
}

// Up to `max_count`, in the branch's order: those at its bifurcation points, then evenly spaced
// ones.
std::vector<const Solution*> ChooseOrbits(const Branch& branch, int64_t max_count) {
  std::vector<const Solution*> chosen;
  for (const Solution& solution : branch.solutions) {
    if (solution.kind && std::ssize(chosen) < max_count) chosen.push_back(&solution);
  }
  const int64_t last = std::ssize(branch.solutions) - 1;
  const int64_t count = std::min({kOrbitsPerBranch, max_count - std::ssize(chosen), last});
  for (int64_t k = 1; k <= count; ++k) chosen.push_back(&branch.solutions[last * k / count]);
  std::ranges::sort(chosen);
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  return chosen;
}

std::string MakeRemark(const Solution& point) {
  if (point.kind == continuation::Kind::kHopf && !std::isnan(point.lyapunov)) {
    return point.lyapunov == 0  ? "degenerate"
           : point.lyapunov < 0 ? "supercritical"
                                : "subcritical";
  }
  if (point.kind == continuation::Kind::kTuring && point.frequency > 0) return "oscillatory";
  return point.kind == continuation::Kind::kBranchPoint && point.orbit ? "of periodic orbits" : "";
}

}  // namespace

void AddQuantity(const std::string& name, double value, MessageList<v1::Quantity>& quantities) {
  if (std::isnan(value)) return;
  v1::Quantity& quantity = *quantities.Add();
  quantity.set_name(name);
  quantity.set_value(value + 0.0);  // never -0
}

RowWriter::RowWriter(v1::Result& result, const std::string& table)
    : table_(&FindOrAddTable(result, table)), row_(table_->add_rows()) {}

RowWriter& RowWriter::AddValues(const std::vector<std::string>& columns, const Vector& values) {
  for (size_t i = 0; i < columns.size(); ++i) AddValue(columns[i], values[i] + 0.0);
  return *this;
}

RowWriter& RowWriter::AddScannedValues(const ScanPlan& plan, const Vector& parameters) {
  for (const int i : plan.scanned) AddValue(plan.parameters[i], parameters[i]);
  return *this;
}

std::string ScanReport::PrefixSetting(const std::string& sentence) const {
  std::string note = plan_.scanned.empty() ? "" : "at ";
  for (const int i : plan_.scanned) {
    note += fmt::format("{} = {:.6g}, ", plan_.parameters[i], parameters_[i]);
  }
  note += sentence;
  note[0] = absl::ascii_toupper(note[0]);
  return note;
}

RowWriter ScanReport::AddRow(const std::string& table) {
  return RowWriter(result_, table).AddValue("scan", scan_);
}

v1::BifurcationPoint& ScanReport::AddPoint(const Solution& solution) {
  v1::BifurcationPoint& point = *result_.add_points();
  SetPointKind(point, *solution.kind);
  point.set_varied(varied());
  for (size_t i = 0; i < plan_.parameters.size(); ++i) {
    AddQuantity(plan_.parameters[i], solution.parameters[i], *point.mutable_parameters());
  }
  MessageList<v1::Quantity>& properties = *point.mutable_properties();
  for (size_t i = 0; i < solution.state.size(); ++i) {
    AddQuantity(plan_.variables[i], solution.state[i], properties);
  }
  AddQuantity("frequency", solution.frequency, properties);
  AddQuantity("lyapunov", solution.lyapunov, properties);
  AddQuantity("wavenumber", solution.wavenumber, properties);
  AddQuantity("period",
              solution.orbit ? solution.orbit->period : 2 * std::numbers::pi / solution.frequency,
              properties);
  point.set_remark(MakeRemark(solution));
  return point;
}

void ScanReport::AddExactPoint(const Solution& solution) {
  v1::BifurcationPoint& point = AddPoint(solution);
  point.set_low(solution.parameters[plan_.axes[0].parameter] + 0.0);
  point.set_high(point.low());
  SetPointStatus(point, PointStatus::kExact);
}

v1::BifurcationPoint& ScanReport::AddEstimate(const validation::BifurcationEstimate& estimate) {
  v1::BifurcationPoint& point = AddPoint(estimate.solution);
  point.set_low(estimate.interval.low);
  point.set_high(estimate.interval.high);
  SetPointStatus(point, estimate.status);
  point.set_in_gap(estimate.is_in_gap);
  if (estimate.status != PointStatus::kObserved) {
    AddQuantity("members", estimate.member_count, *point.mutable_properties());
  }
  if (estimate.has_mixed_criticality) point.set_remark("the members disagree on its criticality");
  if (!estimate.IsSupported()) point.set_remark(estimate.rejection_reason);
  return point;
}

void ScanReport::SetVerdict(const validation::ScanVerdict& verdict) {
  static_assert(static_cast<int>(validation::Verdict::kInconclusive) ==
                v1::ScanVerdict::INCONCLUSIVE);
  v1::BifurcationsInfo info;
  v1::ScanVerdict& stored = *info.add_verdicts();
  stored.set_verdict(static_cast<v1::ScanVerdict::Verdict>(verdict.verdict));
  stored.set_reason(verdict.reason);
  AppendDetail(info, result_);
}

void ScanReport::AddGap(validation::Interval gap) {
  RowWriter row = AddRow("gaps").AddScannedValues(plan_, parameters_);
  row.AddValue("low", gap.low).AddValue("high", gap.high);
  v1::BifurcationsInfo info;
  v1::SamplingGap& stored = *info.add_gaps();
  stored.set_scan(scan_);
  stored.set_low(gap.low);
  stored.set_high(gap.high);
  AppendDetail(info, result_);
}

void ScanReport::AddGapNote(const std::string& sentence) {
  v1::BifurcationsInfo info;
  info.add_gap_note_indices(result_.notes_size());
  AppendDetail(info, result_);
  AddNote(sentence);
}

void ScanReport::AddParameters(const Vector& parameters, RowWriter& row) const {
  for (const continuation::Axis& axis : plan_.axes) {
    double value = parameters[axis.parameter];
    for (const double edge : {axis.low, axis.high}) {
      if (std::abs(value - edge) < 1e-12 * axis.width()) value = edge;
    }
    row.AddValue(plan_.parameters[axis.parameter], value);
  }
  row.AddScannedValues(plan_, parameters);
}

RowWriter ScanReport::AddSolution(const std::string& prefix, int branch_index, const Branch& branch,
                                  const Solution& solution) {
  RowWriter row = AddRow(prefix + (branch.locus     ? "curves"
                                   : solution.orbit ? "cycles"
                                                    : "branches"));
  row.AddValue("branch", branch_index);
  if (branch.locus) row.AddValue("kind", GetKindName(*branch.locus));
  AddParameters(solution.parameters, row);
  if (solution.orbit) {
    row.AddValue("period", solution.orbit->period);
    for (size_t i = 0; i < plan_.variables.size(); ++i) {
      row.AddValue(plan_.variables[i] + "_min", solution.orbit->minima[i]);
      row.AddValue(plan_.variables[i] + "_max", solution.orbit->maxima[i]);
    }
  } else {
    row.AddValues(plan_.variables, solution.state);
  }
  if (branch.locus) {
    row.AddValue("frequency", solution.frequency).AddValue("lyapunov", solution.lyapunov);
    row.AddValue("wavenumber", solution.wavenumber);
  } else {
    row.AddValue("stable", solution.unstable_count == 0)
        .AddValue("unstable", solution.unstable_count);
  }
  if (solution.orbit) {
    const ComplexVector& multipliers = solution.orbit->multipliers;
    row.AddValue("multiplier", multipliers.empty() ? 1 : std::min(std::abs(multipliers[0]), 1e300));
  }
  return row.AddValue("point", solution.kind ? GetKindName(*solution.kind) : "");
}

// Samples are uniform in the mesh index, so they are dense where the orbit varies fast.
void ScanReport::AddOrbits(int branch_index, const Branch& branch, int64_t max_count) {
  const std::vector<const Solution*> chosen = ChooseOrbits(branch, max_count);
  for (size_t k = 0; k < chosen.size(); ++k) {
    const Solution& solution = *chosen[k];
    const continuation::Orbit& orbit = *solution.orbit;
    const continuation::Mesh mesh(orbit.mesh, orbit.nodes.column_count);
    for (int sample = 0; sample <= kOrbitSampleCount; ++sample) {
      const double edge = 1.0 * sample * mesh.interval_count() / kOrbitSampleCount;
      const int j = std::min(static_cast<int>(edge), mesh.interval_count() - 1);
      const double time = orbit.mesh[j] + (edge - j) * mesh.GetWidth(j);
      RowWriter row = AddRow("orbits").AddValue("branch", branch_index).AddValue("orbit", k);
      AddParameters(solution.parameters, row);
      row.AddValue("time", time * orbit.period);
      for (int i = 0; i < mesh.variable_count(); ++i) {
        row.AddValue(plan_.variables[i], mesh.InterpolateValue(orbit.nodes.values, time, i));
      }
      row.AddValue("point", solution.kind ? GetKindName(*solution.kind) : "");
    }
  }
}

void ScanReport::AddBranches(const Diagram& diagram, const std::string& prefix,
                             const std::function<bool(const Vector&)>& is_sampled) {
  const int64_t width = 8 + std::ssize(plan_.scanned) + 2 * std::ssize(plan_.variables);
  const int64_t max_row_count = std::max<int64_t>(1, kMaxCells / (width * plan_.CountScans()));
  int64_t row_count = 0;
  int64_t cycle_count = 0;
  for (const Branch& branch : diagram.branches) {
    row_count += std::ssize(branch.solutions);
    cycle_count += branch.solutions[0].orbit ? 1 : 0;
  }
  const int64_t stride = 1 + row_count / max_row_count;
  for (int branch_index = 0; branch_index < std::ssize(diagram.branches); ++branch_index) {
    const Branch& branch = diagram.branches[branch_index];
    const int64_t last = std::ssize(branch.solutions) - 1;
    for (int64_t i = 0; i <= last; ++i) {
      const Solution& solution = branch.solutions[i];
      if (i % stride != 0 && i != last && !solution.kind) continue;
      RowWriter row = AddSolution(prefix, branch_index, branch, solution);
      if (is_sampled) row.AddValue("sampled", is_sampled(solution.parameters));
    }
    if (!branch.solutions[0].orbit || !prefix.empty()) continue;
    AddOrbits(branch_index, branch, 2 * max_row_count / (cycle_count * kOrbitSampleCount));
  }
}

void ScanReport::AddTerminationNotes(const Diagram& diagram) {
  for (int branch_index = 0; branch_index < std::ssize(diagram.branches); ++branch_index) {
    const Branch& branch = diagram.branches[branch_index];
    for (const int end : {0, 1}) {
      const Solution& last = branch.GetEndpoint(end);
      const std::string label = branch.locus ? fmt::format("{} curve", GetKindName(*branch.locus))
                                : last.orbit ? "periodic branch"
                                             : "branch";
      const std::string location =
          absl::StrJoin(plan_.axes, ", ", [&](std::string* out, const continuation::Axis& axis) {
            *out += fmt::format("{} = {:.6g}", plan_.parameters[axis.parameter],
                                last.parameters[axis.parameter]);
          });
      if (branch.termination_reasons[end] == TerminationReason::kStalled) {
        AddNote(
            fmt::format("{} {} stalls at {}: no step converges, however short, so the equations "
                        "may be singular or not smooth there. What was found is kept.",
                        label, branch_index, location));
      } else if (branch.termination_reasons[end] == TerminationReason::kStepLimit) {
        AddNote(fmt::format("{} {} is cut off at {}, after too many steps. What was found is kept.",
                            label, branch_index, location));
      } else if (branch.termination_reasons[end] == TerminationReason::kMeshLimit) {
        AddNote(
            fmt::format("{} {} stops at {}, where its orbits become too stiff or too long for the "
                        "finest mesh. What was found is kept.",
                        label, branch_index, location));
      } else if (branch.termination_reasons[end] == TerminationReason::kPeriodDiverges) {
        AddNote(
            fmt::format("the period of {} {} diverges at {}, where the orbit meets an equilibrium.",
                        label, branch_index, location));
      }
    }
  }
  if (diagram.is_truncated)
    AddNote("there are too many branches to follow them all; `bounds` may help.");
}

void MergeScan(const v1::Result& scan, v1::Result& merged_result) {
  v1::BifurcationsInfo info;
  info.ParseFromString(scan.detail().value());
  for (int& index : *info.mutable_gap_note_indices()) index += merged_result.notes_size();
  AppendDetail(info, merged_result);
  merged_result.mutable_points()->MergeFrom(scan.points());
  merged_result.mutable_notes()->MergeFrom(scan.notes());
  for (const v1::Table& table : scan.tables()) {
    v1::Table& merged = FindOrAddTable(merged_result, table.name());
    *merged.mutable_columns() = table.columns();
    merged.set_finding(table.finding());
    merged.mutable_rows()->MergeFrom(table.rows());
  }
}

void RemoveGapNotes(v1::Result& result) {
  v1::BifurcationsInfo info;
  result.detail().UnpackTo(&info);
  for (int i = info.gap_note_indices_size() - 1; i >= 0; --i) {
    result.mutable_notes()->DeleteSubrange(info.gap_note_indices(i), 1);
  }
  info.clear_gap_note_indices();
  result.mutable_detail()->PackFrom(info);
}

}  // namespace onset
