#include "workers/numerics/inverse/pinn/jet_kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/inverse/pinn/jet_kernels.cc"
#include "hwy/foreach_target.h"
// These must come after it.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::inverse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using neural::Block;

constexpr hn::CappedTag<float, neural::kPadding> d;
using Floats = hn::Vec<decltype(d)>;

// σ'' and σ''' follow from σ and σ'.
template <Unit kUnit>
HWY_INLINE Floats ComputeSecondDerivative(Floats value, Floats derivative) {
  return hn::Neg(kUnit == Unit::kSine ? value : hn::Mul(hn::Add(value, value), derivative));
}

template <Unit kUnit>
HWY_INLINE Floats ComputeThirdDerivative(Floats value, Floats derivative) {
  if constexpr (kUnit == Unit::kSine) return hn::Neg(derivative);
  return hn::Mul(derivative, hn::MulSub(hn::Mul(value, value), hn::Set(d, 6), hn::Set(d, 2)));
}

// ∇σ(z) = σ'·∇z and Δσ(z) = σ'·Δz + σ''·|∇z|². For tanh, the value rows of `z` already hold σ.
template <Unit kUnit>
void RunForward(int point_count, int column_count, Block z, Block a) {
  for (int row = 0; row < kJetSize * point_count; row += kJetSize) {
    for (int i = 0; i < column_count; i += hn::Lanes(d)) {
      const Floats first = hn::Load(d, z[row] + i);
      const Floats value = kUnit == Unit::kSine ? hn::Sin(d, first) : first;
      const Floats derivative =
          kUnit == Unit::kSine ? hn::Cos(d, first) : hn::NegMulAdd(value, value, hn::Set(d, 1));
      const Floats x = hn::Load(d, z[row + 1] + i);
      const Floats y = hn::Load(d, z[row + 2] + i);
      const Floats curvature = hn::Mul(ComputeSecondDerivative<kUnit>(value, derivative),
                                       hn::MulAdd(x, x, hn::Mul(y, y)));
      hn::Store(derivative, d, z[row] + i);
      hn::Store(value, d, a[row] + i);
      hn::Store(hn::Mul(derivative, x), d, a[row + 1] + i);
      hn::Store(hn::Mul(derivative, y), d, a[row + 2] + i);
      hn::Store(hn::MulAdd(derivative, hn::Load(d, z[row + 3] + i), curvature), d, a[row + 3] + i);
    }
  }
}

template <Unit kUnit>
void RunBackward(int point_count, int column_count, Block z, Block a, Block adjoint) {
  for (int row = 0; row < kJetSize * point_count; row += kJetSize) {
    for (int i = 0; i < column_count; i += hn::Lanes(d)) {
      const Floats value = hn::Load(d, a[row] + i);
      const Floats derivative = hn::Load(d, z[row] + i);
      const Floats x = hn::Load(d, z[row + 1] + i);
      const Floats y = hn::Load(d, z[row + 2] + i);
      const Floats by_x = hn::Load(d, adjoint[row + 1] + i);
      const Floats by_y = hn::Load(d, adjoint[row + 2] + i);
      const Floats by_laplacian = hn::Load(d, adjoint[row + 3] + i);
      const Floats second = ComputeSecondDerivative<kUnit>(value, derivative);

      const Floats by_derivative = hn::MulAdd(
          by_x, x, hn::MulAdd(by_y, y, hn::Mul(by_laplacian, hn::Load(d, z[row + 3] + i))));
      const Floats by_second = hn::Mul(by_laplacian, hn::MulAdd(x, x, hn::Mul(y, y)));
      const Floats by_value = hn::MulAdd(
          derivative, hn::Load(d, adjoint[row] + i),
          hn::MulAdd(second, by_derivative,
                     hn::Mul(ComputeThirdDerivative<kUnit>(value, derivative), by_second)));
      const Floats curvature = hn::Mul(hn::Add(second, second), by_laplacian);
      hn::Store(by_value, d, adjoint[row] + i);
      hn::Store(hn::MulAdd(derivative, by_x, hn::Mul(curvature, x)), d, adjoint[row + 1] + i);
      hn::Store(hn::MulAdd(derivative, by_y, hn::Mul(curvature, y)), d, adjoint[row + 2] + i);
      hn::Store(hn::Mul(derivative, by_laplacian), d, adjoint[row + 3] + i);
    }
  }
}

void ActivateKernel(Unit unit, int point_count, int column_count, Block z, Block a) {
  if (unit == Unit::kSine) return RunForward<Unit::kSine>(point_count, column_count, z, a);
  neural::ApplyTanh(point_count, column_count, {z.data, kJetSize * z.stride});
  RunForward<Unit::kTanh>(point_count, column_count, z, a);
}

void PullBackKernel(Unit unit, int point_count, int column_count, Block z, Block a, Block adjoint) {
  if (unit == Unit::kSine)
    return RunBackward<Unit::kSine>(point_count, column_count, z, a, adjoint);
  RunBackward<Unit::kTanh>(point_count, column_count, z, a, adjoint);
}

}  // namespace onset::inverse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::inverse {

HWY_EXPORT(ActivateKernel);
HWY_EXPORT(PullBackKernel);

void ActivateJets(Unit unit, int point_count, int column_count, neural::Block z, neural::Block a) {
  HWY_DYNAMIC_DISPATCH(ActivateKernel)(unit, point_count, column_count, z, a);
}

void PullBackJets(Unit unit, int point_count, int column_count, neural::Block z, neural::Block a,
                  neural::Block adjoint) {
  HWY_DYNAMIC_DISPATCH(PullBackKernel)(unit, point_count, column_count, z, a, adjoint);
}

}  // namespace onset::inverse
#endif
