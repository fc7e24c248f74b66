// Times the scattering of one image. peers/scattering.py runs it beside Kymatio.
#include <benchmark/benchmark.h>
#include <fftw3.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "hwy/aligned_allocator.h"
#include "workers/numerics/features/filter_bank.h"
#include "workers/numerics/features/scattering.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/scattering_bench.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Multiplies `count` floats of `spectrum` by `gains` into `input`, executes `plan` from there to
// `output`, and returns the sum of the moduli. The buffers are padded to full vectors.
float ComputeResponse(fftwf_plan plan, size_t count, const float* spectrum, const float* gains,
                      float* input, const float* output) {
  const hn::ScalableTag<float> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    hn::StoreU(hn::Mul(hn::LoadU(d, spectrum + i), hn::LoadU(d, gains + i)), d, input + i);
  }
  fftwf_execute(plan);
  auto sum = hn::Zero(d);
  for (size_t i = 0; i < count; i += 2 * hn::Lanes(d)) {
    hn::Vec<decltype(d)> re, im;
    hn::LoadInterleaved2(d, output + i, re, im);
    sum = hn::Add(sum, hn::Sqrt(hn::MulAdd(re, re, hn::Mul(im, im))));
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

}  // namespace onset::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset {
namespace {

HWY_EXPORT(ComputeResponse);

ScatteringOptions MakeOptions(const benchmark::State& state) {
  return {.height = static_cast<int>(state.range(0)),
          .width = static_cast<int>(state.range(1)),
          .boundary = state.range(4) == 0 ? Boundary::kPeriodic : Boundary::kReflect,
          .scale_count = static_cast<int>(state.range(2))};
}

void Scatter(benchmark::State& state) {
  const ScatteringOptions options = MakeOptions(state);
  const std::vector<ScatteringPath> paths = ListPaths(options, static_cast<int>(state.range(3)));
  Scattering scattering = Scattering::Create(options, paths).value();
  std::vector<float> image(static_cast<size_t>(options.height) * options.width);
  for (size_t i = 0; i < image.size(); ++i) image[i] = static_cast<float>(i * i % 1009) / 1009;
  std::vector<float> coefficients(paths.size());
  while (state.KeepRunning()) scattering.TransformImage(image, coefficients);
  // peer_scattering.py compares this with Kymatio's.
  state.counters["sum"] = std::accumulate(coefficients.begin() + 1, coefficients.end(), 0.0);
}

// The work of Scatter with FFTW in place of the strip FFT, on dummy data: for each path a filter, a
// complex inverse transform and a modulus, batched over `batch` orientations, and for each parent a
// real forward transform. It favours FFTW by leaving out padding, folding and pooling weights.
void RunFftw(benchmark::State& state, int batch, unsigned flags) {
  const ScatteringOptions options = MakeOptions(state);
  const int order = static_cast<int>(state.range(3));
  const ScatteringAxis rows(options.height, options);
  const ScatteringAxis columns(options.width, options);
  const size_t size = size_t{2} * batch * rows.size(0) * columns.size(0);
  const auto input = hwy::AllocateAligned<float>(size);
  const auto output = hwy::AllocateAligned<float>(size);
  const auto ones = hwy::AllocateAligned<float>(size);
  auto* const from = reinterpret_cast<fftwf_complex*>(input.get());
  auto* const to = reinterpret_cast<fftwf_complex*>(output.get());
  std::vector<fftwf_plan> forward(options.scale_count), inverse(options.scale_count);
  for (int level = 0; level < options.scale_count; ++level) {
    const int shape[] = {rows.size(level), columns.size(level)};
    const int area = shape[0] * shape[1];
    forward[level] = fftwf_plan_dft_r2c(2, shape, input.get(), to, flags);
    inverse[level] = fftwf_plan_many_dft(2, shape, batch, from, nullptr, 1, area, to, nullptr, 1,
                                         area, FFTW_BACKWARD, flags);
  }
  for (float* values : {input.get(), output.get(), ones.get()}) std::fill_n(values, size, 1.0F);
  const std::vector<ScatteringPath> paths = ListPaths(options, order);
  while (state.KeepRunning()) {
    for (const ScatteringPath& path : paths) {
      const int level = path.empty() ? 0 : path.back().scale;
      if (!path.empty() && path.back().orientation % batch == 0) {
        const size_t count = size_t{2} * batch * rows.size(level) * columns.size(level);
        benchmark::DoNotOptimize(HWY_DYNAMIC_DISPATCH(ComputeResponse)(
            inverse[level], count, ones.get(), ones.get(), input.get(), output.get()));
      }
      if (std::ssize(path) < order && level + 1 < options.scale_count)
        fftwf_execute(forward[level]);
    }
  }
  std::ranges::for_each(forward, fftwf_destroy_plan);
  std::ranges::for_each(inverse, fftwf_destroy_plan);
}

void BuildFilters(benchmark::State& state) {
  const ScatteringOptions options = MakeOptions(state);
  const std::vector<ScatteringPath> paths = ListPaths(options, static_cast<int>(state.range(3)));
  while (state.KeepRunning()) benchmark::DoNotOptimize(Scattering::Create(options, paths));
}

void AddSizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"height", "width", "scales", "order", "reflect"})
      ->Args({64, 64, 6, 2, 0})
      ->Args({64, 64, 4, 1, 0})
      ->Args({64, 64, 6, 2, 1})
      ->Args({50, 50, 3, 2, 1})
      ->Args({100, 37, 3, 2, 1})
      ->Args({512, 512, 4, 2, 1})
      ->Args({1024, 1024, 4, 2, 1})
      ->Unit(benchmark::kMicrosecond);
}

BENCHMARK(Scatter)->Apply(AddSizes);
// Only estimated plans round identically from run to run.
BENCHMARK_CAPTURE(RunFftw, estimated_batch, 8, FFTW_ESTIMATE)->Apply(AddSizes);
BENCHMARK_CAPTURE(RunFftw, measured_batch, 8, FFTW_MEASURE)->Apply(AddSizes);
BENCHMARK_CAPTURE(RunFftw, measured_single, 1, FFTW_MEASURE)->Apply(AddSizes);
BENCHMARK(BuildFilters)->Apply(AddSizes);

}  // namespace
}  // namespace onset
#endif
