#include "workers/numerics/simulation/cpu/functions.h"

#include <cmath>

#include "workers/numerics/simulation/cpu/lattice.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/simulation/cpu/functions.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace onset::simulation::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kTileCount>;
using Vec = hn::Vec<Floats>;
using formula::Op;

// Highway's functions return arbitrary finite values outside their domains, which would hide
// divergence. These follow the C library there.

HWY_INLINE Vec SplatFloat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec PropagateNan(Vec x, Vec value) { return hn::IfThenElse(hn::IsNaN(x), x, value); }

HWY_INLINE Vec ComputeExp(Vec x) {
  const auto overflows = hn::Gt(x, SplatFloat(88.72F));
  return PropagateNan(x, hn::IfThenElse(overflows, SplatFloat(INFINITY), hn::Exp(Floats(), x)));
}

HWY_INLINE Vec ComputeLog(Vec x) {
  const Vec positive = hn::IfThenElse(hn::Eq(x, SplatFloat(INFINITY)), x, hn::Log(Floats(), x));
  const Vec other =
      hn::IfThenElse(hn::Eq(x, SplatFloat(0)), SplatFloat(-INFINITY), SplatFloat(NAN));
  return hn::IfThenElse(hn::Gt(x, SplatFloat(0)), positive, other);
}

HWY_INLINE Vec ComputePower(Vec a, Vec b) {
  const Vec magnitude = ComputeExp(hn::Mul(b, ComputeLog(hn::Abs(a))));
  const Vec half = hn::Mul(b, SplatFloat(0.5F));
  const Vec odd = hn::IfThenElse(hn::Eq(hn::Floor(b), b), hn::Neg(magnitude), SplatFloat(NAN));
  const Vec of_negative = hn::IfThenElse(hn::Eq(hn::Floor(half), half), magnitude, odd);
  const Vec power = hn::IfThenElse(hn::Lt(a, SplatFloat(0)), of_negative, magnitude);
  return hn::IfThenElse(hn::Eq(b, SplatFloat(0)), SplatFloat(1), power);
}

// Reduces `x` modulo 2π. Highway's sine and cosine need |x| < 39000.
HWY_INLINE Vec ReduceAngle(Vec x) {
  const Vec period_count = hn::Round(hn::Mul(x, SplatFloat(0.15915494F)));
  return hn::MulAdd(period_count, SplatFloat(1.7484555e-7F),
                    hn::NegMulAdd(period_count, SplatFloat(6.2831855F), x));
}

template <Op kOp>
HWY_INLINE Vec ComputeVector(Vec a, Vec b) {
  const Floats d;
  if constexpr (kOp == Op::kPower) return ComputePower(a, b);
  if constexpr (kOp == Op::kMin) return PropagateNan(a, hn::IfThenElse(hn::Lt(a, b), a, b));
  if constexpr (kOp == Op::kMax) return PropagateNan(a, hn::IfThenElse(hn::Gt(a, b), a, b));
  if constexpr (kOp == Op::kLess) return hn::IfThenElseZero(hn::Lt(a, b), SplatFloat(1));
  if constexpr (kOp == Op::kLessEqual) return hn::IfThenElseZero(hn::Le(a, b), SplatFloat(1));
  if constexpr (kOp == Op::kEqual) return hn::IfThenElseZero(hn::Eq(a, b), SplatFloat(1));
  if constexpr (kOp == Op::kGate) return hn::IfThenZeroElse(hn::Eq(a, SplatFloat(0)), b);
  if constexpr (kOp == Op::kAbs) return hn::Abs(a);
  if constexpr (kOp == Op::kFloor) return hn::Floor(a);
  if constexpr (kOp == Op::kSqrt) return hn::Sqrt(a);
  if constexpr (kOp == Op::kExp) return ComputeExp(a);
  if constexpr (kOp == Op::kLog) return ComputeLog(a);
  if constexpr (kOp == Op::kSin) return hn::Sin(d, ReduceAngle(a));
  if constexpr (kOp == Op::kCos) return hn::Cos(d, ReduceAngle(a));
  if constexpr (kOp == Op::kTanh) return PropagateNan(a, hn::Tanh(d, a));
}

// Returns false unless `op` is kOp.
template <Op kOp>
HWY_INLINE bool TryVectorOp(Op op, int64_t count, float* a, const float* b) {
  if (op != kOp) return false;
  const Floats d;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    hn::Store(ComputeVector<kOp>(hn::Load(d, a + i), hn::Load(d, b + i)), d, a + i);
  }
  return true;
}

template <Op... kVectorised>
HWY_INLINE void DispatchOp(Op op, int64_t count, float* a, const float* b) {
  if ((TryVectorOp<kVectorised>(op, count, a, b) || ...)) return;
  for (int64_t i = 0; i < count; ++i) a[i] = static_cast<float>(formula::ApplyOp(op, a[i], b[i]));
}

HWY_FLATTEN void ApplyFunction(Op op, int64_t count, float* a, const float* b) {
  using enum Op;
  DispatchOp<kExp, kPower, kLog, kTanh, kSqrt, kMin, kMax, kLess, kLessEqual, kEqual, kGate, kAbs,
             kFloor, kSin, kCos>(op, count, a, b);
}

}  // namespace onset::simulation::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::simulation {

HWY_EXPORT(ApplyFunction);

void ApplyFunction(formula::Op op, int64_t count, float* a, const float* b) {
  HWY_DYNAMIC_DISPATCH(ApplyFunction)(op, count, a, b);
}

}  // namespace onset::simulation
#endif
