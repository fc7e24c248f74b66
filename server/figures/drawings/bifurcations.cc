// Bifurcation diagrams, curves in a plane of parameters, orbits and dispersion relations.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "onset/v1/bifurcations.pb.h"
#include "proto/wire/tables.h"
#include "server/figures/drawings/drawings.h"
#include "workers/results/points.h"

namespace onset::figures {
namespace {

using continuation::Kind;
using Quantities = google::protobuf::RepeatedPtrField<v1::Quantity>;

constexpr int kMaxScans = 6;

struct PointStyle {
  Kind kind;
  // As in the field's continuation programs.
  const char* label;
  const char* title;
  int colour;
  int codimension = 1;
};

// Colours 6, 13, 20, ... are all black, with different symbols.
constexpr auto kPointStyles = std::to_array<PointStyle>({
    {Kind::kHopf, "H", "Hopf", 1},
    {Kind::kFold, "LP", "fold", 0},
    {Kind::kBranchPoint, "BP", "branch point", 3},
    {Kind::kTuring, "T", "Turing", 2},
    {Kind::kTransition, "TR", "transition", 4},
    {Kind::kCycleFold, "LPC", "fold of cycles", 5},
    {Kind::kPeriodDoubling, "PD", "period doubling", 8},
    {Kind::kTorus, "NS", "torus", 9},
    {Kind::kCusp, "CP", "cusp", 6, 2},
    {Kind::kBogdanovTakens, "BT", "Bogdanov-Takens", 13, 2},
    {Kind::kBautin, "GH", "Bautin", 20, 2},
    {Kind::kTuringHopf, "TH", "Turing-Hopf", 27, 2},
});

static_assert(kPointStyles.size() == continuation::kKindNames.size());

const PointStyle& FindPointStyle(Kind kind) {
  return *std::ranges::find(kPointStyles, kind, &PointStyle::kind);
}

double FindQuantity(const Quantities& quantities, const std::string& name) {
  const auto found = std::ranges::find(quantities, name, &v1::Quantity::name);
  return found == quantities.end() ? NAN : found->value();
}

Interval GetVariedRange(const v1::NamedNumbers& varied) {
  const auto [low, high] = std::ranges::minmax(varied.values());
  return {low, high};
}

// A symbol, with its interval along the varied parameter.
void AddPoint(const v1::BifurcationPoint& point, double x, double y, bool along_x, bool has_label,
              Panel& panel) {
  const PointStyle& style = FindPointStyle(GetPointKind(point));
  if (GetPointStatus(point) != PointStatus::kExact)
    panel.AddSeries(along_x ? Mark::kBarsX : Mark::kBarsY, style.colour)
        .AddPoint(x, y, point.low(), point.high());
  panel
      .AddSeries(Mark::kSymbols, style.colour,
                 has_label ? fmt::format("{} ({})", style.title, style.label) : style.title)
      .AddPoint(x, y);
  if (has_label) panel.labels.push_back({x, y, style.label});
}

// One scan of a diagram: a line through the parameters, along the first varied one.
class Scan {
 public:
  Scan(const v1::Result& result, const v1::BifurcationsInfo& info, const std::string& variable,
       std::map<std::string, double> fixed)
      : result_(result),
        varied_(info.varied(0).name()),
        variable_(variable),
        fixed_(std::move(fixed)),
        panel_{.x_label = varied_,
               .y_label = variable,
               .x_range = GetVariedRange(info.varied(0)),
               .shaded_title = "no training runs"} {}

  Panel DrawPanel() && {
    for (const auto& [name, value] : fixed_)
      panel_.title += fmt::format("{}{} = {:.4g}", panel_.title.empty() ? "" : ", ", name, value);
    const v1::Table& gaps = FindTable(result_, "gaps");
    const std::vector<double> low = GetColumn(gaps, "low"), high = GetColumn(gaps, "high");
    for (const int row : SelectRows(gaps)) panel_.shaded.push_back({low[row], high[row]});
    AddBranches("branches", variable_, kBlack, "equilibrium");
    AddBranches("cycles", variable_ + "_max", 0, "cycle, max and min");
    AddBranches("cycles", variable_ + "_min", 0, "cycle, max and min");
    for (const v1::BifurcationPoint& point : result_.points()) {
      const auto matches = [&](const auto& entry) {
        return FindQuantity(point.parameters(), entry.first) == entry.second;
      };
      if (!IsPointSupported(point) || !std::ranges::all_of(fixed_, matches)) continue;
      AddPoint(point, FindQuantity(point.parameters(), varied_), GetOrdinate(point), true, true,
               panel_);
    }
    return std::move(panel_);
  }

 private:
  // A table need not have a column for each fixed parameter.
  std::vector<int> SelectRows(const v1::Table& table) const {
    std::vector<int> rows(table.rows_size());
    std::iota(rows.begin(), rows.end(), 0);
    for (const auto& [name, value] : fixed_) {
      const std::vector<double> column = GetColumn(table, name);
      std::erase_if(rows, [&, expected = value](int row) {
        return !std::isnan(column[row]) && column[row] != expected;
      });
    }
    return rows;
  }

  void AddBranches(const std::string& name, const std::string& column, int colour,
                   const std::string& title) {
    const v1::Table& table = FindTable(result_, name);
    const std::vector<double> x = GetColumn(table, varied_), y = GetColumn(table, column);
    const std::vector<double> branch = GetColumn(table, "branch"),
                              unstable = GetColumn(table, "unstable");
    std::array<Series, 2> lines = {Series{Mark::kLine, colour, "stable " + title},
                                   Series{Mark::kDashed, colour, "unstable " + title}};
    const std::vector<int> rows = SelectRows(table);
    const Series* last = nullptr;
    for (size_t i = 1; i < rows.size(); ++i) {
      const int from = rows[i - 1], to = rows[i];
      // A segment may end exactly at the point where stability changes.
      const auto is_point = [&](int row) { return !GetCellText(table, row, "point").empty(); };
      Series* line =
          branch[from] != branch[to] ? nullptr : &lines[unstable[is_point(to) ? from : to] > 0];
      if (line != nullptr && line != last) {
        line->AddGap();
        line->AddPoint(x[from], y[from]);
      }
      if (line != nullptr) line->AddPoint(x[to], y[to]);
      last = line;
    }
    panel_.series.insert(panel_.series.end(), lines.begin(), lines.end());
  }

  // A point on a branch of cycles is drawn at the maximum of the nearest cycle.
  double GetOrdinate(const v1::BifurcationPoint& point) const {
    double height = FindQuantity(point.properties(), variable_);
    const Kind kind = GetPointKind(point);
    if (kind != Kind::kCycleFold && kind != Kind::kPeriodDoubling && kind != Kind::kTorus)
      return height;
    const v1::Table& cycles = FindTable(result_, "cycles");
    const std::vector<double> x = GetColumn(cycles, varied_), period = GetColumn(cycles, "period"),
                              top = GetColumn(cycles, variable_ + "_max");
    double nearest = INFINITY;
    for (const int row : SelectRows(cycles)) {
      const double distance =
          std::hypot((x[row] - FindQuantity(point.parameters(), varied_)) /
                         (panel_.x_range->high - panel_.x_range->low),
                     period[row] / FindQuantity(point.properties(), "period") - 1);
      if (distance < nearest) std::tie(nearest, height) = std::pair(distance, top[row]);
    }
    return height;
  }

  const v1::Result& result_;
  std::string varied_, variable_;
  std::map<std::string, double> fixed_;
  Panel panel_;
};

// The values of the other parameters in each scan, in order.
std::vector<std::map<std::string, double>> ListScans(const v1::Table& branches,
                                                     const v1::BifurcationsInfo& info) {
  std::vector<std::string> others(info.scanned().begin(), info.scanned().end());
  if (info.varied_size() > 1) others.push_back(info.varied(1).name());
  std::vector<std::map<std::string, double>> rows(branches.rows_size()), scans;
  for (const std::string& name : others) {
    const std::vector<double> column = GetColumn(branches, name);
    for (size_t row = 0; row < rows.size(); ++row) rows[row][name] = column[row];
  }
  // Rows along the second varied parameter differ from their neighbours.
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool is_constant =
        row == 0 || (row > 1 && rows[row] == rows[row - 1] && rows[row] == rows[row - 2]);
    if (is_constant && std::ranges::count(scans, rows[row]) == 0) scans.push_back(rows[row]);
  }
  return scans;
}

void AddCurves(const v1::Table& table, bool exact, Panel& panel) {
  const std::vector<double> x = GetColumn(table, panel.x_label),
                            y = GetColumn(table, panel.y_label),
                            sampled = GetColumn(table, "sampled");
  for (const auto& [first, end] : GroupRows(table, {"scan", "branch", "sampled"})) {
    const PointStyle& style = FindPointStyle(ParseKind(GetCellText(table, first, "kind")));
    Series& line = exact ? panel.AddSeries(Mark::kThinLine, kBlack, "exact")
                   : sampled[first] == 0
                       ? panel.AddSeries(Mark::kDashed, style.colour,
                                         fmt::format("{}, no runs near", style.title))
                       : panel.AddSeries(Mark::kLine, style.colour, style.title);
    const auto same = [&](const char* key) {
      return GetCellText(table, first - 1, key) == GetCellText(table, first, key);
    };
    for (int row = first - (first > 0 && same("scan") && same("branch")); row < end; ++row)
      line.AddPoint(x[row], y[row]);
  }
}

// With one varied parameter: where each scan had no runs, and the exact points if they are known.
void AddScanContext(const v1::Result& result, Panel& panel) {
  const v1::Table& gaps = FindTable(result, "gaps");
  const std::vector<double> at = GetColumn(gaps, panel.x_label), low = GetColumn(gaps, "low"),
                            high = GetColumn(gaps, "high");
  Series& stripes = panel.AddSeries(Mark::kStripe, kGrey, "no training runs");
  for (size_t row = 0; row < at.size(); ++row) {
    stripes.AddPoint(at[row], low[row]);
    stripes.AddPoint(at[row], high[row]);
    stripes.AddGap();
  }
  const v1::Table& comparison = FindTable(result, "comparison");
  const std::vector<double> x = GetColumn(comparison, panel.x_label),
                            exact = GetColumn(comparison, "exact");
  Series& rings = panel.AddSeries(Mark::kRings, kBlack, "exact");
  for (size_t row = 0; row < x.size(); ++row) rings.AddPoint(x[row], exact[row]);
}

}  // namespace

bool HasPlane(const v1::Result& result) {
  const auto info = UnpackDetail<v1::BifurcationsInfo>(result, "bifurcations");
  if (!info.ok()) return false;
  if (info->varied_size() > 1) return true;
  const auto is_shown = [](const v1::BifurcationPoint& point) { return IsPointSupported(point); };
  return std::ranges::any_of(result.points(), is_shown) &&
         ListScans(FindTable(result, "branches"), *info).size() > 2;
}

absl::StatusOr<Figure> DrawDiagram(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const auto info,
                         UnpackDetail<v1::BifurcationsInfo>(request.result, "bifurcations"));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> variable,
                         ChooseChannels(request.options, info.variables_size(), 1));
  const auto scans = ListScans(FindTable(request.result, "branches"), info);
  ONSET_RETURN_IF_ERROR(CheckRun(request.options.run, std::ssize(scans)));
  const int64_t remaining_count = std::ssize(scans) - request.options.run;
  const int64_t count = std::min<int64_t>(remaining_count, kMaxScans);
  Figure figure = count == 1
                      ? Figure{.width = 360, .height = 250}
                      : Figure{.column_count = count == 3 ? 3 : 0, .width = 230, .height = 170};
  for (int64_t i = 0; i < count; ++i) {
    const auto& fixed =
        scans[request.options.run + i * (remaining_count - 1) / std::max<int64_t>(count - 1, 1)];
    figure.panels.push_back(
        Scan(request.result, info, info.variables(variable[0]), fixed).DrawPanel());
  }
  return figure;
}

absl::StatusOr<Figure> DrawPlane(const DrawRequest& request) {
  const v1::Result& result = request.result;
  ONSET_ASSIGN_OR_RETURN(const auto info,
                         UnpackDetail<v1::BifurcationsInfo>(result, "bifurcations"));
  const bool has_curves = info.varied_size() > 1;
  Panel panel{.y_label = info.varied().rbegin()->name(),
              .y_range = GetVariedRange(*info.varied().rbegin())};
  if (has_curves) {
    panel.x_label = info.varied(0).name();
    panel.x_range = GetVariedRange(info.varied(0));
    AddCurves(FindTable(result, "exact_curves"), true, panel);
    AddCurves(FindTable(result, "curves"), false, panel);
  } else {
    // The scanned parameter that takes the most values.
    const auto count_values = [&](const std::string& name) {
      return GroupRows(FindTable(result, "branches"), {name}).size();
    };
    panel.x_label = std::ranges::max(info.scanned(), {}, count_values);
    AddScanContext(result, panel);
  }
  for (const v1::BifurcationPoint& point : result.points()) {
    const auto is_curve = [&](const Series& line) {
      return line.mark == Mark::kLine && line.title == FindPointStyle(GetPointKind(point)).title;
    };
    if (!IsPointSupported(point) || (GetPointStatus(point) == PointStatus::kExact &&
                                     std::ranges::any_of(panel.series, is_curve)))
      continue;
    AddPoint(point, FindQuantity(point.parameters(), panel.x_label),
             FindQuantity(point.parameters(), panel.y_label), point.varied() == panel.x_label,
             FindPointStyle(GetPointKind(point)).codimension == 2, panel);
  }
  return Figure{.panels = {std::move(panel)}, .width = 340, .height = 270};
}

absl::StatusOr<Figure> DrawOrbits(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const auto info,
                         UnpackDetail<v1::BifurcationsInfo>(request.result, "bifurcations"));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> x_channel,
                         ChooseChannels(request.options, info.variables_size(), 1));
  const v1::Table& table = FindTable(request.result, "orbits");
  Panel panel{.x_label = info.variables(x_channel[0]),
              .y_label = info.variables((x_channel[0] + 1) % info.variables_size())};
  const std::vector<double> x = GetColumn(table, panel.x_label),
                            y = GetColumn(table, panel.y_label);
  const std::vector<double> at = GetColumn(table, info.varied(0).name());
  const auto branches = GroupRows(table, {"scan", "branch"});
  ONSET_RETURN_IF_ERROR(CheckRun(request.options.run, std::ssize(branches)));

  const auto [first_row, end_row] = branches[request.options.run];
  for (const auto& [first, end] : GroupRows(table, {"scan", "branch", "orbit"})) {
    if (first < first_row || first >= end_row) continue;
    Series& orbit = panel.AddNextSeries(
        Mark::kLine, fmt::format("{} = {:.4g}", info.varied(0).name(), at[first]));
    for (int row = first; row < end; ++row) orbit.AddPoint(x[row], y[row]);
  }
  return Figure{.panels = {std::move(panel)}, .height = 260};
}

absl::StatusOr<Figure> DrawDispersion(const DrawRequest& request) {
  const v1::Table& table = FindTable(request.result, "dispersion");
  const std::vector<double> wavenumber = GetColumn(table, "wavenumber"),
                            growth = GetColumn(table, "growth");
  const auto states = GroupRows(table, {"state"});
  const int keys = FindColumn(table, "wavenumber");
  Panel panel{.x_label = "wavenumber", .y_label = "growth rate"};
  for (const auto& [first, end] : states) {
    Series& curve = panel.AddNextSeries(
        Mark::kLine, states.size() > 1 ? FormatRowTitle(table, first, keys > 1 ? 1 : 0, keys) : "");
    for (int row = first; row < end; ++row) curve.AddPoint(wavenumber[row], growth[row]);
  }
  Series& zero = panel.AddSeries(Mark::kThinLine, kGrey);
  zero.AddPoint(0, 0);
  zero.AddPoint(std::ranges::max(wavenumber), 0);
  return Figure{.panels = {std::move(panel)}};
}

}  // namespace onset::figures
