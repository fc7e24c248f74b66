// Frames, montages, movies, and final patterns over the parameter plane.
#include "workers/results/dataset.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "server/figures/drawings/drawings.h"

namespace onset::figures {
namespace {

constexpr int kMaxChannels = 3;

// Selected frames of one run, as images.
class FrameSequence {
 public:
  // Up to `max_count` evenly spaced frames; if `max_count` is 1, the requested frame.
  static absl::StatusOr<FrameSequence> Load(const DrawRequest& request, int64_t max_count,
                                            int64_t max_side) {
    ONSET_ASSIGN_OR_RETURN(const DatasetReader reader,
                           DatasetReader::Open(request.source, request.result));
    const int64_t run = request.options.run;
    ONSET_RETURN_IF_ERROR(CheckRun(run, reader.runs().rows_size()));
    const int64_t frame_count = reader.runs().rows(run).frames();
    const int64_t requested = request.options.frame + (request.options.frame < 0 ? frame_count : 0);
    if (requested < 0 || requested >= frame_count) {
      return MakeInvalidArgumentError("there is no frame {}: run {} has {}, counted from 0",
                                      request.options.frame, run, frame_count);
    }
    const int64_t count = std::min(max_count, frame_count);
    std::set<int64_t> chosen;
    for (int64_t i = 0; i < count; ++i)
      chosen.insert(count == 1 ? requested : i * (frame_count - 1) / (count - 1));
    FrameSequence sequence;
    sequence.title = FormatRunTitle(reader.runs(), run);
    ONSET_RETURN_IF_ERROR(sequence.ReadFrames(reader, request.options, chosen, max_side));
    return sequence;
  }

  Panel MakePanel(size_t frame, size_t channel) const {
    Panel panel{.title = channels[channel],
                .x_label = "x",
                .y_label = "y",
                .image = images[frame][channel]};
    panel.image->scale = scales[channel].value_or(Interval());
    return panel;
  }

  Figure MakeFigure(size_t frame) const {
    Figure figure{.title = fmt::format("{};  time {:.5g}", title, times[frame]),
                  .column_count = static_cast<int>(channels.size())};
    for (size_t channel = 0; channel < channels.size(); ++channel)
      figure.panels.push_back(MakePanel(frame, channel));
    FitImages(figure, 230);
    return figure;
  }

  std::string title;
  std::vector<std::string> channels;
  std::vector<double> times;
  // (frame, channel). A channel has one colour scale throughout.
  std::vector<std::vector<Image>> images;
  std::vector<std::optional<Interval>> scales;

 private:
  absl::Status ReadFrames(const DatasetReader& reader, const PlotOptions& options,
                          const std::set<int64_t>& chosen, int64_t max_side) {
    const v1::DatasetInfo& info = reader.info();
    ONSET_ASSIGN_OR_RETURN(const std::vector<int> shown,
                           ChooseChannels(options, info.channels_size(), kMaxChannels));
    ONSET_ASSIGN_OR_RETURN(const std::vector<double> all_times, reader.ReadTimes(options.run));
    ONSET_ASSIGN_OR_RETURN(const Array<uint8_t> mask, reader.ReadMask(options.run));
    for (const int channel : shown) channels.push_back(info.channels(channel));
    scales.resize(shown.size());
    const int64_t area = info.height() * info.width();
    const auto add = [&](int64_t, int64_t frame, std::span<const float> values) {
      if (!chosen.contains(frame)) return absl::OkStatus();
      times.push_back(all_times[frame]);
      images.emplace_back();
      for (size_t i = 0; i < shown.size(); ++i) {
        std::vector<float> plane(&values[shown[i] * area], &values[shown[i] * area] + area);
        for (size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
          if (mask.values[pixel] == 0) plane[pixel] = NAN;
        }
        images.back().push_back(
            MakeImage(plane, info.height(), info.width(), info.spacing(), max_side));
        scales[i] = ComputeRange(images.back().back().pixels.values, scales[i]);
      }
      return absl::OkStatus();
    };
    // A replay goes through every frame, so it is done once.
    if (reader.is_replayed() && chosen.size() > 1)
      return reader.ForEachFrame<float>({.first_run = options.run, .run_count = 1}, add);
    for (const int64_t frame : chosen) {
      ONSET_ASSIGN_OR_RETURN(const Array<float> values,
                             reader.ReadFrame<float>(options.run, frame));
      ONSET_RETURN_IF_ERROR(add(options.run, frame, values.values));
    }
    return absl::OkStatus();
  }
};

// Equal cells along one parameter. Evenly spaced values get a cell each.
struct Bins {
  int count = 1;
  double low = 0, step = 1;

  static Bins CoverParameter(const v1::Runs& runs, int parameter, int max_count) {
    std::set<double> values;
    for (const v1::Run& run : runs.rows()) values.insert(run.values(parameter));
    const double low = *values.begin(), span = *values.rbegin() - low;
    if (std::ssize(values) > max_count) return {max_count, low, span / max_count};
    const double step = span / static_cast<double>(values.size() - 1);
    return {static_cast<int>(values.size()), low - step / 2, step};
  }
  double GetPosition(double value) const { return (value - low) / step; }
  int GetIndex(double value) const {
    return std::min(static_cast<int>(GetPosition(value)), count - 1);
  }
  double GetCentreOffset(double value) const { return GetPosition(value) - GetIndex(value) - 0.5; }
};

// The run nearest the centre of each cell that has one, by (row, column) from the top left.
std::map<std::pair<int, int>, int> ChooseRepresentativeRuns(const v1::Runs& runs,
                                                            const std::vector<int>& varied,
                                                            const Bins& x_bins,
                                                            const Bins& y_bins) {
  std::map<std::pair<int, int>, int> best;
  std::vector<double> distances;
  for (int run = 0; run < runs.rows_size(); ++run) {
    const double x = runs.rows(run).values(varied[0]);
    const double y = varied.size() > 1 ? runs.rows(run).values(varied[1]) : 0.5;
    distances.push_back(std::hypot(x_bins.GetCentreOffset(x), y_bins.GetCentreOffset(y)));
    if (!runs.rows(run).failure().empty()) continue;
    int& nearest =
        best.try_emplace({y_bins.count - 1 - y_bins.GetIndex(y), x_bins.GetIndex(x)}, run)
            .first->second;
    if (distances[run] < distances[nearest]) nearest = run;
  }
  return best;
}

}  // namespace

absl::StatusOr<Figure> DrawFrame(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const FrameSequence sequence, FrameSequence::Load(request, 1, 1024));
  return sequence.MakeFigure(0);
}

absl::StatusOr<Figure> DrawMontage(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const FrameSequence sequence, FrameSequence::Load(request, 6, 384));
  Figure figure{.title = sequence.title,
                .column_count = static_cast<int>(sequence.times.size()),
                .hides_axes = true};
  for (size_t channel = 0; channel < sequence.channels.size(); ++channel) {
    for (size_t frame = 0; frame < sequence.times.size(); ++frame) {
      Panel& panel = figure.panels.emplace_back(sequence.MakePanel(frame, channel));
      panel.colour_label =
          std::exchange(panel.title, fmt::format("time {:.5g}", sequence.times[frame]));
      panel.has_colour_bar = frame + 1 == sequence.times.size();
    }
  }
  FitImages(figure, 105);
  return figure;
}

absl::StatusOr<std::vector<Figure>> DrawMovie(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const FrameSequence sequence, FrameSequence::Load(request, 120, 256));
  std::vector<Figure> pages(sequence.times.size());
  for (size_t frame = 0; frame < pages.size(); ++frame) pages[frame] = sequence.MakeFigure(frame);
  return pages;
}

absl::StatusOr<Figure> DrawMap(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const DatasetReader reader,
                         DatasetReader::Open(request.source, request.result));
  const v1::DatasetInfo& info = reader.info();
  const v1::Runs& runs = reader.runs();
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> channel,
                         ChooseChannels(request.options, info.channels_size(), 1));
  const std::vector<int> varied = FindVariedParameters(runs);
  const bool plane = varied.size() > 1;
  const int max_count =
      plane ? std::clamp(static_cast<int>(std::ceil(std::sqrt(runs.rows_size()))), 2, 12) : 10;
  const Bins x_bins = Bins::CoverParameter(runs, varied[0], max_count);
  const Bins y_bins = plane ? Bins::CoverParameter(runs, varied[1], max_count) : Bins();
  // A tile has a blank edge.
  constexpr int kInner = 64, kTile = kInner + 4;
  Image map{.pixels = Array<float>({y_bins.count * kTile, x_bins.count * kTile}),
            .left = x_bins.low,
            .right = x_bins.low + x_bins.count * x_bins.step,
            .top = y_bins.low + y_bins.count * y_bins.step,
            .bottom = y_bins.low};
  std::ranges::fill(map.pixels.values, NAN);
  for (const auto& [cell, run] : ChooseRepresentativeRuns(runs, varied, x_bins, y_bins)) {
    ONSET_ASSIGN_OR_RETURN(const Array<float> last, reader.ReadLastFrame<float>(run));
    const Array<float> thumbnail =
        MakeImage(last.GetRow(channel[0]), info.height(), info.width(), 1, 2 * kInner).pixels;
    for (int y = 0; y < kInner; ++y) {
      float* to = &map.pixels.GetRow(cell.first * kTile + 2 + y)[cell.second * kTile + 2];
      for (int x = 0; x < kInner; ++x)
        to[x] =
            thumbnail.GetRow(y * thumbnail.row_count() / kInner)[x * thumbnail.row_size() / kInner];
    }
  }
  map.scale = ComputeRange(map.pixels.values).value_or(Interval());
  const double tile = std::min(70.0, 440.0 / std::max(x_bins.count, y_bins.count));
  Panel panel{.x_label = runs.parameters(varied[0]),
              .y_label = plane ? runs.parameters(varied[1]) : "",
              .image = std::move(map),
              .colour_label = info.channels(channel[0]) + ", last frame"};
  return Figure{
      .panels = {std::move(panel)}, .width = tile * x_bins.count, .height = tile * y_bins.count};
}

}  // namespace onset::figures
