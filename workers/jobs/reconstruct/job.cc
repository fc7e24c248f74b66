// The reconstruct job: one frame's scattering features become a dataset of one image.
#include <algorithm>
#include <cmath>

#include "onset/v1/patterns.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/features/recipe.h"
#include "workers/numerics/features/reconstruction.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Spec = v1::ReconstructSpec;

constexpr int kMaxIterations = 100'000;
// The gradient and the optimiser's history take about this many times the transform's memory.
constexpr int64_t kMemoryFactor = 6;
constexpr int64_t kMaxBytes = 900'000'000;

absl::StatusOr<v1::FeatureRecipe> GetLinearRecipe(const Spec& spec, const Inputs& inputs) {
  if (spec.from().empty())
    return MakeInvalidArgumentError("from: the key is missing; it must name scattering features");
  absl::StatusOr<v1::FeatureRecipe> recipe = GetFeatureRecipe(inputs.at(spec.from()));
  if (!recipe.ok()) return AddErrorContext("from", recipe.status());
  const v1::FeaturesSpec& settings = recipe->settings();
  if (settings.kind() != v1::FeaturesSpec::SCATTERING || settings.log() || settings.pca() > 0) {
    return MakeInvalidArgumentError("from: needs scattering features, without `log` or `pca`");
  }
  return recipe;
}

absl::StatusOr<int64_t> GetFrameIndex(const Spec& spec, const v1::Runs& runs) {
  if (spec.run() < 0 || spec.run() >= runs.rows_size()) {
    return MakeInvalidArgumentError("run: {} must be from 0 to {}", spec.run(),
                                    runs.rows_size() - 1);
  }
  const int64_t last = runs.rows(spec.run()).frames() - 1;
  const int64_t frame = spec.has_frame() ? spec.frame() : last;
  if (frame < 0 || frame > last)
    return MakeInvalidArgumentError("frame: {} must be from 0 to {}", frame, last);
  return frame;
}

v1::Result MakeResult(const Spec& spec, const v1::FeatureRecipe& recipe, const v1::Runs& runs) {
  v1::DatasetInfo info;
  *info.mutable_channels() = recipe.settings().pattern_channels();
  info.set_height(recipe.height());
  info.set_width(recipe.width());
  info.set_element_type(v1::FLOAT32);
  info.set_spacing(recipe.spacing());
  info.set_frame_interval(1);
  info.set_boundary(recipe.boundary());
  v1::Result result;
  SetResultType(result, ResultType::kDataset);
  result.mutable_detail()->PackFrom(info);
  *result.mutable_runs()->mutable_parameters() = runs.parameters();
  v1::Run& run = *result.mutable_runs()->add_rows();
  *run.mutable_values() = runs.rows(spec.run()).values();
  run.set_frames(1);
  result.set_summary(fmt::format("a {}x{} image with the scattering coefficients of run {}",
                                 recipe.height(), recipe.width(), spec.run()));
  return result;
}

std::vector<ScatteringTarget> ListTargets(const v1::FeatureRecipe& recipe,
                                          const std::string& channel,
                                          std::span<const float> values) {
  std::vector<ScatteringTarget> targets;
  for (int i = 0; i < recipe.columns_size(); ++i) {
    if (recipe.columns(i).channel() != channel) continue;
    targets.push_back(
        {ListScatteringPaths(recipe.columns(i), recipe.settings().orientations()), values[i]});
    // A channel mean is the coefficient of order 0.
    if (targets.back().paths.empty()) targets.back().paths.emplace_back();
  }
  return targets;
}

class ReconstructJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const v1::FeatureRecipe recipe, GetLinearRecipe(spec, inputs));
    const v1::Runs& runs = inputs.at(spec.from()).runs();
    ONSET_RETURN_IF_ERROR(GetFrameIndex(spec, runs).status());
    if (spec.has_iterations() && (spec.iterations() < 1 || spec.iterations() > kMaxIterations)) {
      return MakeInvalidArgumentError("iterations: {} must be from 1 to {}", spec.iterations(),
                                      kMaxIterations);
    }
    const int64_t memory = kMemoryFactor * EstimateScatteringBytes(MakeScatteringOptions(recipe));
    if (memory > kMaxBytes) {
      return MakeInvalidArgumentError(
          "from: a {}x{} image needs {} MB to reconstruct, above the limit of {}", recipe.height(),
          recipe.width(), memory / 1'000'000, kMaxBytes / 1'000'000);
    }
    return JobMetadata{
        .result = MakeResult(spec, recipe, runs), .uses_seed = true, .memory_bytes = memory};
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& /*previous*/,
                                          Task& task) const override {
    ONSET_ASSIGN_OR_RETURN(const v1::FeatureRecipe recipe, GetLinearRecipe(spec, task.inputs()));
    const v1::Result& features = task.inputs().at(spec.from());
    ONSET_ASSIGN_OR_RETURN(const int64_t frame, GetFrameIndex(spec, features.runs()));
    ONSET_ASSIGN_OR_RETURN(
        const Array<float> row,
        ReadArray<float>(task, {features.id(), "values", spec.run(), 1, frame, 1}));
    if (!std::ranges::all_of(row.values, [](float x) { return std::isfinite(x); })) {
      return MakeInvalidArgumentError("frame: {} of run {} could not be measured", frame,
                                      spec.run());
    }
    ReconstructionOptions options{.scattering = MakeScatteringOptions(recipe)};
    if (spec.has_iterations()) options.max_iterations = spec.iterations();

    StagePlan stage{.result = MakeResult(spec, recipe, features.runs())};
    v1::Table& table = AddTable(stage.result, "fit", {"channel", "relative_error", "iterations"});
    table.set_finding(true);
    const auto& channels = recipe.settings().pattern_channels();
    Array<float> images({1, channels.size(), recipe.height(), recipe.width()});
    for (int i = 0; i < channels.size(); ++i) {
      const auto progress = [&](double done) {
        return task.progress()((i + done) / channels.size());
      };
      ONSET_ASSIGN_OR_RETURN(const Reconstruction reconstruction,
                             ReconstructImage(options, ListTargets(recipe, channels[i], row.values),
                                              task.random().Fork(i), progress));
      std::ranges::copy(reconstruction.image, &images.values[i * reconstruction.image.size()]);
      AddRow(table, channels[i], reconstruction.error, reconstruction.iteration_count);
    }
    ONSET_RETURN_IF_ERROR(WriteArray(task, "frames", 0, images));
    return stage;
  }
};

}  // namespace

const JobKind& GetReconstructJob() {
  static const ReconstructJob kind;
  return kind;
}

}  // namespace onset
