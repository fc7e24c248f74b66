// The tasks that train the restarts of a physics-informed network, and their outputs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "workers/jobs/infer/plan.h"
#include "workers/numerics/inverse/pinn/restarts.h"

namespace onset {

// Trains from the task's checkpoint, if it has one. Returns a serialised v1::PinnCheckpoint.
absl::StatusOr<std::string> RunPinnRestart(const InferPlan& plan, const inverse::Problem& problem,
                                           int restart, Task& task);

class PinnRestarts {
 public:
  // Fails if every restart failed. `plan` must outlive the result.
  static absl::StatusOr<PinnRestarts> ParseOutputs(const InferPlan& plan,
                                                   std::span<const std::string> outputs);

  void OverrideEstimate(const inverse::Problem& problem, inverse::Inference& inference) const {
    inverse::ApplyPinnRestarts(problem, *plan_->pinn, restarts_, inference);
  }
  // Adds the tables "restarts" and "losses", and stores the best networks.
  absl::Status AddToResult(ChunkSink& sink, v1::FitInfo& info, v1::Result& result) const;

 private:
  const InferPlan* plan_ = nullptr;
  // The successful restarts, by ascending loss.
  std::vector<inverse::PinnRestart> restarts_;
  std::vector<std::string> failures_;
};

inverse::TileNetwork UnpackNetwork(const v1::FitInfo::Network& message);

}  // namespace onset
