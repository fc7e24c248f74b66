// The training, validation and test runs of a `train` step.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/train.pb.h"
#include "workers/jobs/job.h"
#include "workers/numerics/learning/resampling.h"
#include "workers/numerics/learning/trajectories.h"
#include "workers/results/feature_set.h"

namespace onset {

struct SplitRuns {
  learning::Trajectories training, scored;
};

// Runs are numbered through all the sources in order. Creation reads only the inputs' run tables,
// so JobMetadata results suffice, and every task gets the same splits.
class TrainRuns {
 public:
  // `inputs` must outlive the result.
  static absl::StatusOr<TrainRuns> Create(const v1::TrainSpec& spec, const Inputs& inputs);

  // Only `labels`, `parameters` and `sources` are set.
  const v1::ModelInfo& info() const { return info_; }
  const v1::Result& first_source() const { return *sources_[0]; }
  // False if all runs have under learning::kMinFrames frames. They still count as training runs.
  bool has_dynamics() const { return min_frame_count_ == learning::kMinFrames; }
  v1::Runs CopyRows() const;
  learning::RunList ListByRole(v1::ModelInfo::Role role) const;

  // The training runs, and the held-out runs.
  learning::Split GetTestSplit() const;
  // Validation folds of the training runs.
  std::vector<learning::Split> MakeFolds(Random random) const;

  // Visits every run, with one in memory at a time.
  absl::Status ForEachRun(
      ResultSource& source,
      const std::function<absl::Status(int number, FeatureRun& run)>& visit) const;
  // Loads a random sample of each list of `split`, limited by run count and memory. A run with a
  // ramp is split into windows, whose length follows from the feature `signal`.
  absl::StatusOr<SplitRuns> LoadSplit(ResultSource& source, learning::Split split, int signal,
                                      Random random) const;

 private:
  absl::Status AddSource(const std::string& name, const v1::Result& features,
                         const std::string& holdout);
  std::vector<bool> SampleRuns(learning::RunList list, int max_count, Random random) const;

  v1::ModelInfo info_;
  int min_frame_count_ = learning::kMinFrames;
  std::vector<const v1::Result*> sources_;
  std::vector<const v1::Run*> rows_;
};

}  // namespace onset
