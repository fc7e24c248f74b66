// BandMatrix against LAPACK's dpbtrf and dpbtrs, at the sizes of inference's tiles. OpenBLAS is
// loaded at run time (Debian: libopenblas0-serial), so that the build does not depend on it.
#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "workers/numerics/linalg/band_matrix.h"

namespace onset {
namespace {

// A linearisation with 3 unknowns solves for 4 right-hand sides.
constexpr int kSideCount = 4;

// Calls `set(row, column, value)` for the lower band of a diagonally dominant matrix. Its entries
// are 5 to a row, as sparse as a stencil's, and the factor fills the band.
template <typename Setter>
void FillMatrix(int size, int bandwidth, Setter set) {
  for (int row = 0; row < size; ++row) {
    for (const int offset : {0, 1, 2, bandwidth / 2, bandwidth}) {
      if (offset <= row) set(row, row - offset, offset == 0 ? 8.01 : -1);
    }
  }
}

void SolveWithBandMatrix(benchmark::State& state) {
  const int size = static_cast<int>(state.range(0));
  const int bandwidth = static_cast<int>(state.range(1));
  for ([[maybe_unused]] auto iteration : state) {
    BandMatrix matrix(size, bandwidth);
    FillMatrix(size, bandwidth, [&](int i, int j, double value) { matrix(i, j) = value; });
    if (!matrix.Factor()) return state.SkipWithError("Factor failed");
    std::vector<double> sides(kSideCount * matrix.padded_size(), 1);
    matrix.Solve(sides);
    state.counters["x"] = sides[size / 2];
  }
}

void SolveWithLapack(benchmark::State& state, char triangle) {
  void* const library = dlopen("libopenblas.so.0", RTLD_NOW);
  if (library == nullptr) return state.SkipWithError("libopenblas.so.0 is not installed");
  using Routine = void (*)(...);
  const auto load = [&](const char* name) {
    return reinterpret_cast<Routine>(dlsym(library, name));
  };
  load("openblas_set_num_threads")(1);
  const int size = static_cast<int>(state.range(0));
  const int bandwidth = static_cast<int>(state.range(1));
  const int stride = bandwidth + 1;
  for ([[maybe_unused]] auto iteration : state) {
    std::vector<double> matrix(static_cast<size_t>(size) * stride);
    FillMatrix(size, bandwidth, [&](int i, int j, double value) {
      matrix[triangle == 'L' ? j * bandwidth + i : (i + 1) * bandwidth + j] = value;
    });
    int info = 0;
    load("dpbtrf_")(&triangle, &size, &bandwidth, matrix.data(), &stride, &info, size_t{1});
    if (info != 0) return state.SkipWithError("dpbtrf failed");
    std::vector<double> sides(kSideCount * size, 1);
    load("dpbtrs_")(&triangle, &size, &bandwidth, &kSideCount, matrix.data(), &stride, sides.data(),
                    &size, &info, size_t{1});
    state.counters["x"] = sides[size / 2];
  }
}

// For v variables on a tile of side s, the size is v s^2 and the bandwidth is 2 v s.
void AddTileSizes(benchmark::internal::Benchmark* benchmark) {
  for (const auto& [v, s] : {std::pair(2, 32), {2, 50}, {2, 64}, {3, 64}}) {
    benchmark->Args({v * s * s, 2 * v * s})->Unit(benchmark::kMillisecond);
  }
}

BENCHMARK(SolveWithBandMatrix)->Apply(AddTileSizes);
BENCHMARK_CAPTURE(SolveWithLapack, lower, 'L')->Apply(AddTileSizes);
BENCHMARK_CAPTURE(SolveWithLapack, upper, 'U')->Apply(AddTileSizes);

}  // namespace
}  // namespace onset
