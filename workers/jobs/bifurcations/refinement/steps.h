// The steps that refinement submits, derived from the specs that produced the model.
#pragma once

#include <string>
#include <vector>

#include "onset/v1/features.pb.h"
#include "onset/v1/simulate.pb.h"
#include "onset/v1/train.pb.h"
#include "workers/jobs/job.h"
#include "workers/numerics/linalg/matrix.h"

namespace onset {

// Runs to simulate, and their settings relative to the training runs.
struct Batch {
  struct Run {
    // In the model's order.
    Vector parameters;
    // The index in `source_batch` of the run whose last frame is the initial state.
    int64_t source = 0;
  };

  // The name of the simulate step; MakeFeaturesStepName gives that of its features.
  std::string name;
  // The batch that the runs restart from, or empty for fresh initial states.
  std::string source_batch;
  // Multiples of the training runs' duration and, for restarts, of their initial noise.
  double duration_factor = 1;
  double noise_factor = 1;
  // Replaces Euler's method, which destabilises every oscillation, with the midpoint rule.
  bool avoids_euler = false;
  std::vector<Run> runs;
};

inline std::string MakeFeaturesStepName(const std::string& batch) { return batch + ".features"; }

// The specs that produced a model. Of several sources, only the first is used.
class ModelOrigin {
 public:
  static absl::StatusOr<ModelOrigin> Load(const v1::Result& model, ResultSource& source);

  // Required by AddSimulationSteps and AddTrainingStep.
  bool is_simulated() const { return !simulate_spec_.system().empty(); }

  // Adds the steps that simulate and measure `batch`, if it has runs.
  void AddSimulationSteps(const Batch& batch, StagePlan& next_stage) const;
  // Adds the step `name`, which repeats the training, by the same method, with the features steps
  // `added`.
  void AddTrainingStep(const std::string& name, const std::vector<std::string>& added,
                       StagePlan& next_stage) const;

 private:
  // The user's specs, with input names replaced by result ids.
  v1::SimulateSpec simulate_spec_;
  v1::TrainSpec train_spec_;
  // `simulate_spec_` with its defaults filled in.
  v1::SimulateSpec resolved_spec_;
  std::string features_id_;
  std::vector<std::string> parameters_;
};

}  // namespace onset
