// Formulas as a directed acyclic graph with one node for each distinct subexpression.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace onset::formula {

// Comparisons yield 1 or 0, and any non-zero value is true.
enum class Op : uint8_t {
  kConstant,
  kInput,
  // Binary.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kPower,
  kMin,
  kMax,
  kAtan2,
  kLess,
  kLessEqual,
  kEqual,
  kGate,  // b where a is true, else 0 (even if b is NaN)
  // Unary.
  kNegate,
  kAbs,
  kFloor,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kErf,
};

// The value of `op`, which is neither kConstant nor kInput. Unary operations ignore `b`.
double ApplyOp(Op op, double a, double b);

// The index of a node in its graph. The first nodes are the inputs, and every node follows its
// operands.
using Expression = int;

struct Node {
  Op op = Op::kConstant;
  // The operands; a == b if the operation is unary.
  Expression a = 0;
  Expression b = 0;
  double constant = 0;

  bool is_leaf() const { return op == Op::kConstant || op == Op::kInput; }
};

// Formulas of named inputs. Nodes are only appended, so an Expression stays valid in the graph and
// its copies. Constants are folded, and integer powers are expanded into products.
class Graph {
 public:
  explicit Graph(std::vector<std::string> inputs);

  const std::vector<std::string>& inputs() const { return inputs_; }
  int input_count() const { return std::ssize(inputs_); }
  const Node& node(Expression formula) const { return nodes_[formula]; }
  bool IsConstant(Expression formula, double value) const;
  bool DependsOn(Expression formula, int input) const;
  // The nodes reachable from `formulas`, in topological order.
  std::vector<Expression> CollectNodes(std::span<const Expression> formulas) const;

  Expression AddConstant(double value);
  Expression AddOp(Op op, Expression a, Expression b);
  Expression AddOp(Op op, Expression a) { return AddOp(op, a, a); }
  Expression AddNot(Expression a) { return AddOp(Op::kEqual, a, AddConstant(0)); }
  Expression AddSign(Expression a);
  Expression AddIf(Expression condition, Expression then, Expression otherwise);

  // The symbolic partial derivative, itself differentiable. A step function has derivative 0.
  Expression AddDerivative(Expression formula, int input);
  // Row-major, of shape (formulas, count): the derivatives by inputs first, ..., first + count - 1.
  std::vector<Expression> AddJacobian(std::span<const Expression> formulas, int first, int count);

 private:
  Expression InternNode(const Node& node);
  Expression AddIntegerPower(Expression base, int exponent);
  // The derivative of `formula`, given those of its operands.
  Expression ApplyChainRule(Expression formula, Expression da, Expression db);
  // The derivative of a unary operation by its operand.
  Expression DifferentiateUnary(Expression formula);

  std::vector<std::string> inputs_;
  std::vector<Node> nodes_;
  std::map<std::tuple<Op, Expression, Expression, uint64_t>, Expression> interned_;
};

}  // namespace onset::formula
