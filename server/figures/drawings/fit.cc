// A pattern beside its refit, and the patterns that designs make.
#include <algorithm>
#include <cmath>

#include "onset/v1/infer.pb.h"
#include "proto/wire/tables.h"
#include "server/figures/drawings/drawings.h"

namespace onset::figures {

absl::StatusOr<Figure> DrawRefit(const DrawRequest& request) {
  ONSET_ASSIGN_OR_RETURN(const auto info, UnpackDetail<v1::FitInfo>(request.result, "fit"));
  ONSET_RETURN_IF_ERROR(CheckRun(request.options.run, info.patterns()));
  ONSET_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                         ChooseChannels(request.options, info.variables_size(), 3));
  // Each is (variable, row, column). A fit that failed, or was not checked, lacks some.
  std::vector<std::pair<std::string, Array<float>>> fields;
  for (const char* name : {"observed", "fitted", "simulated"}) {
    auto field = ReadArray<float>(request.source, {request.result.id(), name, request.options.run});
    if (absl::IsNotFound(field.status()) && !fields.empty()) continue;
    ONSET_RETURN_IF_ERROR(field.status());
    fields.emplace_back(name, *std::move(field));
  }
  Figure figure{.column_count = static_cast<int>(fields.size()), .hides_axes = true};
  for (const int variable : chosen) {
    std::optional<Interval> scale;
    for (const auto& [name, field] : fields) scale = ComputeRange(field.GetRow(variable), scale);
    for (const auto& [name, field] : fields) {
      const bool is_blank = !ComputeRange(field.GetRow(variable));
      Panel& panel = figure.panels.emplace_back(
          Panel{.title = is_blank ? "not " + name : name,
                .image = MakeImage(field.GetRow(variable), field.shape[1], field.shape[2],
                                   info.spacing(), 512),
                .has_colour_bar = name == fields.back().first,
                .colour_label = info.variables(variable)});
      panel.image->scale = scale.value_or(Interval());
    }
  }
  FitImages(figure, 170);
  return figure;
}

absl::StatusOr<Figure> DrawDesigns(const DrawRequest& request) {
  const v1::Table& table = FindTable(request.result, "designs");
  Figure figure{.hides_axes = true};
  const auto add = [&](const std::string& title, const Array<float>& field, int variable) {
    figure.panels.push_back(
        {.title = title,
         .image = MakeImage(field.GetRow(variable), field.shape[1], field.shape[2], 1, 512),
         .has_colour_bar = false});
  };
  if (const auto target = ReadArray<float>(request.source, {request.result.id(), "observed"});
      target.ok())
    add("wanted", *target, 0);
  const ArraySlice designs = {.result = request.result.id(), .name = "simulated", .count = 9};
  ONSET_RETURN_IF_ERROR(ForEachArray<float>(
      request.source, designs, [&](int64_t design, const Array<float>& field) -> absl::Status {
        ONSET_ASSIGN_OR_RETURN(const std::vector<int> variable,
                               ChooseChannels(request.options, field.row_count(), 1));
        add(fmt::format("design {}: {}", design, GetCellText(table, design, "type")), field,
            variable[0]);
        return absl::OkStatus();
      }));
  figure.column_count = std::min<int>(figure.panels.size(), 5);
  figure.width = figure.height = 140;
  return figure;
}

}  // namespace onset::figures
