// The Ising model on a square lattice, E = -J·Σ s_i·s_j over neighbouring pairs.
#pragma once

#include "base/random.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset::simulation {

// Glauber dynamics: a random spin is set to +1 with probability 1 / (1 + exp(-2·J·h / T)), where h
// is the sum of its neighbours. One unit of time is one update per spin. The initial spins are the
// signs of `initial_state`: (1, row, column). Of `options` it reads duration, frame_count, progress
// and boundary, where kReflect means free edges.
absl::StatusOr<Summary> SimulateIsing(double temperature, double coupling,
                                      const Array<float>& initial_state, const Options& options,
                                      Random random, const FrameVisitor& visit = nullptr);

}  // namespace onset::simulation
