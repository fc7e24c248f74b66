#include "workers/numerics/simulation/cpu/stage_runner.h"

#include <algorithm>

#include "workers/numerics/execution/parallel.h"
#include "workers/numerics/simulation/cpu/functions.h"
#include "workers/numerics/simulation/cpu/interpreter.h"
#include "workers/numerics/simulation/cpu/kernels.h"

namespace onset::simulation {

StageRunner::StageRunner(Program program, int species_count, Planes parameters)
    : program_(std::move(program)),
      parameters_(std::move(parameters)),
      lattice_(parameters_.lattice()),
      species_count_(species_count),
      bands_(1) {
  for (const Pass& pass : program_.passes) {
    code_.push_back(AssemblePass(pass.instructions, lattice_.column_count));
  }
}

void StageRunner::PrepareBand(Band& band, double step) const {
  if (!band.work) {
    size_t max_length = 0;
    for (const Pass& pass : program_.passes)
      max_length = std::max(max_length, pass.instructions.size());
    band.constants = hwy::AllocateAligned<float>(program_.constants.size() * kTileCount + 1);
    band.scratch = hwy::AllocateAligned<float>(program_.scratch_size + 1);
    band.work = hwy::AllocateAligned<float>(max_length * kBlockFloats);
  } else if (band.step == step) {
    return;
  }
  band.step = step;
  for (float* site = band.constants.get(); const auto& [value, times_step] : program_.constants) {
    site = std::fill_n(site, kTileCount, static_cast<float>(times_step ? value * step : value));
  }
}

void StageRunner::RunRows(const KernelArguments& grid, int64_t begin, int64_t end, Band& band,
                          bool fill_halos) const {
  KernelArguments block = grid;
  block.work = band.work.get();
  for (int64_t row = begin; row < end; row += block.row_count) {
    block.row_count = std::min(lattice_.rows_per_block, end - row);
    for (const auto space : {MemoryOperand::kIn, MemoryOperand::kBase, MemoryOperand::kParameters,
                             MemoryOperand::kOut}) {
      block.origins[space] = grid.origins[space] + row * grid.row_steps[space];
    }
    float* const scratch = block.origins[MemoryOperand::kScratch] = band.scratch.get();
    block.origins[MemoryOperand::kConstants] = band.constants.get();
    for (size_t i = 0; i < code_.size(); ++i) {
      if (code_[i]) {
        (*code_[i])(block);
      } else {
        InterpretPass(program_.passes[i].instructions, block);
      }
      for (const auto& [function, a, b] : program_.passes[i].calls) {
        ApplyFunction(function, block.row_count * block.column_count * kTileCount, scratch + a,
                      scratch + b);
      }
    }
    if (!fill_halos) continue;
    PermuteHalos(lattice_.side_permutations,
                 {block.origins[MemoryOperand::kOut], block.row_count,
                  block.row_steps[MemoryOperand::kOut], species_count_, lattice_.plane_size});
  }
}

// In place, a band's first two rows would overwrite the last two that the band before it reads.
void StageRunner::RunBands(const KernelArguments& grid, int64_t count, double step, Planes& out,
                           bool fill_halos) {
  constexpr int64_t kDeferredRows = 2;
  if (!deferred_rows_)
    deferred_rows_ = hwy::AllocateAligned<float>(species_count_ * lattice_.plane_size);
  if (std::ssize(bands_) < count) bands_.resize(count);
  KernelArguments deferred = grid;
  deferred.origins[MemoryOperand::kOut] =
      deferred_rows_.get() + kTileCount + (grid.origins[MemoryOperand::kOut] - out[0]);
  const auto first_row = [&](int64_t band) { return lattice_.GetFirstRow(band, count); };
  ParallelFor(count, [&](int64_t thread) {
    // A thread gets the same rows in both directions of traversal.
    const int64_t band = out.is_shifted() ? count - 1 - thread : thread;
    PrepareBand(bands_[thread], step);
    RunRows(deferred, first_row(band), first_row(band) + kDeferredRows, bands_[thread], fill_halos);
    RunRows(grid, first_row(band) + kDeferredRows, first_row(band + 1), bands_[thread], fill_halos);
  });
  for (int64_t band = 0; band < count; ++band) {
    for (int64_t row = first_row(band); row < first_row(band) + kDeferredRows; ++row) {
      for (int plane = 0; plane < species_count_; ++plane) {
        const int64_t offset =
            plane * lattice_.plane_size + row * grid.row_steps[MemoryOperand::kOut] - kTileCount;
        std::copy_n(deferred.origins[MemoryOperand::kOut] + offset, lattice_.stride,
                    grid.origins[MemoryOperand::kOut] + offset);
      }
    }
  }
}

void StageRunner::Run(Planes& base, double step, Planes& in, Planes& out, bool fill_halos) {
  const bool is_backward = !in.is_shifted();
  const int64_t first = is_backward ? (lattice_.row_count - 1) * lattice_.stride : 0;
  const int64_t stride = is_backward ? -lattice_.stride : lattice_.stride;
  KernelArguments grid = {
      .origins = {in[0] + first, base[0] + first, parameters_[0] + first},
      .row_steps = {stride, stride, stride, lattice_.column_count * kTileCount, stride, 0},
      .column_count = lattice_.column_count};
  out.set_shifted(is_backward);
  grid.origins[MemoryOperand::kOut] = out[0] + first;
  if (const int64_t count = lattice_.ChooseBandCount(); count > 1) {
    RunBands(grid, count, step, out, fill_halos);
  } else {
    PrepareBand(bands_[0], step);
    RunRows(grid, 0, lattice_.row_count, bands_[0], fill_halos);
  }
  if (fill_halos) FillEndHalos(out);
}

}  // namespace onset::simulation
