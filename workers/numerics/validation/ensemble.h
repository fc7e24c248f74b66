// A learned model and the statistics of its training runs, in the user's units.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "workers/numerics/linalg/matrix.h"
#include "workers/numerics/model/vector_field.h"
#include "workers/numerics/validation/run_statistics.h"

namespace onset::validation {

// Each variable's mean and standard deviation over the last quarter of a trajectory.
struct TailStatistics {
  Vector mean;
  Vector standard_deviation;
};

// `trajectory` is (time, variable), and not empty.
TailStatistics ComputeTailStatistics(const Matrix& trajectory);
// The same statistics over `count` frames from `first`.
TailStatistics ComputeWindowStatistics(const Matrix& trajectory, int first, int count);

struct ObservedRun {
  Vector parameters;
  // In the model's variables.
  Vector initial_state;
  TailStatistics tail;
  // Of the features.
  RunStatistics statistics;
};

struct Ensemble {
  // The root mean square of a - b, in standard deviations of the training frames.
  double ComputeDistance(const Vector& a, const Vector& b) const;
  // The same distance from `state` to the box tail.mean +- 2 tail.standard_deviation.
  double ComputeDistance(const TailStatistics& tail, const Vector& state) const;

  std::vector<const VectorField*> members;
  // The tail of one member's trajectory, integrated for the duration of the runs.
  std::function<TailStatistics(int member, const Vector& initial_state, const Vector& parameters)>
      forecast;
  // Maps a state of one member to features.
  std::function<Vector(int member, const Vector& state, const Vector& parameters)> read_features =
      [](int, const Vector& state, const Vector&) { return state; };
  // The standard deviation of the error in the runs' `value` of `parameter`.
  std::function<double(int parameter, double value)> parameter_error = [](int, double) {
    return 0.0;
  };
  // Excludes held-out runs.
  std::vector<ObservedRun> runs;
  // Each variable's standard deviation over the training frames.
  Vector scale;
  double duration = 0;
  double frame_interval = 0;
};

// The mean of the members' rates.
class MeanField final : public VectorField {
 public:
  explicit MeanField(const Ensemble& ensemble) : members_(ensemble.members) {}

  int state_size() const override { return members_[0]->state_size(); }
  int parameter_count() const override { return members_[0]->parameter_count(); }
  void Evaluate(std::span<const double> state, std::span<const double> parameters,
                std::span<double> rate) const override;
  void Linearize(std::span<const double> state, std::span<const double> parameters,
                 std::span<double> rate, std::span<double> jacobian) const override;

 private:
  const std::vector<const VectorField*>& members_;
};

}  // namespace onset::validation
