#include "workers/numerics/simulation/cpu/compiler.h"

#include <map>
#include <ranges>
#include <set>

#include "workers/numerics/simulation/cpu/cubic.h"

namespace onset::simulation {
namespace {

using formula::Expression;
using formula::Node;
using formula::Op;
using enum Instruction::Code;
constexpr Value kNone = Instruction::kNone;

// shift + Σ weight·node.
struct LinearCombination {
  double shift = 0;
  std::map<Expression, double> weights;
};

// Collects additions and scalings into linear combinations, and emits the other nodes in order.
class Compiler {
 public:
  Compiler(const Stage& stage, const Lattice& lattice)
      : stage_(stage),
        graph_(stage.graph),
        rates_(stage.rates),
        lattice_(lattice),
        program_(lattice.rows_per_block * lattice.column_count * kTileCount) {
    for (const Expression rate : rates_) ++use_counts_[rate];
    for (const Expression part : graph_.CollectNodes(rates_)) {
      const Node& node = graph_.node(part);
      if (node.is_leaf()) continue;
      ++use_counts_[node.a];
      if (node.op != Op::kNegate) ++use_counts_[node.b];
    }
  }

  Program Run() && {
    const auto cubics = ExpandCubics(graph_, rates_);
    for (int species = 0; species < std::ssize(rates_); ++species) {
      const Value base = program_.EmitLoad(MakeOperand(stage_.base, species));
      const Value next =
          cubics ? EmitCubicUpdate(species, (*cubics)[species], base) : EmitUpdate(species, base);
      program_.EmitStore(next, MakeOperand(MemoryOperand::kOut, species));
    }
    return std::move(program_).Finish();
  }

 private:
  bool IsConstant(Expression value) const { return graph_.node(value).op == Op::kConstant; }

  bool IsLinear(Expression value) const {
    const Node& node = graph_.node(value);
    return node.op == Op::kAdd || node.op == Op::kSubtract || node.op == Op::kNegate ||
           (node.op == Op::kMultiply && (IsConstant(node.a) || IsConstant(node.b)));
  }

  // Expands `root`, and the linear nodes below it that have no other use.
  LinearCombination CollectTerms(Expression root) const {
    LinearCombination sum;
    std::vector<std::pair<Expression, double>> pending = {{root, 1}};
    while (!pending.empty()) {
      const auto [value, weight] = pending.back();
      pending.pop_back();
      const Node& node = graph_.node(value);
      if (IsConstant(value)) {
        sum.shift += weight * node.constant;
      } else if (!IsLinear(value) || (value != root && use_counts_.at(value) > 1)) {
        sum.weights[value] += weight;
      } else if (node.op == Op::kMultiply) {
        const auto [number, other] =
            IsConstant(node.a) ? std::pair(node.a, node.b) : std::pair(node.b, node.a);
        pending.emplace_back(other, weight * graph_.node(number).constant);
      } else {
        if (node.op != Op::kNegate) pending.emplace_back(node.a, weight);
        pending.emplace_back(node.b, node.op == Op::kAdd ? weight : -weight);
      }
    }
    return sum;
  }

  MemoryOperand MakeOperand(MemoryOperand::Space space, int plane, int64_t offset = 0) const {
    return {space, plane * lattice_.plane_size + offset};
  }

  Value LoadValue(Expression value) {
    const int species = std::ssize(rates_);
    if (value < species) return program_.EmitLoad(MakeOperand(MemoryOperand::kIn, value));
    if (value < graph_.input_count()) {
      return program_.EmitLoad(MakeOperand(MemoryOperand::kParameters, value - species));
    }
    return IsConstant(value) ? program_.EmitConstant(graph_.node(value).constant)
                             : computed_.at(value);
  }

  Value LoadShift(double shift) { return shift == 0 ? kNone : program_.EmitConstant(shift); }

  // For a sum of at least one node. The node that was computed last goes first.
  Value EmitSum(LinearCombination sum) {
    const auto first =
        sum.weights.extract(sum.weights.contains(newest_) ? newest_ : sum.weights.begin()->first);
    Value total = program_.AddScaled(first.mapped(), LoadValue(first.key()), LoadShift(sum.shift));
    for (const auto& [value, weight] : sum.weights) {
      total = program_.AddScaled(weight, LoadValue(value), total);
    }
    return total;
  }

  Value EmitNode(Expression value) {
    if (IsLinear(value)) return EmitSum(CollectTerms(value));
    const Node& node = graph_.node(value);
    const Value a = LoadValue(node.a);
    const Value b = LoadValue(node.b);
    if (node.op == Op::kMultiply) return program_.EmitOp(kMultiply, a, b);
    if (node.op == Op::kDivide) return program_.EmitOp(kDivide, a, b);
    return program_.EmitCall(node.op, a, b);
  }

  // Computes the nodes of `sum`, and all that they need, unless that was done before.
  void EmitDependencies(const LinearCombination& sum) {
    std::set<Expression> needed;
    std::vector<Expression> pending;
    for (const Expression value : std::views::keys(sum.weights)) pending.push_back(value);
    while (!pending.empty()) {
      const Expression value = pending.back();
      pending.pop_back();
      const Node& node = graph_.node(value);
      if (node.is_leaf() || computed_.contains(value) || !needed.insert(value).second) continue;
      if (!IsLinear(value)) {
        pending.insert(pending.end(), {node.a, node.b});
        continue;
      }
      for (const auto& [term, weight] : CollectTerms(value).weights) pending.push_back(term);
    }
    for (const Expression value : needed) {
      computed_[value] = EmitNode(value);
      newest_ = value;
    }
  }

  // sum + diffusion·Δ. The five-point Laplacian is exactly 0 on a uniform field.
  Value AddDiffusion(int species, bool times_step, Value sum) {
    if (stage_.diffusion[species] == 0) return sum;
    const auto pair = [&](int64_t distance) {
      const Value before = program_.EmitLoad(MakeOperand(MemoryOperand::kIn, species, -distance));
      return program_.EmitOp(kAdd, before,
                             program_.EmitLoad(MakeOperand(MemoryOperand::kIn, species, distance)));
    };
    const Value across = pair(kTileCount);
    const Value around = program_.EmitOp(kAdd, across, pair(lattice_.stride));
    const Value laplacian = program_.AddScaled(-4, LoadValue(species), around);
    return program_.EmitOp(
        kMultiplyAdd, program_.EmitConstant(stage_.diffusion[species], times_step), laplacian, sum);
  }

  Value EmitUpdate(int species, Value base) {
    LinearCombination sum = CollectTerms(rates_[species]);
    const auto own = sum.weights.extract(species);
    EmitDependencies(sum);
    Value rate = kNone;
    if (sum.weights.empty()) {
      rate = LoadShift(sum.shift);
      newest_ = -1;
    } else if (sum.weights.size() == 1 && sum.weights.contains(newest_)) {
      rate = EmitSum(std::move(sum));
    } else {
      const Value shift = LoadShift(std::exchange(sum.shift, 0));
      rate = program_.AddScaled(1, EmitSum(std::move(sum)), shift);
      newest_ = -1;
    }
    if (own) rate = program_.AddScaled(own.mapped(), LoadValue(species), rate);
    rate = AddDiffusion(species, false, rate);
    return rate == kNone
               ? base
               : program_.EmitOp(kMultiplyAdd, program_.EmitConstant(1, true), rate, base);
  }

  Value EmitMonomial(int monomial) {
    if (monomial <= kV) return LoadValue(monomial - kU);
    constexpr std::array<std::pair<Monomial, Monomial>, kMonomialCount - kUU> kFactors = {
        {{kU, kU}, {kU, kV}, {kV, kV}, {kUU, kU}, {kUV, kU}, {kUV, kV}, {kVV, kV}}};
    const auto [a, b] = kFactors[monomial - kUU];
    const Value first = EmitMonomial(a);
    return program_.EmitOp(kMultiply, first, EmitMonomial(b));
  }

  // In expanded form both species use the same monomials, and the step is folded into the
  // coefficients.
  Value EmitCubicUpdate(int species, const Cubic& cubic, Value base) {
    Value change = cubic[kOne] == 0 ? kNone : program_.EmitConstant(cubic[kOne], true);
    for (int i = kU; i < kMonomialCount; ++i) {
      if (cubic[i] == 0) continue;
      const Value monomial = EmitMonomial(i);
      change =
          program_.EmitOp(kMultiplyAdd, program_.EmitConstant(cubic[i], true), monomial, change);
    }
    return program_.AddScaled(1, base, AddDiffusion(species, true, change));
  }

  const Stage& stage_;
  const formula::Graph& graph_;
  std::span<const Expression> rates_;
  const Lattice& lattice_;
  std::map<Expression, int> use_counts_;
  std::map<Expression, Value> computed_;
  Expression newest_ = -1;
  ProgramBuilder program_;
};

}  // namespace

Program CompileStage(const Stage& stage, const Lattice& lattice) {
  return Compiler(stage, lattice).Run();
}

}  // namespace onset::simulation
