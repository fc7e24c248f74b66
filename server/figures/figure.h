// A figure's content, independent of the renderer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/array.h"

namespace onset::figures {

enum class Mark {
  kLine,
  kThinLine,
  kDashed,
  kDots,
  // A wide, light line in the background.
  kStripe,
  // A symbol's shape depends on its colour. A ring is large enough to enclose a symbol.
  kSymbols,
  kRings,
  // Between `low` and `high`: a shaded band in y, or a bar in x or in y at each point.
  kBand,
  kBarsX,
  kBarsY,
};

// Colours >= 0 cycle through a colour-blind-safe palette.
inline constexpr int kColourCount = 7;
inline constexpr int kBlack = -1;
inline constexpr int kGrey = -2;

// A NaN breaks a line.
struct Series {
  Mark mark = Mark::kLine;
  int colour = 0;
  // For the legend, which lists each title once.
  std::string title;
  std::vector<double> x, y, low, high;

  void AddPoint(double at, double value);
  void AddPoint(double at, double value, double from, double to);
  void AddGap();
};

struct Interval {
  double low = 0;
  double high = 0;
};

struct Image {
  // (row, column), with row 0 at `top`. NaN is left blank.
  Array<float> pixels;
  // The outer edges.
  double left = 0, right = 1, top = 0, bottom = 1;
  // The values at the ends of the colour scale.
  Interval scale;
};

struct Label {
  double x = 0;
  double y = 0;
  std::string text;
};

struct Panel {
  std::string title, x_label, y_label;
  bool has_log_y = false;
  // From the data, if absent.
  std::optional<Interval> x_range, y_range;
  std::vector<Series> series;
  std::vector<Label> labels;
  // Shaded intervals of x, and their legend title.
  std::vector<Interval> shaded;
  std::string shaded_title;
  std::optional<Image> image;
  bool has_colour_bar = true;
  std::string colour_label;

  // The reference is valid until the next call.
  Series& AddSeries(Mark mark, int colour, const std::string& title = "");
  // Uses the next colour. `title` is omitted once the colours repeat.
  Series& AddNextSeries(Mark mark, const std::string& title);
};

struct Figure {
  std::string title;
  std::vector<Panel> panels;
  // 0 for ceil(sqrt(panels.size())).
  int column_count = 0;
  // Of a panel's plot area, in points.
  double width = 300;
  double height = 210;
  // For images with narrow gaps between them.
  bool hides_axes = false;
};

// The range of the finite `values`, extended to include `known`.
std::optional<Interval> ComputeRange(std::span<const float> values,
                                     std::optional<Interval> known = {});

// Downsamples `pixels` (height, width) by block means to at most `side` pixels on each axis.
Image MakeImage(std::span<const float> pixels, int64_t height, int64_t width, double spacing,
                int64_t side);

// Sizes the panels to the first image's aspect ratio, with `side` points on the longer side.
void FitImages(Figure& figure, double side);

}  // namespace onset::figures
