// The keys of an `infer` step, validated against its dataset and system.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "onset/v1/infer.pb.h"
#include "workers/jobs/job.h"
#include "workers/numerics/inverse/inference.h"
#include "workers/numerics/inverse/pinn/trainer.h"
#include "workers/results/dataset.h"

namespace onset {

struct InferPlan {
  // An error message starts with the invalid key.
  static absl::StatusOr<InferPlan> Create(const v1::InferSpec& spec, const Inputs& inputs);

  inverse::SteadyEquations MakeEquations() const { return {*system, unknown, dataset.spacing()}; }
  std::vector<std::string> GetUnknownNames() const;
  // The fields of the result's detail that are known before the fit.
  v1::FitInfo MakeFitInfo() const;
  int64_t EstimateMemoryBytes() const;

  // On the heap, so that references to it survive a move of the plan.
  std::unique_ptr<ReactionSystem> system;
  v1::DatasetInfo dataset;
  std::vector<int> unknown;
  // For each variable, the index of its channel, or -1 if it is unobserved.
  std::vector<int> channels;
  // The runs used, and every parameter's value in each, with NaN for the unknowns.
  std::vector<int64_t> runs;
  std::vector<Vector> parameters;
  // The assumptions made for unset keys.
  std::vector<std::string> notes;

  inverse::InferenceOptions options;
  // Set if the method is "pinn".
  std::optional<inverse::PinnOptions> pinn;
  int restart_count = 0;
};

// One for each of the plan's runs.
absl::StatusOr<std::vector<inverse::Pattern>> LoadPatterns(const InferPlan& plan,
                                                           const v1::Result& dataset,
                                                           ResultSource& source);

// A run's last frame, with NaN at the pixels that are masked or not finite.
absl::StatusOr<inverse::Field> ReadMaskedLastFrame(const DatasetReader& reader, int64_t run);

// The system that a step's `system` key names.
absl::StatusOr<ReactionSystem> LoadNamedSystem(const std::string& name, const Inputs& inputs);

// The finite values given under `key`, by the index of their parameter.
absl::StatusOr<std::map<int, double>> IndexParameterValues(
    const ReactionSystem& system, const std::string& key,
    const google::protobuf::RepeatedPtrField<v1::NamedNumber>& numbers);

}  // namespace onset
