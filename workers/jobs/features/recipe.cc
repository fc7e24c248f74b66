#include "workers/jobs/features/recipe.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/str_join.h"
#include "proto/wire/tables.h"
#include "workers/jobs/spec_checks.h"
#include "workers/numerics/features/filter_bank.h"
#include "workers/results/feature_set.h"

namespace onset {
namespace {

using Spec = v1::FeaturesSpec;

constexpr int kMaxColumns = 100'000;
constexpr int kMaxComponents = 100;
constexpr int kMaxBands = 1000;
// Mirrored, in complex numbers, such an image takes 800 MB.
constexpr int64_t kMaxFourierPixels = 16'000'000;

template <typename Names>
bool ContainsName(const Names& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

template <typename Names>
absl::Status CheckChannels(const char* key, const Names& requested, const Names& known) {
  for (const std::string& channel : requested) {
    if (!ContainsName(known, channel)) {
      return MakeInvalidArgumentError("{}: there is no channel '{}' among {}", key, channel,
                                      absl::StrJoin(known, ", "));
    }
    if (std::count(requested.begin(), requested.end(), channel) > 1) {
      return MakeInvalidArgumentError("{}: '{}' is listed twice", key, channel);
    }
  }
  return absl::OkStatus();
}

// Rejects the keys that `kind` would ignore.
absl::Status CheckKeysApply(const Spec& spec, Preset preset) {
  const bool scattering = spec.kind() == Spec::KIND_UNSPECIFIED || spec.kind() == Spec::SCATTERING;
  for (const auto& [key, is_set] :
       {std::pair("select", spec.select() != Spec::SELECTION_UNSPECIFIED),
        {"scales", spec.has_scales()},
        {"orientations", spec.has_orientations()},
        {"order", spec.has_order()}}) {
    if (is_set && !scattering)
      return MakeInvalidArgumentError("{}: applies only to kind = \"scattering\"", key);
  }
  const bool top = spec.select() == Spec::TOP || (scattering && preset == Preset::kPaper &&
                                                  spec.select() == Spec::SELECTION_UNSPECIFIED);
  if (spec.has_count() && !top && spec.kind() != Spec::FOURIER) {
    return MakeInvalidArgumentError(
        "count: applies only to select = \"top\" and kind = \"fourier\"");
  }
  return absl::OkStatus();
}

Spec ApplyDefaults(const Spec& spec, Preset preset, const v1::DatasetInfo& dataset) {
  const bool paper = preset == Preset::kPaper;
  const auto longer = static_cast<int>(std::max(dataset.height(), dataset.width()));
  const auto shorter = static_cast<int>(std::min(dataset.height(), dataset.width()));
  Spec settings;
  // A single pixel has no pattern.
  settings.set_kind(longer > 1 ? Spec::SCATTERING : Spec::MEAN);
  settings.set_select(paper ? Spec::TOP : Spec::DEFAULT);
  settings.set_hidden(paper ? Spec::ZERO : Spec::IGNORE);
  settings.set_count(10);
  settings.set_orientations(8);
  settings.set_smooth(1);
  settings.set_scales(paper ? std::clamp(std::ilogb(shorter), 1, 6)
                            : ChooseScaleCount(shorter, longer));
  settings.MergeFrom(spec);

  const bool scattering = settings.kind() == Spec::SCATTERING;
  if (!scattering) settings.set_select(Spec::DEFAULT);
  if (!spec.has_order()) settings.set_order(settings.select() == Spec::DEFAULT ? 1 : 2);
  if (!spec.has_means()) settings.set_means(scattering || settings.kind() == Spec::MEAN);
  if (!spec.has_log()) settings.set_log(settings.kind() == Spec::FOURIER || (paper && scattering));
  if (spec.channels().empty()) *settings.mutable_channels() = dataset.channels();
  if (spec.pattern_channels().empty()) *settings.mutable_pattern_channels() = settings.channels();
  settings.clear_name();
  settings.clear_from();
  return settings;
}

absl::Status CheckSettings(const v1::FeatureRecipe& recipe, const v1::DatasetInfo& dataset) {
  const Spec& settings = recipe.settings();
  ONSET_RETURN_IF_ERROR(CheckChannels("channels", settings.channels(), dataset.channels()));
  ONSET_RETURN_IF_ERROR(
      CheckChannels("pattern_channels", settings.pattern_channels(), settings.channels()));
  if (settings.order() < 0 || settings.order() > 2) {
    return MakeInvalidArgumentError("order: {} must be 0, 1 or 2", settings.order());
  }
  if (settings.count() < 1 || settings.count() > kMaxBands) {
    return MakeInvalidArgumentError("count: {} must be from 1 to {}", settings.count(), kMaxBands);
  }
  if (!(settings.noise() >= 0 && settings.noise() <= 1)) {
    return MakeInvalidArgumentError("noise: {} must be from 0 to 1; it is a fraction of each value",
                                    settings.noise());
  }
  if (settings.smooth() < 1)
    return MakeInvalidArgumentError("smooth: {} must be at least 1", settings.smooth());
  if (settings.kind() == Spec::FOURIER && dataset.height() * dataset.width() > kMaxFourierPixels) {
    return MakeInvalidArgumentError(
        "kind: the images are {}x{}; fourier takes images of up to {} pixels", dataset.height(),
        dataset.width(), kMaxFourierPixels);
  }
  return settings.kind() == Spec::SCATTERING ? ValidateOptions(MakeScatteringOptions(recipe))
                                             : absl::OkStatus();
}

v1::FeatureColumn& AddColumn(v1::FeatureRecipe& recipe, const std::string& channel,
                             Spec::Kind kind) {
  v1::FeatureColumn& column = *recipe.add_columns();
  column.set_channel(channel);
  column.set_kind(kind);
  return column;
}

void AddPatternColumns(v1::FeatureRecipe& recipe, const std::string& channel) {
  const Spec& settings = recipe.settings();
  if (settings.kind() == Spec::GRADIENT) AddColumn(recipe, channel, Spec::GRADIENT);
  for (int band = 0; settings.kind() == Spec::FOURIER && band < settings.count(); ++band) {
    AddColumn(recipe, channel, Spec::FOURIER).set_band(band);
  }
  if (settings.kind() != Spec::SCATTERING) return;
  const bool averaged = settings.select() == Spec::DEFAULT;
  ScatteringOptions options = MakeScatteringOptions(recipe);
  if (averaged) options.orientation_count = 1;
  for (const ScatteringPath& path : ListPaths(options, settings.order())) {
    if (path.empty()) continue;
    v1::FeatureColumn& column = AddColumn(recipe, channel, Spec::SCATTERING);
    for (const auto [scale, orientation] : path) {
      column.add_scales(scale);
      if (!averaged) column.add_orientations(orientation);
    }
  }
}

// The default selection lists the means first; the others go channel by channel.
absl::Status AddColumns(v1::FeatureRecipe& recipe) {
  const Spec& settings = recipe.settings();
  const bool means_first = settings.select() == Spec::DEFAULT;
  for (const std::string& channel : settings.channels()) {
    if (settings.means() && means_first) AddColumn(recipe, channel, Spec::MEAN);
  }
  for (const std::string& channel : settings.channels()) {
    if (settings.means() && !means_first) AddColumn(recipe, channel, Spec::SCATTERING);
    if (ContainsName(settings.pattern_channels(), channel)) AddPatternColumns(recipe, channel);
    if (recipe.columns_size() > kMaxColumns) {
      return MakeInvalidArgumentError(
          "these settings give at least {} columns; the limit is {}, so use fewer channels or "
          "orientations",
          recipe.columns_size(), kMaxColumns);
    }
  }
  int count = recipe.columns_size();
  if (count == 0)
    return MakeInvalidArgumentError(
        "means: the value is false, so there is nothing to measure; expected at least 1 column");
  if (settings.select() == Spec::TOP) {
    if (settings.count() > count) {
      return MakeInvalidArgumentError("count: {} exceeds the {} coefficients", settings.count(),
                                      count);
    }
    count = settings.count();
  }
  if (settings.pca() < 0 || settings.pca() > std::min(count, kMaxComponents)) {
    return MakeInvalidArgumentError("pca: {} must be from 0 to {}", settings.pca(),
                                    std::min(count, kMaxComponents));
  }
  return absl::OkStatus();
}

// Only for recordings with conditions, and where the user left the choice of features open. A
// simulation's features must not depend on where in the image a pattern happens to lie.
void AddCandidates(const Spec& spec, const v1::DatasetInfo& dataset, const v1::Runs& runs,
                   v1::FeatureRecipe& recipe) {
  constexpr int kMinSide = 8;
  constexpr int kMinFrameCount = 32;
  const Spec& settings = recipe.settings();
  const auto is_long = [](const v1::Run& run) { return run.frames() >= kMinFrameCount; };
  if (spec.kind() != Spec::KIND_UNSPECIFIED || settings.select() != Spec::DEFAULT ||
      settings.log() || settings.pca() > 0 || settings.last() || dataset.has_recipe() ||
      runs.parameters().empty() || std::min(dataset.height(), dataset.width()) < kMinSide ||
      std::ranges::none_of(runs.rows(), is_long)) {
    return;
  }
  for (const std::string& channel : settings.pattern_channels()) {
    for (int region = 0; region < kRegionCount; ++region) {
      v1::FeatureColumn& column = *recipe.add_candidates();
      column.set_channel(channel);
      column.set_kind(Spec::MEAN);
      column.set_region(region);
    }
  }
}

absl::StatusOr<v1::FeatureRecipe> InheritRecipe(const Spec& spec, const v1::Result& other,
                                                const v1::DatasetInfo& dataset) {
  std::vector<const google::protobuf::FieldDescriptor*> is_set;
  Spec::GetReflection()->ListFields(spec, &is_set);
  for (const auto* field : is_set) {
    const std::string key(field->name());
    if (key != "name" && key != "from" && key != "like" && key != "last") {
      return MakeInvalidArgumentError(
          "{}: cannot be given with `like`, which supplies all the settings", key);
    }
  }
  absl::StatusOr<v1::FeatureRecipe> recipe = GetFeatureRecipe(other);
  if (!recipe.ok()) return AddErrorContext("like", recipe.status());
  recipe->mutable_settings()->set_last(spec.last());
  const Spec::Kind kind = recipe->settings().kind();
  if ((kind == Spec::SCATTERING || kind == Spec::FOURIER) &&
      recipe->spacing() != dataset.spacing()) {
    return MakeInvalidArgumentError(
        "like: its pixels have a side of {} and these of {}, so their scales differ",
        recipe->spacing(), dataset.spacing());
  }
  if (kind == Spec::FOURIER &&
      (recipe->height() != dataset.height() || recipe->width() != dataset.width())) {
    return MakeInvalidArgumentError(
        "like: its Fourier bands are those of {}x{} images, but these are {}x{}", recipe->height(),
        recipe->width(), dataset.height(), dataset.width());
  }
  return recipe;
}

std::string MakeLabel(const v1::FeatureColumn& column, int orientations) {
  if (column.has_region()) return column.channel() + "_local";
  if (column.kind() == Spec::MEAN) return column.channel() + "_mean";
  if (column.kind() == Spec::GRADIENT) return column.channel() + "_gradient";
  if (column.kind() == Spec::FOURIER)
    return fmt::format("{}_band{}", column.channel(), column.band());
  std::string label = fmt::format("{}_order{}", column.channel(), column.scales_size());
  for (int i = 0; i < column.scales_size(); ++i) {
    label += fmt::format("_scale{}", column.scales(i));
    if (column.orientations().empty()) continue;
    const double half_turns =
        GetWaveletAngle(column.orientations(i), orientations) / std::numbers::pi;
    label += fmt::format("_angle{:.4g}", 180 * (half_turns < 0 ? half_turns + 1 : half_turns));
  }
  return label;
}

Feature::Measure GetMeasure(const v1::FeatureColumn& column) {
  const Spec::Kind kind = column.kind();
  if (column.has_region()) return Feature::Measure::kRegionMean;
  if (kind == Spec::MEAN) return Feature::Measure::kMean;
  if (kind == Spec::GRADIENT) return Feature::Measure::kGradient;
  return kind == Spec::FOURIER ? Feature::Measure::kBand : Feature::Measure::kScattering;
}

}  // namespace

absl::StatusOr<v1::FeatureRecipe> PlanRecipe(const Spec& spec, const Inputs& inputs) {
  ONSET_ASSIGN_OR_RETURN(const v1::DatasetInfo dataset, GetInputDatasetInfo(spec.from(), inputs));
  v1::FeatureRecipe recipe;
  if (spec.like().empty()) {
    ONSET_ASSIGN_OR_RETURN(const Preset preset, ParsePreset(spec.preset()));
    ONSET_RETURN_IF_ERROR(CheckKeysApply(spec, preset));
    *recipe.mutable_settings() = ApplyDefaults(spec, preset, dataset);
  } else {
    ONSET_ASSIGN_OR_RETURN(recipe, InheritRecipe(spec, inputs.at(spec.like()), dataset));
  }
  recipe.set_height(static_cast<int>(dataset.height()));
  recipe.set_width(static_cast<int>(dataset.width()));
  recipe.set_boundary(dataset.boundary());
  recipe.set_spacing(dataset.spacing());
  ONSET_RETURN_IF_ERROR(CheckSettings(recipe, dataset));
  if (spec.like().empty()) {
    ONSET_RETURN_IF_ERROR(AddColumns(recipe));
    AddCandidates(spec, dataset, inputs.at(spec.from()).runs(), recipe);
  }
  return recipe;
}

absl::StatusOr<v1::FeatureRecipe> GetFeatureRecipe(const v1::Result& features) {
  ONSET_ASSIGN_OR_RETURN(const v1::FeaturesInfo info, GetFeaturesInfo(features));
  v1::FeatureRecipe recipe;
  if (!info.recipe().UnpackTo(&recipe)) {
    return MakeInvalidArgumentError("these features were imported, not measured from images");
  }
  return recipe;
}

bool IsChannelMean(const v1::FeatureColumn& column) {
  return (column.kind() == Spec::MEAN && !column.has_region()) ||
         (column.kind() == Spec::SCATTERING && column.scales().empty());
}

bool NeedsRanking(const v1::FeatureRecipe& recipe) {
  return recipe.settings().select() == Spec::TOP &&
         recipe.columns_size() > recipe.settings().count();
}

std::vector<std::string> MakeFeatureLabels(const v1::FeatureRecipe& recipe) {
  const Spec& settings = recipe.settings();
  std::vector<std::string> labels;
  if (settings.pca() > 0 || NeedsRanking(recipe)) {
    labels.resize(settings.pca() > 0 ? settings.pca() : settings.count());
    for (size_t i = 0; i < labels.size(); ++i) {
      labels[i] = fmt::format("{}{}", settings.pca() > 0 ? "pc" : "top", i + 1);
    }
    return labels;
  }
  for (int i = 0; i < recipe.columns_size(); ++i) {
    const bool log = settings.log() && (recipe.floors().empty() || recipe.floors(i) > 0);
    labels.push_back((log ? "log_" : "") + MakeLabel(recipe.columns(i), settings.orientations()));
  }
  return labels;
}

ScatteringOptions MakeScatteringOptions(const v1::FeatureRecipe& recipe) {
  return {.height = recipe.height(),
          .width = recipe.width(),
          .boundary = recipe.boundary() == v1::PERIODIC ? Boundary::kPeriodic : Boundary::kReflect,
          .scale_count = recipe.settings().scales(),
          .orientation_count = recipe.settings().orientations()};
}

std::vector<ScatteringPath> ListScatteringPaths(const v1::FeatureColumn& column, int orientations) {
  if (column.kind() != Spec::SCATTERING) return {};
  const bool averaged = column.orientations().empty();
  std::vector<ScatteringPath> paths = {{}};
  for (int i = 0; i < column.scales_size(); ++i) {
    for (const ScatteringPath& prefix : std::exchange(paths, {})) {
      for (int orientation_index = 0; orientation_index < (averaged ? orientations : 1);
           ++orientation_index) {
        paths.push_back(prefix);
        paths.back().push_back(
            {column.scales(i), averaged ? orientation_index : column.orientations(i)});
      }
    }
  }
  return paths;
}

int FindChannelIndex(const v1::DatasetInfo& dataset, const std::string& channel) {
  const auto& channels = dataset.channels();
  return static_cast<int>(std::find(channels.begin(), channels.end(), channel) - channels.begin());
}

absl::StatusOr<Measurer> MakeMeasurer(const v1::FeatureRecipe& recipe,
                                      const v1::DatasetInfo& dataset) {
  const Spec& settings = recipe.settings();
  std::vector<Feature> features;
  auto columns = recipe.columns();
  columns.MergeFrom(recipe.candidates());
  for (const v1::FeatureColumn& column : columns) {
    features.push_back({.channel = FindChannelIndex(dataset, column.channel()),
                        .measure = GetMeasure(column),
                        .paths = ListScatteringPaths(column, settings.orientations()),
                        .band = column.band(),
                        .region = column.region()});
  }
  return Measurer::Create({.scattering = MakeScatteringOptions(recipe),
                           .spacing = recipe.spacing(),
                           .band_count = settings.count(),
                           .zero_hidden = settings.hidden() == Spec::ZERO},
                          std::move(features));
}

}  // namespace onset
