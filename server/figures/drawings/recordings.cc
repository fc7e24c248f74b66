// The runs behind one scan of a model, with the model's branches and the findings over them.
#include <algorithm>
#include <array>
#include <cmath>

#include "onset/v1/bifurcations.pb.h"
#include "server/figures/drawings/drawings.h"
#include "workers/results/points.h"

namespace onset::figures {
namespace {

constexpr auto kRegimes =
    std::to_array<const char*>({"rest", "oscillation", "pattern", "doubled", "undetermined"});

// The groups of GroupRows(table, keys) that belong to `scan`.
std::vector<std::pair<int, int>> ListScanGroups(const v1::Table& table, int64_t scan,
                                                std::vector<std::string> keys) {
  keys.emplace_back("scan");
  std::vector<std::pair<int, int>> groups = GroupRows(table, keys);
  const std::vector<double> scans = GetColumn(table, "scan");
  std::erase_if(groups,
                [&](const auto& rows) { return scans[rows.first] != static_cast<double>(scan); });
  return groups;
}

void AddRuns(const v1::Table& table, std::pair<int, int> rows, const std::string& column,
             Panel& panel) {
  const std::vector<double> x = GetColumn(table, "position"), y = GetColumn(table, column);
  for (int regime = 0; regime < std::ssize(kRegimes); ++regime) {
    Series series{Mark::kSymbols, regime + 1 == std::ssize(kRegimes) ? kGrey : regime,
                  kRegimes[regime]};
    for (int row = rows.first; row < rows.second; ++row) {
      if (GetCellText(table, row, "regime") == kRegimes[regime]) series.AddPoint(x[row], y[row]);
    }
    if (!series.x.empty()) panel.series.push_back(std::move(series));
  }
}

void AddBranches(const v1::Table& table, int64_t scan, const std::vector<double>& y, Panel& panel) {
  const std::vector<double> x = GetColumn(table, panel.x_label),
                            stable = GetColumn(table, "stable");
  const std::vector<double> branch = GetColumn(table, "branch");
  for (const auto& [first, end] : ListScanGroups(table, scan, {"branch", "stable"})) {
    Series& line = stable[first] > 0 ? panel.AddSeries(Mark::kLine, kBlack, "model, stable")
                                     : panel.AddSeries(Mark::kDashed, kBlack, "model, unstable");
    const bool continues =
        first > 0 && branch[first - 1] == branch[first] &&
        GetCellText(table, first - 1, "scan") == GetCellText(table, first, "scan");
    for (int row = continues ? first - 1 : first; row < end; ++row) line.AddPoint(x[row], y[row]);
  }
}

// The intervals of the findings whose scanned parameters are those of row `scan` of "scans".
std::vector<Interval> ListIntervals(const v1::Result& result, const v1::BifurcationsInfo& info,
                                    int scan) {
  const v1::Table& scans = FindTable(result, "scans");
  std::vector<Interval> intervals;
  for (const v1::BifurcationPoint& point : result.points()) {
    const auto is_on_scan = [&](const v1::Quantity& parameter) {
      const auto index =
          std::ranges::find(info.scanned(), parameter.name()) - info.scanned().begin();
      return index == info.scanned_size() ||
             scans.rows(scan).cells(1 + static_cast<int>(index)).number() == parameter.value();
    };
    if (IsPointSupported(point) && std::ranges::all_of(point.parameters(), is_on_scan)) {
      intervals.push_back({point.low(), point.high()});
    }
  }
  return intervals;
}

}  // namespace

absl::StatusOr<Figure> DrawRecordings(const DrawRequest& request) {
  const v1::Result& result = request.result;
  ONSET_ASSIGN_OR_RETURN(const auto info,
                         UnpackDetail<v1::BifurcationsInfo>(result, "bifurcations"));
  const v1::Table& scans = FindTable(result, "scans");
  ONSET_RETURN_IF_ERROR(CheckRun(request.options.run, scans.rows_size()));
  const int scan = static_cast<int>(request.options.run);
  const v1::Table& runs = FindTable(result, "recordings");
  const auto own_rows = ListScanGroups(runs, scan, {});
  if (own_rows.empty()) return MakeInvalidArgumentError("scan {} has no runs to draw", scan);
  const std::string signal = GetCellText(runs, own_rows[0].first, "signal");
  const std::string feature = GetCellText(runs, own_rows[0].first, "feature");
  const std::string& varied = info.varied(0).name();

  Panel amplitude{.x_label = varied,
                  .y_label = "late amplitude of " + signal,
                  .shaded = ListIntervals(result, info, scan),
                  .shaded_title = "interval of the change"};
  Panel level = amplitude;
  level.y_label = "late level of " + feature;
  const v1::Table& cycles = FindTable(result, "cycles");
  const v1::Table& branches = FindTable(result, "branches");
  std::vector<double> half_range = GetColumn(cycles, signal + "_max");
  const std::vector<double> minima = GetColumn(cycles, signal + "_min");
  for (size_t i = 0; i < minima.size(); ++i) half_range[i] = (half_range[i] - minima[i]) / 2;
  // A model says nothing about cycles far larger than any run's.
  const double limit = 2 * std::ranges::max(GetColumn(runs, "amplitude"));
  std::ranges::replace_if(half_range, [&](double value) { return value > limit; }, NAN);
  AddBranches(cycles, scan, half_range, amplitude);
  AddBranches(branches, scan, std::vector<double>(branches.rows_size()), amplitude);
  AddBranches(branches, scan, GetColumn(branches, feature), level);
  AddRuns(runs, own_rows[0], "amplitude", amplitude);
  AddRuns(runs, own_rows[0], "level", level);

  Figure figure{.title = FormatRowTitle(scans, scan, 1, 1 + info.scanned_size()),
                .panels = {std::move(amplitude), std::move(level)},
                .column_count = 2,
                .width = 270,
                .height = 170};
  const v1::Table& traces = FindTable(result, "traces");
  const std::vector<double> position = GetColumn(traces, "position"),
                            time = GetColumn(traces, "time"), value = GetColumn(traces, "level");
  for (const auto& [first, end] : ListScanGroups(traces, scan, {"position"})) {
    if (end - first < 2) continue;
    Panel panel{.title = fmt::format("a run at {} = {:.4g}", varied, position[first]),
                .x_label = "time",
                .y_label = feature};
    Series& trace = panel.AddSeries(Mark::kThinLine, kBlack);
    for (int row = first; row < end; ++row) trace.AddPoint(time[row], value[row]);
    figure.panels.push_back(std::move(panel));
  }
  return figure;
}

}  // namespace onset::figures
