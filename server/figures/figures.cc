#include "server/figures/figures.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/atomic_file.h"
#include "server/figures/drawings/drawings.h"
#include "server/figures/gnuplot.h"
#include "workers/results/result_type.h"

namespace onset {
namespace figures {
namespace {

bool HasMultipleFrames(const v1::Result& result) {
  return std::ranges::any_of(result.runs().rows(),
                             [](const v1::Run& run) { return run.frames() > 1; });
}

bool IsSweep(const v1::Result& result) { return !FindVariedParameters(result.runs()).empty(); }

struct FigureKind {
  ResultType type;
  const char* name;
  absl::StatusOr<Figure> (*draw)(const DrawRequest&);
  // What the result must have, if anything: a table with rows, or a property.
  const char* table = nullptr;
  bool (*precondition)(const v1::Result&) = nullptr;

  bool CanDraw(const v1::Result& result) const {
    return GetResultType(result) == type &&
           (table == nullptr || !FindTable(result, table).rows().empty()) &&
           (precondition == nullptr || precondition(result));
  }
};

constexpr auto kKinds = std::to_array<FigureKind>({
    {ResultType::kDataset, "frame", DrawFrame},
    {ResultType::kDataset, "montage", DrawMontage, nullptr, HasMultipleFrames},
    {ResultType::kDataset, "map", DrawMap, nullptr, IsSweep},
    {ResultType::kFeatures, "series", DrawSeries},
    {ResultType::kFeatures, "range", DrawRange, nullptr, IsSweep},
    {ResultType::kModel, "forecast", DrawModelForecast, "errors"},
    {ResultType::kModel, "loss", DrawLoss, "losses"},
    {ResultType::kForecast, "forecast", DrawForecast, "forecast"},
    {ResultType::kBifurcations, "plane", DrawPlane, nullptr, HasPlane},
    {ResultType::kBifurcations, "recordings", DrawRecordings, "recordings"},
    {ResultType::kBifurcations, "diagram", DrawDiagram, "branches"},
    {ResultType::kBifurcations, "orbits", DrawOrbits, "orbits"},
    {ResultType::kStability, "dispersion", DrawDispersion, "dispersion"},
    {ResultType::kFit, "refit", DrawRefit},
    {ResultType::kFit, "loss", DrawLoss, "losses"},
    {ResultType::kDesign, "designs", DrawDesigns, "designs"},
    {ResultType::kClasses, "map", DrawClassMap, "runs"},
    {ResultType::kClasses, "components", DrawComponents, "runs"},
    {ResultType::kScales, "scales", DrawScales, "scales"},
});

absl::StatusOr<std::vector<Figure>> DrawPages(const DrawRequest& request, FileFormat format) {
  const auto& [source, result, options] = request;
  if (IsMovie(format)) {
    if (GetResultType(result) == ResultType::kDataset &&
        (options.figure.empty() || options.figure == "frame"))
      return DrawMovie(request);
    return MakeInvalidArgumentError(
        "the format is '{}', but only the frames of a dataset make a movie; draw this as SVG, PNG "
        "or PDF",
        options.format);
  }

  for (const FigureKind& kind : kKinds) {
    if (!kind.CanDraw(result) || (!options.figure.empty() && options.figure != kind.name)) continue;
    ONSET_ASSIGN_OR_RETURN(Figure figure, kind.draw(request));
    return std::vector{std::move(figure)};
  }
  const std::vector<std::string> names = ListFigures(result);
  if (names.empty()) return MakeInvalidArgumentError("this {} has nothing to draw", result.type());
  return MakeInvalidArgumentError("there is no figure '{}'; this result has {}", options.figure,
                                  absl::StrJoin(names, ", "));
}

}  // namespace
}  // namespace figures

std::vector<std::string> ListFigures(const v1::Result& result) {
  std::vector<std::string> names;
  for (const figures::FigureKind& kind : figures::kKinds) {
    if (kind.CanDraw(result)) names.emplace_back(kind.name);
  }
  return names;
}

absl::StatusOr<std::string> PlotResult(ResultSource& source, const v1::Result& result,
                                       const PlotOptions& options) {
  const std::optional<figures::FileFormat> format = figures::kFileFormatNames.Parse(options.format);
  if (!format) {
    return MakeInvalidArgumentError("the format is '{}', but must be svg, png, pdf, gif or mp4",
                                    options.format);
  }
  ONSET_ASSIGN_OR_RETURN(const std::vector<figures::Figure> pages,
                         figures::DrawPages({source, result, options}, *format));
  return figures::RenderPages(pages, *format);
}

absl::Status PlotToFile(ResultSource& source, const v1::Result& result,
                        const std::filesystem::path& path, PlotOptions options) {
  options.format = absl::AsciiStrToLower(path.extension().string().erase(0, 1));
  ONSET_ASSIGN_OR_RETURN(const std::string bytes, PlotResult(source, result, options));
  return ReplaceFile(path, bytes);
}

}  // namespace onset
