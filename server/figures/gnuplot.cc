#include "server/figures/gnuplot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/subprocess.h"
#include "proto/wire/arrays.h"

namespace onset::figures {
namespace {

constexpr const char* kShade = "#ececec";
// Points for each letter of a legend.
constexpr double kLetterWidth = 6.6;

// The colour scale is viridis.
constexpr std::string_view kStyle = R"(
set border lw 0.8 lc rgb "#333333"
set tics out nomirror scale 0.5 textcolor rgb "#333333"
set format xy "%g"
set format cb "%.3g"
set errorbars 0.7
set clip two
set palette defined (0 "#440154", 1 "#472d7b", 2 "#3b528b", 3 "#2c728e", 4 "#21918c", \
                     5 "#28ae80", 6 "#5ec962", 7 "#addc30", 8 "#fde725")
)";

// Every byte as an octal escape, so that no text is ever read as script.
std::string QuoteText(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) quoted += fmt::format("\\{:03o}", byte < ' ' ? ' ' : byte);
  return quoted + '"';
}

// Okabe and Ito's palette, without its yellow.
std::string GetColourCode(int colour) {
  constexpr std::array<const char*, kColourCount> kColours = {
      "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
  return colour == kBlack  ? "#000000"
         : colour == kGrey ? "#b0b0b0"
                           : kColours[colour % kColours.size()];
}

std::string FormatStyle(const Series& series) {
  // A circle, a square, two triangles and a diamond.
  constexpr std::array kSymbols = {7, 5, 9, 11, 13};
  const int symbol = kSymbols[std::max(series.colour, 0) % kSymbols.size()];
  const std::string colour = fmt::format("lc rgb \"{}\"", GetColourCode(series.colour));
  switch (series.mark) {
    case Mark::kLine:
      return "lines lw 1.7 " + colour;
    case Mark::kThinLine:
      return "lines lw 0.7 " + colour;
    case Mark::kDashed:
      return "lines lw 1.5 dt (4 * dash, 3 * dash) " + colour;
    case Mark::kDots:
      return "points pt 7 ps 0.35 * size " + colour;
    case Mark::kStripe:
      return fmt::format("lines lw 7 lc rgb \"{}\"", kShade);
    case Mark::kSymbols:
      return fmt::format("points pt {} ps 0.8 * size {}", symbol, colour);
    case Mark::kRings:
      return "points pt 6 ps 1.5 * size " + colour;
    case Mark::kBand:
      return "filledcurves fs transparent solid 0.25 noborder " + colour;
    case Mark::kBarsX:
      return "xerrorbars pt -1 " + colour;
    case Mark::kBarsY:
      return "yerrorbars pt -1 " + colour;
  }
  return "";
}

// An end of an axis that has no width is moved, and a margin is left at both.
Interval PadRange(Interval range, double margin) {
  const double size = std::max(std::abs(range.low), std::abs(range.high));
  if (range.high - range.low <= 1e-6 * size) {
    const double half = size > 0 ? 0.05 * size : 1;
    return {range.low - half, range.high + half};
  }
  return {range.low - margin * (range.high - range.low),
          range.high + margin * (range.high - range.low)};
}

// Along x or y, in the units of the axis: decades, if it is logarithmic.
Interval ComputeExtent(const Panel& panel, bool along_x) {
  Interval range = {INFINITY, -INFINITY};
  const auto include = [&](const std::vector<double>& values) {
    for (double value : values) {
      if (!along_x && panel.has_log_y) value = std::log10(value);
      if (std::isfinite(value)) range = {std::min(range.low, value), std::max(range.high, value)};
    }
  };
  bool lines = false;
  for (const Series& series : panel.series) {
    lines |= series.mark == Mark::kLine || series.mark == Mark::kThinLine ||
             series.mark == Mark::kDashed;
    include(along_x ? series.x : series.y);
    if (along_x ? series.mark != Mark::kBarsX
                : series.mark != Mark::kBand && series.mark != Mark::kBarsY)
      continue;
    include(series.low);
    include(series.high);
  }
  return range.low > range.high ? Interval{0, 1} : PadRange(range, along_x && lines ? 0.01 : 0.06);
}

// A round step that gives a tick about every `gap` points.
double ChooseTickStep(Interval range, double points, double gap) {
  const double rough = std::abs(range.high - range.low) / std::max(points / gap, 3.0);
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  return decade * (rough > 7 * decade     ? 10
                   : rough > 3.2 * decade ? 5
                   : rough > 1.4 * decade ? 2
                                          : 1);
}

// The titled series and shades of all panels, each once, as items of a plot command.
std::vector<std::string> MakeLegend(const Figure& figure, size_t& max_title_length) {
  std::vector<std::string> entries;
  std::set<std::string> seen = {""};
  const auto add = [&](const std::string& title, const std::string& style) {
    if (!seen.insert(title).second) return;
    max_title_length = std::max(max_title_length, title.size());
    entries.push_back(fmt::format("keyentry with {} title {}", style, QuoteText(title)));
  };
  for (const Panel& panel : figure.panels) {
    for (const Series& series : panel.series) {
      if (!series.x.empty()) add(series.title, FormatStyle(series));
    }
    if (!panel.shaded.empty())
      add(panel.shaded_title, fmt::format("boxes fs solid noborder lc rgb \"{}\"", kShade));
  }
  return entries;
}

// Positions on the page, in points from its top left corner.
struct PageLayout {
  explicit PageLayout(const Figure& figure) {
    const auto count = static_cast<int>(figure.panels.size());
    column_count = figure.column_count > 0 ? figure.column_count
                                           : static_cast<int>(std::ceil(std::sqrt(count)));
    const bool has_titles = !std::ranges::all_of(figure.panels, &std::string::empty, &Panel::title);
    const bool has_bars = std::ranges::any_of(
        figure.panels, [](const Panel& one) { return one.image && one.has_colour_bar; });
    const double side = figure.hides_axes ? 8 : 80;
    const double above = has_titles ? (figure.hides_axes ? 22 : 28) : 12;
    step_x = figure.width + side + (figure.hides_axes ? 0 : has_bars ? 70 : 10);
    step_y = figure.height + above + (figure.hides_axes ? 2 : 42);
    left = side;
    top = above + (figure.title.empty() ? 0 : 24);
    size_t max_title_length = 0;
    legend = MakeLegend(figure, max_title_length);
    legend_left = column_count * step_x;
    width = legend_left + (figure.hides_axes ? (has_bars ? 84 : 8) : 0) +
            (legend.empty()
                 ? 0
                 : 48 + kLetterWidth * static_cast<double>(std::min<size_t>(max_title_length, 40)));
    height = top - above + std::ceil(static_cast<double>(count) / column_count) * step_y + 4;
  }

  int column_count;
  double left, top, step_x, step_y, width, height, legend_left;
  std::vector<std::string> legend;
};

// A gnuplot script, and the pixels that it reads from /dev/fd/3.
class Script {
 public:
  // Pixels are repeated until an image has about `min_side` on each axis.
  explicit Script(int64_t min_side) : min_side_(min_side) {}

  template <typename... Args>
  void AddLine(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  void AddPage(const Figure& figure) {
    const PageLayout page(figure);
    AddLine("set multiplot");
    for (int i = 0; i < std::ssize(figure.panels); ++i) {
      AddLine("reset{}", kStyle);
      const int row = i / page.column_count;
      const double left = page.left + (i % page.column_count) * page.step_x;
      const double bottom = page.height - page.top - row * page.step_y - figure.height;
      AddLine("set lmargin at screen {}; set rmargin at screen {}", left / page.width,
              (left + figure.width) / page.width);
      AddLine("set bmargin at screen {}; set tmargin at screen {}", bottom / page.height,
              (bottom + figure.height) / page.height);
      AddLine("set colorbox user origin screen {}, {} size screen {}, {}",
              (left + figure.width + 7) / page.width, bottom / page.height, 9 / page.width,
              figure.height / page.height);
      const Panel& panel = figure.panels[i];
      AddLine("set label {} at screen {}, {} center", QuoteText(panel.title),
              (left + figure.width / 2) / page.width, (bottom + figure.height + 10) / page.height);
      if (i == 0)
        AddLine("set label {} at screen {}, {} left", QuoteText(figure.title),
                page.left / page.width, 1 - 14 / page.height);
      SetAxes(figure, panel);
      std::vector<std::string> items = AddPlotItems(panel);
      if (i + 1 == std::ssize(figure.panels)) {
        AddLine("set key at screen {}, {} left top Left reverse samplen 2 spacing 1.25",
                page.legend_left / page.width, 1 - page.top / page.height);
        items.insert(items.end(), page.legend.begin(), page.legend.end());
      }
      // The first item lets a panel with no data be drawn.
      AddLine("plot NaN notitle{}{}", items.empty() ? "" : ", ", absl::StrJoin(items, ", "));
    }
    AddLine("unset multiplot");
  }

  absl::StatusOr<std::string> Run() const {
    return RunSubprocess({"gnuplot", "--default-settings", "/dev/stdin"}, text_, pixels_);
  }

 private:
  void SetAxes(const Figure& figure, const Panel& panel) {
    Interval x = panel.x_range ? PadRange(*panel.x_range, 0) : ComputeExtent(panel, true);
    Interval y = panel.y_range ? PadRange(*panel.y_range, 0) : ComputeExtent(panel, false);
    if (const auto& image = panel.image) {
      x = {image->left, image->right};
      y = {image->bottom, image->top};
      const Interval scale = PadRange(image->scale, 0);
      AddLine("set cbrange [{:e}:{:e}]; set cbtics {:e}; set format cb \"%g\"", scale.low,
              scale.high, ChooseTickStep(scale, figure.height, 40));
      AddLine("set cblabel {}{}", QuoteText(panel.colour_label),
              panel.has_colour_bar ? "" : "; unset colorbox");
    } else {
      AddLine("set border 3 lw 0.8 lc rgb \"#333333\"");
    }
    AddLine("set xtics {:e} offset 0, 0.35; set ytics {:e} offset 0.4, 0",
            ChooseTickStep(x, figure.width, 60), ChooseTickStep(y, figure.height, 42));
    if (panel.has_log_y) {
      y = {std::pow(10, std::floor(y.low)), std::pow(10, std::ceil(y.high))};
      AddLine("set logscale y; set ytics autofreq");
    }
    AddLine("set xrange [{:.15e}:{:.15e}]; set yrange [{:.15e}:{:.15e}]", x.low, x.high, y.low,
            y.high);
    AddLine("set xlabel {} offset 0, 0.7; set ylabel {} offset 0.4, 0", QuoteText(panel.x_label),
            QuoteText(panel.y_label));
    if (panel.y_label.empty()) AddLine("unset ytics");
    if (figure.hides_axes) AddLine("unset xtics; unset ytics; unset xlabel; unset ylabel");
    for (const Interval& span : panel.shaded) {
      AddLine(
          "set object rect from {:e}, graph 0 to {:e}, graph 1 behind clip fs solid noborder fc "
          "rgb \"{}\"",
          span.low, span.high, kShade);
    }
    AddLabels(figure, panel.labels, x, y);
  }

  // Each goes to the first corner of its point that is inside the panel and free, if there is one.
  void AddLabels(const Figure& figure, const std::vector<Label>& labels, Interval x, Interval y) {
    std::vector<std::pair<double, double>> occupied;
    for (const Label& label : labels) {
      for (const auto& [dx, dy] : {std::pair(-13, 10), {13, -10}, {13, 10}, {-13, -10}}) {
        const double across = (label.x - x.low) / (x.high - x.low) * figure.width + dx;
        const double up = (label.y - y.low) / (y.high - y.low) * figure.height + dy;
        const auto is_near = [&](const auto& other) {
          return std::abs(other.first - across) < 20 && std::abs(other.second - up) < 12;
        };
        const bool inside = across > 8 && across < figure.width + 4 && up > 6 && up < figure.height;
        if (!inside || std::ranges::any_of(occupied, is_near)) continue;
        occupied.emplace_back(across, up);
        AddLine("set label {} at graph {}, {} center front", QuoteText(label.text),
                across / figure.width, up / figure.height);
        break;
      }
    }
  }

  std::vector<std::string> AddPlotItems(const Panel& panel) {
    std::vector<std::string> items;
    if (panel.image) items.push_back(AddImageItem(*panel.image));
    for (const Series& series : panel.series) {
      if (series.x.empty()) continue;
      AddLine("$data{} << END", items.size());
      for (size_t i = 0; i < series.x.size(); ++i) {
        if (std::isfinite(series.x[i] + series.y[i] + series.low[i] + series.high[i])) {
          AddLine("{:.9g} {:.9g} {:.9g} {:.9g}", series.x[i], series.y[i], series.low[i],
                  series.high[i]);
        } else {
          AddLine("");
        }
      }
      AddLine("END");
      const bool has_bars = series.mark == Mark::kBarsX || series.mark == Mark::kBarsY;
      const char* columns = has_bars ? "1:2:3:4" : series.mark == Mark::kBand ? "1:3:4" : "1:2";
      items.push_back(fmt::format("$data{} using {} with {} notitle", items.size(), columns,
                                  FormatStyle(series)));
    }
    return items;
  }

  std::string AddImageItem(const Image& image) {
    const int64_t rows = image.pixels.row_count(), columns = image.pixels.row_size();
    const int64_t down = std::max<int64_t>(min_side_ / rows, 1),
                  across = std::max<int64_t>(min_side_ / columns, 1);
    const size_t start = pixels_.size();
    for (int64_t y = 0; y < rows * down; ++y) {
      const std::span<const float> row = image.pixels.GetRow(y / down);
      for (int64_t x = 0; x < columns * across; ++x)
        pixels_ += ViewBytes(row.subspan(x / across, 1));
    }
    const double dx = (image.right - image.left) / static_cast<double>(columns * across);
    const double dy = (image.bottom - image.top) / static_cast<double>(rows * down);
    return fmt::format(
        "'/dev/fd/3' binary skip={} array=({},{}) format='%float32' dx={:.15e} dy={:.15e} {} "
        "origin=({:.15e},{:.15e}) with image notitle",
        start, columns * across, rows * down, dx, std::abs(dy), dy < 0 ? "flipy" : "",
        image.left + dx / 2, std::min(image.top, image.bottom) + std::abs(dy) / 2);
  }

  int64_t min_side_;
  std::string text_;
  std::string pixels_;
};

absl::StatusOr<std::string> EncodeMovie(const std::string& images, FileFormat format) {
  std::vector<std::string> command = {"ffmpeg",   "-v",         "error", "-y", "-f",
                                      "png_pipe", "-framerate", "12",    "-i", "pipe:0"};
  if (format == FileFormat::kGif) {
    command.insert(command.end(),
                   {"-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"});
  } else {
    command.insert(command.end(), {"-pix_fmt", "yuv420p", "-crf", "18"});
  }
  command.insert(command.end(), {"-f", kFileFormatNames.Format(format), "/dev/stdout"});
  return RunSubprocess(command, images);
}

}  // namespace

absl::StatusOr<std::string> RenderPages(std::span<const Figure> pages, FileFormat format) {
  const bool is_movie = IsMovie(format);
  const PageLayout page(pages[0]);
  // Viewers of vector formats blur a small image when they enlarge it.
  Script script(format == FileFormat::kSvg || format == FileFormat::kPdf ? 256 : 1);
  script.AddLine("set encoding utf8");
  // `size` and `dash` make symbols and dashes alike on all terminals.
  if (format == FileFormat::kSvg) {
    script.AddLine(
        R"(size = 1; dash = 2; set terminal svg size {:.0f}, {:.0f} noenhanced font "Helvetica,11" background "white")",
        page.width, page.height);
  } else if (format == FileFormat::kPdf) {
    script.AddLine(
        R"(size = 1; dash = 3; set terminal pdfcairo size {}in, {}in noenhanced font "Helvetica,11" fontscale 0.72 linewidth 1.8)",
        page.width / 72, page.height / 72);
  } else {
    // Pixels for each point. Video needs an even size.
    const double zoom = is_movie ? 1.5 : 3;
    script.AddLine(
        R"(size = {2} * 1.2; dash = 3; set terminal pngcairo size {0}, {1} noenhanced font "Helvetica,11" fontscale {2} * 0.72 linewidth {2})",
        2 * std::lround(page.width * zoom / 2), 2 * std::lround(page.height * zoom / 2), zoom);
  }
  for (const Figure& figure : pages) script.AddPage(figure);
  ONSET_ASSIGN_OR_RETURN(std::string drawn, script.Run());
  return is_movie ? EncodeMovie(drawn, format) : std::move(drawn);
}

}  // namespace onset::figures
