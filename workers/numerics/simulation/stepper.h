#pragma once

#include <span>
#include <vector>

#include "workers/numerics/simulation/cpu/kernels.h"
#include "workers/numerics/simulation/cpu/stage_runner.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset::simulation {

// The state of one run, and single Runge-Kutta steps from it.
class Stepper {
 public:
  Stepper(const ReactionSystem& system, std::span<const double> parameters,
          const Array<float>& initial_state, const Options& options);
  // The planes point to the lattice.
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;

  const Planes& state() const { return state_; }
  // One for each species.
  std::vector<float> ComputeMeans() const;

  // Requires options.step > 0.
  void TakeStep(double step);

  // For adaptive steps: computes a step and each species' norms, but leaves the state unchanged
  // until CommitStep. Euler's method takes two half steps, to obtain an error estimate.
  std::span<const StepNorms> TryStep(double step);
  void CommitStep();

 private:
  // `out` may be `in`.
  void RunStage(Planes& base, double step, Planes& in, Planes& out);
  void RunStageWithHalos(Planes& base, double step, Planes& in, Planes& out);
  std::span<const StepNorms> ComputeNorms();

  Method method_;
  Lattice lattice_;
  Planes state_;
  // The last one receives the next state.
  std::vector<Planes> stages_;
  // (band, species).
  std::vector<StepNorms> norms_;
  StageRunner runner_;
};

}  // namespace onset::simulation
