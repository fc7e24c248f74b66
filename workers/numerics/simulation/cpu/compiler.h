// Compiles a reaction into a Program. Stored datasets replay only if its rounding is unchanged.
#pragma once

#include <span>

#include "workers/numerics/formula/graph.h"
#include "workers/numerics/simulation/cpu/lattice.h"
#include "workers/numerics/simulation/cpu/program.h"

namespace onset::simulation {

// out = base + step·(f(in) + diffusion·Δin), from which every method is built.
struct Stage {
  // Its inputs are the species, one for each rate, then the parameters that vary in space.
  const formula::Graph& graph;
  std::span<const formula::Expression> rates;
  // D / spacing², for each species.
  std::span<const double> diffusion;
  // kIn if base and in are always the same array.
  MemoryOperand::Space base = MemoryOperand::kBase;
};

Program CompileStage(const Stage& stage, const Lattice& lattice);

}  // namespace onset::simulation
