#include "workers/jobs/bifurcations/refinement/steps.h"

#include "onset/v1/dataset.pb.h"
#include "onset/v1/system.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/steps.h"
#include "workers/results/model/model.h"

namespace onset {
namespace {

// A run leaves an unstable state only if it is perturbed. Used if the training runs had no noise.
constexpr double kRelativeNoise = 0.01;

// The spec that made `result`, with ids for the names of its inputs.
absl::Status ReadSpec(const v1::Result& result, google::protobuf::Message& spec) {
  const auto& ids = result.provenance().inputs();
  ONSET_ASSIGN_OR_RETURN(Step step, Step::Unpack(result.provenance().spec()));
  step.RenameInputs([&](const std::string& name) {
    return ids.contains(name) ? std::to_string(ids.at(name)) : name;
  });
  step.Pack().UnpackTo(&spec);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelOrigin> ModelOrigin::Load(const v1::Result& model, ResultSource& source) {
  ONSET_ASSIGN_OR_RETURN(const auto info, UnpackDetail<v1::ModelInfo>(model, "model"));
  ONSET_ASSIGN_OR_RETURN(const v1::Result dataset, LoadSourceDataset(info.sources(0).id(), source));
  ModelOrigin origin;
  v1::DatasetInfo detail;
  v1::SimulationRecipe recipe;
  if (!dataset.detail().UnpackTo(&detail) || !detail.recipe().UnpackTo(&recipe)) return origin;
  ONSET_RETURN_IF_ERROR(ReadSpec(dataset, origin.simulate_spec_));
  ONSET_RETURN_IF_ERROR(ReadSpec(model, origin.train_spec_));
  if (!info.members().empty()) origin.train_spec_.set_method(info.members(0).method());
  origin.resolved_spec_ = recipe.simulate();
  origin.features_id_ = std::to_string(info.sources(0).id());
  origin.parameters_ = {info.parameters().begin(), info.parameters().end()};
  return origin;
}

void ModelOrigin::AddSimulationSteps(const Batch& batch, StagePlan& next_stage) const {
  if (batch.runs.empty()) return;
  v1::SimulateSpec spec = simulate_spec_;
  spec.set_name(batch.name);
  spec.set_duration(resolved_spec_.duration() * batch.duration_factor);
  if (batch.avoids_euler && resolved_spec_.method() == v1::SimulateSpec::EULER) {
    spec.set_method(v1::SimulateSpec::MIDPOINT);
    spec.set_dt(resolved_spec_.dt());
  }
  spec.clear_samples();
  spec.clear_where();
  spec.clear_keep();
  spec.clear_runs();
  if (!batch.source_batch.empty()) {
    spec.set_from(batch.source_batch);
    spec.clear_start();
    spec.clear_start_scale();
    spec.clear_squares();
    const bool is_noiseless = resolved_spec_.noise() == 0 && resolved_spec_.relative_noise() == 0;
    spec.set_noise(batch.noise_factor * resolved_spec_.noise());
    spec.set_relative_noise(batch.noise_factor *
                            (is_noiseless ? kRelativeNoise : resolved_spec_.relative_noise()));
  }
  for (const Batch::Run& run : batch.runs) {
    v1::ListedRun& listed = *spec.add_runs();
    if (!batch.source_batch.empty()) listed.set_source(run.source);
    for (size_t i = 0; i < parameters_.size(); ++i) {
      v1::NamedNumber& parameter = *listed.add_parameters();
      parameter.set_name(parameters_[i]);
      parameter.set_value(run.parameters[i]);
    }
  }
  next_stage.steps.emplace_back().PackFrom(spec);

  v1::FeaturesSpec features;
  features.set_name(MakeFeaturesStepName(batch.name));
  features.set_from(batch.name);
  features.set_like(features_id_);
  next_stage.steps.emplace_back().PackFrom(features);
}

void ModelOrigin::AddTrainingStep(const std::string& name, const std::vector<std::string>& added,
                                  StagePlan& next_stage) const {
  v1::TrainSpec spec = train_spec_;
  spec.set_name(name);
  spec.mutable_added()->Add(added.begin(), added.end());
  next_stage.steps.emplace_back().PackFrom(spec);
}

}  // namespace onset
