// One Runge-Kutta stage at one site, as straight-line arithmetic.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "workers/numerics/formula/graph.h"

namespace onset::simulation {

// An address relative to the current site.
struct MemoryOperand {
  // The spaces before kConstants have a value for each site.
  enum Space { kIn, kBase, kParameters, kScratch, kOut, kConstants, kSpaceCount };

  bool is_per_site() const { return space < kConstants; }
  auto operator<=>(const MemoryOperand&) const = default;

  Space space = kIn;
  // In floats.
  int64_t offset = 0;
};

// The index of the instruction that defines a value.
using Value = int;

struct Instruction {
  enum Code { kLoad, kStore, kAdd, kSubtract, kMultiply, kDivide, kMultiplyAdd };
  static constexpr Value kNone = -1;

  auto operator<=>(const Instruction&) const = default;

  Code code = kLoad;
  // kMultiplyAdd computes a·b + c with a single rounding.
  std::array<Value, 3> operands = {kNone, kNone, kNone};
  MemoryOperand memory;
};

// scratch[a] = function(scratch[a], scratch[b]), at every site.
struct Call {
  formula::Op function = formula::Op::kConstant;
  int64_t a = 0;
  int64_t b = 0;
};

// A pass stores the arguments of its calls, whose results later passes load. The last pass has no
// calls, and stores the stage's result.
struct Pass {
  std::vector<Instruction> instructions;
  std::vector<Call> calls;
};

struct Constant {
  double value = 0;
  bool times_step = false;
};

struct Program {
  std::vector<Pass> passes;
  // Each occupies one site of the space kConstants.
  std::vector<Constant> constants;
  int64_t scratch_size = 0;
};

// The arguments of a pass over `row_count` rows of `column_count` sites.
struct KernelArguments {
  // For each space: its first site, and its row stride in floats, which may be negative.
  std::array<float*, MemoryOperand::kSpaceCount> origins;
  std::array<int64_t, MemoryOperand::kSpaceCount> row_steps;
  int64_t row_count;
  int64_t column_count;
  // A buffer for intermediate values: kBlockFloats floats for each instruction.
  float* work;
};

// Eliminates common subexpressions and identity operations.
class ProgramBuilder {
 public:
  // `scratch_plane` is the maximum number of floats in the argument of a Call.
  explicit ProgramBuilder(int64_t scratch_plane) : scratch_plane_(scratch_plane) {}

  Value EmitLoad(MemoryOperand memory) { return InternInstruction({.memory = memory}); }
  Value EmitConstant(double value, bool times_step = false);
  Value EmitOp(Instruction::Code code, Value a, Value b, Value c = Instruction::kNone);
  // scale·x + y, in which y may be kNone.
  Value AddScaled(double scale, Value x, Value y);
  Value EmitCall(formula::Op function, Value a, Value b);
  void EmitStore(Value value, MemoryOperand memory);

  Program Finish() &&;

 private:
  Value InternInstruction(const Instruction& instruction);
  std::vector<Instruction> CollectDependencies(std::span<const Value> stores) const;

  int64_t scratch_plane_;
  std::vector<Instruction> instructions_;
  std::map<Instruction, Value> interned_;
  // Keyed by bit pattern, since NaN is unordered.
  std::map<std::pair<uint64_t, bool>, Value> constants_;
  // For each value, the first pass that can compute it.
  std::vector<int> earliest_pass_;
  // The stores of each pass that has calls, and of the last.
  std::vector<std::vector<Value>> argument_stores_;
  std::vector<Value> result_stores_;
  Program program_;
};

}  // namespace onset::simulation
