#include "workers/numerics/simulation/cpu/interpreter.h"

#include <algorithm>

#include "workers/numerics/simulation/cpu/lattice.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "workers/numerics/simulation/cpu/interpreter.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onset::simulation::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kTileCount>;
using Vec = hn::Vec<Floats>;

// A value over a block of sites. A constant's `step` is 0.
struct BlockView {
  float* first;
  int64_t step;
};

template <typename Operation, typename... Strips>
HWY_INLINE void MapSites(int64_t site_count, float* result, Operation operation,
                         Strips... operands) {
  const Floats d;
  for (int64_t site = 0; site < site_count; ++site, result += kTileCount) {
    HWY_UNROLL(4)
    for (size_t lane = 0; lane < kTileCount; lane += hn::Lanes(d)) {
      hn::Store(operation(hn::Load(d, operands.first + lane)...), d, result + lane);
    }
    ((operands.first += operands.step), ...);
  }
}

// Each instruction runs over a block of sites, which amortises its decoding.
HWY_INLINE void InterpretBlock(std::span<const Instruction> instructions,
                               const KernelArguments& arguments, int64_t row, int64_t column) {
  using enum Instruction::Code;
  const int64_t site_count = std::min<int64_t>(kBlockSites, arguments.column_count - column);
  const auto get_view = [&](Value value) -> BlockView {
    const auto& [code, operands, memory] = instructions[value];
    if (code != kLoad && code != kStore)
      return {arguments.work + int64_t{value} * kBlockFloats, kTileCount};
    const int64_t step = memory.is_per_site() ? kTileCount : 0;
    const int64_t site = row * arguments.row_steps[memory.space] + column * step;
    return {arguments.origins[memory.space] + site + memory.offset, step};
  };
  for (Value value = 0; value < std::ssize(instructions); ++value) {
    const auto [a, b, c] = instructions[value].operands;
    const auto map = [&](auto operation, auto... operands) HWY_ATTR {
      MapSites(site_count, get_view(value).first, operation, get_view(operands)...);
    };
    // clang-format off
    switch (instructions[value].code) {
      case kLoad: break;
      case kStore: map([](Vec x) HWY_ATTR { return x; }, a); break;
      case kAdd: map([](Vec x, Vec y) HWY_ATTR { return hn::Add(x, y); }, a, b); break;
      case kSubtract: map([](Vec x, Vec y) HWY_ATTR { return hn::Sub(x, y); }, a, b); break;
      case kMultiply: map([](Vec x, Vec y) HWY_ATTR { return hn::Mul(x, y); }, a, b); break;
      case kDivide: map([](Vec x, Vec y) HWY_ATTR { return hn::Div(x, y); }, a, b); break;
      case kMultiplyAdd:
        map([](Vec x, Vec y, Vec z) HWY_ATTR { return hn::MulAdd(x, y, z); }, a, b, c);
    }
    // clang-format on
  }
}

HWY_FLATTEN void InterpretPass(std::span<const Instruction> instructions,
                               const KernelArguments& arguments) {
  for (int64_t row = 0; row < arguments.row_count; ++row) {
    for (int64_t column = 0; column < arguments.column_count; column += kBlockSites) {
      InterpretBlock(instructions, arguments, row, column);
    }
  }
}

}  // namespace onset::simulation::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onset::simulation {

HWY_EXPORT(InterpretPass);

void InterpretPass(std::span<const Instruction> instructions, const KernelArguments& arguments) {
  HWY_DYNAMIC_DISPATCH(InterpretPass)(instructions, arguments);
}

}  // namespace onset::simulation
#endif
