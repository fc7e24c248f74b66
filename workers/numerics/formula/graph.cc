#include "workers/numerics/formula/graph.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace onset::formula {

using enum Op;

namespace {

constexpr double kMaxExpandedPower = 64;

}  // namespace

double ApplyOp(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: return std::pow(a, b);
    case kMin: return a < b || std::isnan(a) ? a : b;
    case kMax: return a > b || std::isnan(a) ? a : b;
    case kAtan2: return std::atan2(a, b);
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kEqual: return a == b;
    case kGate: return a != 0 ? b : 0;
    case kNegate: return -a;
    case kAbs: return std::abs(a);
    case kFloor: return std::floor(a);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kLog: return std::log(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kErf: return std::erf(a);
    default: return NAN;
  }
  // clang-format on
}

Graph::Graph(std::vector<std::string> inputs)
    : inputs_(std::move(inputs)), nodes_(inputs_.size(), Node{.op = kInput}) {}

bool Graph::IsConstant(Expression formula, double value) const {
  return nodes_[formula].op == kConstant && nodes_[formula].constant == value;
}

bool Graph::DependsOn(Expression formula, int input) const {
  return std::ranges::binary_search(CollectNodes({&formula, 1}), input);
}

std::vector<Expression> Graph::CollectNodes(std::span<const Expression> formulas) const {
  std::vector<bool> seen(nodes_.size());
  std::vector<Expression> subgraph;
  const auto add = [&](Expression index) {
    if (!seen[index]) subgraph.push_back(index);
    seen[index] = true;
  };
  std::ranges::for_each(formulas, add);
  for (size_t visited = 0; visited < subgraph.size();) {
    const Node& node = nodes_[subgraph[visited++]];
    if (node.is_leaf()) continue;
    add(node.a);
    add(node.b);
  }
  std::ranges::sort(subgraph);
  return subgraph;
}

Expression Graph::InternNode(const Node& node) {
  const auto [entry, added] = interned_.try_emplace(
      {node.op, node.a, node.b, std::bit_cast<uint64_t>(node.constant)}, std::ssize(nodes_));
  if (added) nodes_.push_back(node);
  return entry->second;
}

// Adding 0 turns -0 into 0.
Expression Graph::AddConstant(double value) { return InternNode({.constant = value + 0.0}); }

Expression Graph::AddIntegerPower(Expression base, int exponent) {
  if (exponent < 0) return AddOp(kDivide, AddConstant(1), AddIntegerPower(base, -exponent));
  if (exponent == 0) return AddConstant(1);
  const Expression half = AddIntegerPower(base, exponent / 2);
  const Expression square = AddOp(kMultiply, half, half);
  return exponent % 2 == 0 ? square : AddOp(kMultiply, square, base);
}

Expression Graph::AddOp(Op op, Expression a, Expression b) {
  const Node left = nodes_[a];
  const Node right = nodes_[b];
  if (left.op == kConstant && right.op == kConstant) {
    return AddConstant(ApplyOp(op, left.constant, right.constant));
  }
  if ((op == kAdd || op == kSubtract) && IsConstant(b, 0)) return a;
  if ((op == kMultiply || op == kDivide) && (IsConstant(a, 0) || IsConstant(b, 1))) return a;
  if ((op == kMultiply || op == kGate) && (IsConstant(b, 0) || IsConstant(a, 1))) return b;
  if (op == kAdd && IsConstant(a, 0)) return b;
  if (op == kSubtract && IsConstant(a, 0)) return AddOp(kNegate, b);
  if (op == kNegate && left.op == kNegate) return left.a;
  if (op == kPower && right.op == kConstant) {
    const double exponent = right.constant;
    if (exponent == 0.5) return AddOp(kSqrt, a);
    if (exponent == std::floor(exponent) && std::abs(exponent) <= kMaxExpandedPower) {
      return AddIntegerPower(a, static_cast<int>(exponent));
    }
  }
  if ((op == kAdd || op == kMultiply) && a > b) std::swap(a, b);
  return InternNode({.op = op, .a = a, .b = b});
}

Expression Graph::AddSign(Expression a) {
  const Expression zero = AddConstant(0);
  const Expression positive = AddOp(kLess, zero, a);
  return AddOp(kSubtract, positive, AddOp(kLess, a, zero));
}

Expression Graph::AddIf(Expression condition, Expression then, Expression otherwise) {
  const Expression chosen = AddOp(kGate, condition, then);
  return AddOp(kAdd, chosen, AddOp(kGate, AddNot(condition), otherwise));
}

Expression Graph::DifferentiateUnary(Expression formula) {
  const Op op = nodes_[formula].op;
  const Expression a = nodes_[formula].a;
  const Expression one = AddConstant(1);
  const auto square = [&](Expression x) { return AddOp(kMultiply, x, x); };
  const auto cosine = [&] { return AddOp(kSqrt, AddOp(kSubtract, one, square(a))); };
  // clang-format off
  switch (op) {
    case kAbs: return AddSign(a);
    case kSqrt: return AddOp(kDivide, AddConstant(0.5), formula);
    case kExp: return formula;
    case kLog: return AddOp(kDivide, one, a);
    case kSin: return AddOp(kCos, a);
    case kCos: return AddOp(kNegate, AddOp(kSin, a));
    case kTan: return AddOp(kAdd, one, square(formula));
    case kAsin: return AddOp(kDivide, one, cosine());
    case kAcos: return AddOp(kNegate, AddOp(kDivide, one, cosine()));
    case kAtan: return AddOp(kDivide, one, AddOp(kAdd, one, square(a)));
    case kSinh: return AddOp(kCosh, a);
    case kCosh: return AddOp(kSinh, a);
    case kTanh: return AddOp(kSubtract, one, square(formula));
    case kErf: {
      const Expression gaussian = AddOp(kExp, AddOp(kNegate, square(a)));
      return AddOp(kMultiply, AddConstant(2 * std::numbers::inv_sqrtpi), gaussian);
    }
    default: return AddConstant(0);
  }
  // clang-format on
}

Expression Graph::ApplyChainRule(Expression formula, Expression da, Expression db) {
  const auto [op, a, b, constant] = nodes_[formula];
  const auto times = [&](Expression x, Expression y) { return AddOp(kMultiply, x, y); };
  // p·q + r·s or p·q - r·s.
  const auto combine = [&](Expression p, Expression q, Op sum, Expression r, Expression s) {
    const Expression first = times(p, q);
    return AddOp(sum, first, times(r, s));
  };
  switch (op) {
    case kAdd:
    case kSubtract:
    case kNegate:
      return AddOp(op, da, db);
    case kMultiply:
      return combine(da, b, kAdd, a, db);
    case kDivide:
      return AddOp(kDivide, AddOp(kSubtract, da, times(formula, db)), b);
    case kPower: {
      const Expression by_base = times(b, AddOp(kPower, a, AddOp(kSubtract, b, AddConstant(1))));
      // a^b·log(a) tends to 0 with a^b.
      const Expression by_exponent = AddOp(kGate, formula, times(formula, AddOp(kLog, a)));
      return combine(by_base, da, kAdd, by_exponent, db);
    }
    case kMin:
      return AddIf(AddOp(kLess, a, b), da, db);
    case kMax:
      return AddIf(AddOp(kLess, b, a), da, db);
    case kAtan2: {
      const Expression cross = combine(b, da, kSubtract, a, db);
      return AddOp(kDivide, cross, combine(a, a, kAdd, b, b));
    }
    case kGate:
      return AddOp(kGate, a, db);
    default:
      return times(DifferentiateUnary(formula), da);
  }
}

Expression Graph::AddDerivative(Expression formula, int input) {
  return AddJacobian({&formula, 1}, input, 1).front();
}

std::vector<Expression> Graph::AddJacobian(std::span<const Expression> formulas, int first,
                                           int count) {
  const Expression zero = AddConstant(0);
  const std::vector<Expression> subgraph = CollectNodes(formulas);
  std::vector<Expression> entries(formulas.size() * count, zero);
  std::vector<Expression> derivatives(nodes_.size(), zero);
  for (int column = 0; column < count; ++column) {
    for (const Expression index : subgraph) {
      const Node node = nodes_[index];
      if (node.is_leaf() || (derivatives[node.a] == zero && derivatives[node.b] == zero)) {
        derivatives[index] = index == first + column ? AddConstant(1) : zero;
      } else {
        derivatives[index] = ApplyChainRule(index, derivatives[node.a], derivatives[node.b]);
      }
    }
    for (size_t row = 0; row < formulas.size(); ++row) {
      entries[row * count + column] = derivatives[formulas[row]];
    }
  }
  return entries;
}

}  // namespace onset::formula
