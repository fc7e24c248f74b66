#include "workers/jobs/bifurcations/answer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "workers/jobs/bifurcations/report.h"
#include "workers/results/points.h"

namespace onset {
namespace {

using continuation::Kind;
using Point = v1::BifurcationPoint;
using Verdict = v1::ScanVerdict;

constexpr int kMaxNoteCount = 12;
constexpr int kMaxAnswerCount = 6;

std::string DescribeKind(Kind kind) {
  if (kind == Kind::kTransition) return "a transition of unknown type";
  if (kind == Kind::kHopf) return "a Hopf point";
  if (kind == Kind::kTuring) return "a Turing point";
  return "a " + absl::StrReplaceAll(std::string(GetKindName(kind)), {{"_", " "}});
}

// "An oscillation starts as dose rises, at dose = 0.62 (0.61 to 0.63): a Hopf point."
std::string DescribePoint(const ScanPlan& plan, const Point& point) {
  const double position = plan.GetPosition(point);
  const double width = std::max(point.high() - point.low(), 1e-6 * std::abs(position));
  const int digits =
      std::clamp(2 + static_cast<int>(std::log10(1 + std::abs(position) / width)), 3, 8);
  return fmt::format("{}, at {} = {:.{}g} ({:.{}g} to {:.{}g}): {}.",
                     point.description().empty() ? "the behaviour changes" : point.description(),
                     point.varied(), position, digits, point.low(), digits, point.high(), digits,
                     DescribeKind(GetPointKind(point)));
}

std::string DescribeRanges(const ScanPlan& plan) {
  return absl::StrJoin(plan.axes, " and ", [&](std::string* out, const continuation::Axis& axis) {
    *out += fmt::format("{} from {} to {}", plan.parameters[axis.parameter], axis.low, axis.high);
  });
}

// Refinement may have added or withdrawn points since the scan gave `verdict`.
void ReportScan(const ScanPlan& plan, int scan, bool is_learned, Verdict verdict,
                v1::Result& result) {
  const Vector parameters = plan.GetParameters(scan, Vector(plan.parameters.size()));
  ScanReport report(plan, scan, parameters, result);
  std::vector<std::string> kinds;
  for (const Point& point : result.points()) {
    if (!IsPointSupported(point) || !plan.IsOnScan(scan, point)) continue;
    kinds.push_back(point.kind());
    if (is_learned && plan.axes.size() == 1) {
      result.add_answers(report.PrefixSetting(DescribePoint(plan, point)));
    }
  }
  if (!kinds.empty()) {
    verdict.set_verdict(Verdict::CHANGE_FOUND);
    verdict.set_reason(absl::StrJoin(kinds, ", "));
  } else if (verdict.verdict() == Verdict::NO_CHANGE) {
    result.add_answers(report.PrefixSetting(fmt::format("No bifurcation was found for {}: {}.",
                                                        DescribeRanges(plan), verdict.reason())));
  } else {
    if (verdict.verdict() == Verdict::CHANGE_FOUND) {
      verdict.set_reason(
          "direct simulation withdrew the model's points; add runs, and train again");
    }
    verdict.set_verdict(Verdict::INCONCLUSIVE);
    result.add_answers(report.PrefixSetting(fmt::format("the search of {} is inconclusive: {}.",
                                                        DescribeRanges(plan), verdict.reason())));
  }
  RowWriter row = report.AddRow("scans").AddScannedValues(plan, parameters);
  row.AddValue("verdict", absl::AsciiStrToLower(Verdict::Verdict_Name(verdict.verdict())));
  row.AddValue("reason", verdict.reason());
}

// Keeps the first `max_count` distinct sentences. `location` says where the rest are.
void LimitSentences(int max_count, const char* location, MessageList<std::string>& sentences) {
  std::vector<std::string> distinct;
  for (const std::string& sentence : sentences) {
    if (std::ranges::count(distinct, sentence) == 0) distinct.push_back(sentence);
  }
  if (const int64_t omitted_count = std::ssize(distinct) - max_count; omitted_count > 1) {
    distinct.resize(max_count);
    distinct.push_back(fmt::format("{} more are in {}.", omitted_count, location));
  }
  sentences.Assign(distinct.begin(), distinct.end());
}

// Also updates the indices of the gap notes, in `info` and in the detail of `result`.
void LimitNotes(v1::BifurcationsInfo& info, v1::Result& result) {
  const MessageList<std::string> all_notes = result.notes();
  LimitSentences(kMaxNoteCount, "the study's log", *result.mutable_notes());
  std::set<int> indices;
  for (const int index : info.gap_note_indices()) {
    const auto kept = std::ranges::find(result.notes(), all_notes[index]);
    if (kept != result.notes().end())
      indices.insert(static_cast<int>(kept - result.notes().begin()));
  }
  info.mutable_gap_note_indices()->Assign(indices.begin(), indices.end());
  result.mutable_detail()->PackFrom(info);
}

std::string FormatPointCounts(const v1::Result& result) {
  std::map<std::string, int> counts;
  for (const Point& point : result.points()) {
    if (IsPointSupported(point)) ++counts[point.kind()];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 2);
  for (const auto& [kind, count] : counts) parts.push_back(fmt::format("{} {}", count, kind));
  if (counts.empty()) parts.emplace_back("no finding");
  if (const auto count =
          result.points_size() - std::ranges::count_if(result.points(), IsPointSupported)) {
    parts.push_back(fmt::format("{} unsupported", count));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace

void SummarizeSearch(const ScanPlan& plan, v1::Result& result) {
  v1::BifurcationsInfo info;
  result.detail().UnpackTo(&info);
  result.clear_answers();
  auto& tables = *result.mutable_tables();
  if (const auto old = std::ranges::find(tables, "scans", &v1::Table::name); old != tables.end()) {
    tables.erase(old);
  }
  for (int scan = 0; scan < info.verdicts_size(); ++scan) {
    ReportScan(plan, scan, info.learned(), info.verdicts(scan), result);
  }
  LimitSentences(kMaxAnswerCount, "the points and the table `scans`", *result.mutable_answers());
  LimitNotes(info, result);
  result.set_summary(fmt::format("{} in {} scan{}", FormatPointCounts(result), plan.CountScans(),
                                 plan.CountScans() == 1 ? "" : "s"));
}

}  // namespace onset
