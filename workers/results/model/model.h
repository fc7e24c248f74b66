// A result of type "model": an ensemble of vector fields learned from features.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/array.h"
#include "onset/v1/result.pb.h"
#include "proto/wire/arrays.h"
#include "workers/numerics/learning/latent/model.h"
#include "workers/numerics/model/vector_field.h"

namespace onset {

// A run of the features that a model was made from.
struct ModelRun {
  // kFailed runs ended early, or are too short, and were not used.
  enum class Role { kTrained, kHeldOut, kFailed };

  // The id of its features result, and its index there.
  int64_t source = 0;
  int64_t index = 0;
  Role role = Role::kTrained;
  std::vector<double> parameters;
  // Its first and last features; zero if it failed. For latent members, `initial_state` continues
  // with the signal's derivatives.
  std::vector<double> initial_state, final_state;
  // The parameters at each point of its ramp, or else its `parameters` alone.
  std::vector<std::vector<double>> conditions;
};

// All in the user's units. Copies share the members, which any number of threads may use.
struct Model {
  // The names of the features, and of the parameters. A parameter that is the same in every
  // training run is listed, and has no effect.
  std::vector<std::string> labels, parameters;
  // The names of the members' state: the features, or a latent model's signal and its derivatives.
  std::vector<std::string> variables;
  // Each feature's standard deviation over the training frames; positive.
  std::vector<double> state_scale;
  // The longest training run, and the median time between frames.
  double duration = 0;
  double frame_interval = 0;
  // The ids of the features results, and all their runs in order.
  std::vector<int64_t> sources;
  std::vector<ModelRun> runs;
  // Each was fitted to its own resampling of the training runs. Single images give none.
  std::vector<std::shared_ptr<const VectorField>> members;

  // Null if there is no such member, or its state is the features.
  const learning::LatentModel* GetLatentMember(int member) const;
  // The typical magnitude of each of `variables`.
  std::vector<double> GetVariableScale() const;
  // The minimum and maximum of `parameter` in the training runs.
  std::pair<double, double> GetParameterRange(int parameter) const;

  // The training run whose parameters are nearest, each normalized by its range.
  const ModelRun& FindNearestRun(std::span<const double> parameter_values) const;

  // Each parameter's median over the training runs. It is a value that some run had, so that a scan
  // of a design on a grid passes through runs.
  std::vector<double> ComputeMedianParameters() const;

  // One member's features at `times`, which ascend from that of `initial_state`: (time, feature).
  // `initial_state` is like that of a ModelRun. The rows after divergence are NaN.
  Array<double> ForecastFeatures(int member, std::span<const double> initial_state,
                                 std::span<const double> parameter_values,
                                 std::span<const double> times, double tolerance = 1e-7) const;
  // ForecastFeatures for every member.
  std::vector<Array<double>> ForecastEnsemble(std::span<const double> initial_state,
                                              std::span<const double> parameter_values,
                                              std::span<const double> times,
                                              double tolerance = 1e-7) const;
};

// Sets only `labels`, `variables` and `parameters`, so a JobMetadata result suffices.
absl::StatusOr<Model> LoadModelNames(const v1::Result& result);

absl::StatusOr<Model> LoadModel(ResultSource& source, const v1::Result& result);
// Like LoadModel, but a model without members is an InvalidArgumentError.
absl::StatusOr<Model> LoadForecastModel(ResultSource& source, const v1::Result& result);

// The dataset that one of a model's `sources` was measured from; empty for imported features.
absl::StatusOr<v1::Result> LoadSourceDataset(int64_t features, ResultSource& source);

}  // namespace onset
