#include "workers/numerics/solvers/adam.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/solvers/adam.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::solvers::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Updates the whole vectors of type D from index `first`. Returns the index after the last.
template <typename D>
size_t UpdateWeights(D tag, size_t first, int step, float rate, float scale,
                     std::span<const float> gradient, float* mean, float* mean_square,
                     float* weights) {
  constexpr float kMeanDecay = 0.9F;
  constexpr float kSquareDecay = 0.999F;
  const auto unbiased_rate = hn::Set(
      tag, rate * std::sqrt(1 - std::pow(kSquareDecay, step)) / (1 - std::pow(kMeanDecay, step)));
  size_t i = first;
  for (; i + hn::Lanes(tag) <= gradient.size(); i += hn::Lanes(tag)) {
    const auto g = hn::Mul(hn::LoadU(tag, &gradient[i]), hn::Set(tag, scale));
    const auto g2 = hn::Mul(g, g);
    const auto m = hn::MulAdd(hn::Sub(hn::LoadU(tag, mean + i), g), hn::Set(tag, kMeanDecay), g);
    const auto v =
        hn::MulAdd(hn::Sub(hn::LoadU(tag, mean_square + i), g2), hn::Set(tag, kSquareDecay), g2);
    const auto direction = hn::Div(m, hn::Add(hn::Sqrt(v), hn::Set(tag, 1e-8F)));
    hn::StoreU(m, tag, mean + i);
    hn::StoreU(v, tag, mean_square + i);
    hn::StoreU(hn::NegMulAdd(unbiased_rate, direction, hn::LoadU(tag, weights + i)), tag,
               weights + i);
  }
  return i;
}

bool RunAdamKernel(int step, float rate, float max_norm, std::span<const float> gradient,
                   float* mean, float* mean_square, float* weights) {
  constexpr hn::CappedTag<float, 16> d;
  auto squares = hn::Zero(d);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= gradient.size(); i += hn::Lanes(d)) {
    squares = hn::MulAdd(hn::LoadU(d, &gradient[i]), hn::LoadU(d, &gradient[i]), squares);
  }
  float square_norm = hn::GetLane(hn::SumOfLanes(d, squares));
  for (; i < gradient.size(); ++i) square_norm += gradient[i] * gradient[i];
  if (!std::isfinite(square_norm)) return false;

  const float scale = std::min(1.F, max_norm / std::sqrt(square_norm));
  i = UpdateWeights(d, 0, step, rate, scale, gradient, mean, mean_square, weights);
  UpdateWeights(hn::CappedTag<float, 1>(), i, step, rate, scale, gradient, mean, mean_square,
                weights);
  return true;
}

}  // namespace onset::solvers::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::solvers {

HWY_EXPORT(RunAdamKernel);

Summary TakeAdamStep(const AdamOptions& options, int step, std::span<const float> gradient,
                     std::span<float> mean, std::span<float> mean_square,
                     std::span<float> weights) {
  const bool is_finite = HWY_DYNAMIC_DISPATCH(RunAdamKernel)(
      step, options.learning_rate, options.max_gradient_norm, gradient, mean.data(),
      mean_square.data(), weights.data());
  return {is_finite ? TerminationReason::kMaxIterations : TerminationReason::kNotFinite, is_finite};
}

}  // namespace onset::solvers
#endif
