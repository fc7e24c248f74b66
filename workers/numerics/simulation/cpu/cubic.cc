#include "workers/numerics/simulation/cpu/cubic.h"

#include <algorithm>
#include <unordered_map>

namespace onset::simulation {
namespace {

using formula::Op;

constexpr std::array<int, kMonomialCount> kDegree = {0, 1, 1, 2, 2, 2, 3, 3, 3, 3};
constexpr std::array<int, kMonomialCount> kPowerOfV = {0, 0, 1, 0, 1, 2, 0, 1, 2, 3};

Cubic MakeTerm(int monomial, double coefficient) {
  Cubic term{};
  term[monomial] = coefficient;
  return term;
}

Cubic AddCubics(Cubic a, double sign, const Cubic& b) {
  for (int i = 0; i < kMonomialCount; ++i) a[i] += sign * b[i];
  return a;
}

bool IsShifted(const Cubic& a) { return a[kOne] != 0 && a != MakeTerm(kOne, a[kOne]); }

std::optional<Cubic> MultiplyCubics(const Cubic& a, const Cubic& b) {
  if (IsShifted(a) && IsShifted(b)) return std::nullopt;
  Cubic product{};
  for (int i = 0; i < kMonomialCount; ++i) {
    for (int j = 0; j < kMonomialCount; ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      const int degree = kDegree[i] + kDegree[j];
      if (degree > 3) return std::nullopt;
      product[degree * (degree + 1) / 2 + kPowerOfV[i] + kPowerOfV[j]] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Cubic> CombineCubics(Op op, const Cubic& a, const Cubic& b) {
  if (op == Op::kAdd) return AddCubics(a, 1, b);
  if (op == Op::kSubtract) return AddCubics(a, -1, b);
  if (op == Op::kNegate) return AddCubics({}, -1, a);
  if (op == Op::kMultiply) return MultiplyCubics(a, b);
  return std::nullopt;
}

}  // namespace

std::optional<std::array<Cubic, 2>> ExpandCubics(const formula::Graph& graph,
                                                 std::span<const formula::Expression> rates) {
  if (rates.size() != 2) return std::nullopt;
  std::unordered_map<formula::Expression, Cubic> cubics;
  for (const formula::Expression part : graph.CollectNodes(rates)) {
    const formula::Node& node = graph.node(part);
    std::optional<Cubic> cubic;
    if (node.op == Op::kConstant) cubic = MakeTerm(kOne, node.constant);
    if (node.op == Op::kInput && part < 2) cubic = MakeTerm(kU + part, 1);
    if (!node.is_leaf()) cubic = CombineCubics(node.op, cubics[node.a], cubics[node.b]);
    if (!cubic) return std::nullopt;
    cubics[part] = *cubic;
  }
  return std::array{cubics[rates[0]], cubics[rates[1]]};
}

}  // namespace onset::simulation
