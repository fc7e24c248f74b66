// Runs a stage's Program over the lattice.
#pragma once

#include <cstdint>
#include <vector>

#include "workers/numerics/simulation/cpu/lattice.h"
#include "workers/numerics/simulation/cpu/machine_code.h"
#include "workers/numerics/simulation/cpu/program.h"

namespace onset::simulation {

class StageRunner {
 public:
  // `parameters` are those that vary in space.
  StageRunner(Program program, int species_count, Planes parameters);

  // The halos of `in` must be filled; those of `out` are filled if `fill_halos`. `out` may be `in`.
  void Run(Planes& base, double step, Planes& in, Planes& out, bool fill_halos);

 private:
  // One thread's buffers.
  struct Band {
    hwy::AlignedFreeUniquePtr<float[]> constants, scratch, work;
    // The step for which `constants` was computed.
    double step = 0;
  };

  void PrepareBand(Band& band, double step) const;
  // `begin` and `end` count rows in traversal order, from the origins of `grid`.
  void RunRows(const KernelArguments& grid, int64_t begin, int64_t end, Band& band,
               bool fill_halos) const;
  void RunBands(const KernelArguments& grid, int64_t count, double step, Planes& out,
                bool fill_halos);

  Program program_;
  std::vector<MachineCode> code_;
  Planes parameters_;
  const Lattice& lattice_;
  int species_count_;
  std::vector<Band> bands_;
  // Holds each band's first rows until the preceding band has read the rows that they replace. It
  // has the layout of the planes, but its other rows are never accessed.
  hwy::AlignedFreeUniquePtr<float[]> deferred_rows_;
};

}  // namespace onset::simulation
