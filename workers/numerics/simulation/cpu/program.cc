#include "workers/numerics/simulation/cpu/program.h"

#include <algorithm>
#include <bit>

#include "workers/numerics/simulation/cpu/lattice.h"

namespace onset::simulation {

using enum Instruction::Code;

Value ProgramBuilder::InternInstruction(const Instruction& instruction) {
  const auto [entry, added] = interned_.try_emplace(instruction, std::ssize(instructions_));
  if (!added) return entry->second;
  instructions_.push_back(instruction);
  int earliest = 0;
  for (const Value operand : instruction.operands) {
    if (operand != Instruction::kNone) earliest = std::max(earliest, earliest_pass_[operand]);
  }
  earliest_pass_.push_back(earliest);
  return entry->second;
}

Value ProgramBuilder::EmitConstant(double value, bool times_step) {
  const auto [entry, added] = constants_.try_emplace({std::bit_cast<uint64_t>(value), times_step});
  if (!added) return entry->second;
  entry->second =
      EmitLoad({MemoryOperand::kConstants, std::ssize(program_.constants) * kTileCount});
  program_.constants.push_back({value, times_step});
  return entry->second;
}

Value ProgramBuilder::EmitOp(Instruction::Code code, Value a, Value b, Value c) {
  return InternInstruction(
      {code == kMultiplyAdd && c == Instruction::kNone ? kMultiply : code, {a, b, c}});
}

Value ProgramBuilder::AddScaled(double scale, Value x, Value y) {
  if (scale == 1) return y == Instruction::kNone ? x : EmitOp(kAdd, y, x);
  if (scale == -1 && y != Instruction::kNone) return EmitOp(kSubtract, y, x);
  return EmitOp(kMultiplyAdd, EmitConstant(scale), x, y);
}

Value ProgramBuilder::EmitCall(formula::Op function, Value a, Value b) {
  const int pass = std::max(earliest_pass_[a], earliest_pass_[b]);
  if (pass == std::ssize(program_.passes)) {
    program_.passes.emplace_back();
    argument_stores_.emplace_back();
  }
  const auto store = [&](Value argument) {
    const MemoryOperand memory = {MemoryOperand::kScratch, program_.scratch_size};
    program_.scratch_size += scratch_plane_;
    argument_stores_[pass].push_back(
        InternInstruction({kStore, {argument, Instruction::kNone, Instruction::kNone}, memory}));
    return memory;
  };
  const MemoryOperand first = store(a);
  program_.passes[pass].calls.push_back(
      {function, first.offset, (a == b ? first : store(b)).offset});
  const Value result = EmitLoad(first);
  earliest_pass_[result] = pass + 1;
  return result;
}

void ProgramBuilder::EmitStore(Value value, MemoryOperand memory) {
  result_stores_.push_back(
      InternInstruction({kStore, {value, Instruction::kNone, Instruction::kNone}, memory}));
}

// Arithmetic that two passes need is done in both, which costs less than keeping it.
std::vector<Instruction> ProgramBuilder::CollectDependencies(std::span<const Value> stores) const {
  std::map<Value, Value> renumbered;
  for (std::vector<Value> pending(stores.begin(), stores.end()); !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (value == Instruction::kNone || !renumbered.try_emplace(value).second) continue;
    const auto& operands = instructions_[value].operands;
    pending.insert(pending.end(), operands.begin(), operands.end());
  }
  std::vector<Instruction> needed;
  for (auto& [value, number] : renumbered) {
    number = static_cast<Value>(needed.size());
    for (Value& operand : needed.emplace_back(instructions_[value]).operands) {
      if (operand != Instruction::kNone) operand = renumbered.at(operand);
    }
  }
  return needed;
}

Program ProgramBuilder::Finish() && {
  for (size_t i = 0; i < argument_stores_.size(); ++i) {
    program_.passes[i].instructions = CollectDependencies(argument_stores_[i]);
  }
  program_.passes.push_back({CollectDependencies(result_stores_)});
  return std::move(program_);
}

}  // namespace onset::simulation
