#include "workers/numerics/simulation/cpu/machine_code.h"

#ifdef __x86_64__

#include <xbyak/xbyak.h>
#include <xbyak/xbyak_util.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>

#include "hwy/base.h"
#include "workers/numerics/simulation/cpu/kernels.h"

namespace onset::simulation {
namespace {

using enum Instruction::Code;
using Xbyak::Xmm;
constexpr Value kNoValue = Instruction::kNone;

// The instructions for `site_count` adjacent sites, `lane_count` tiles at a time, with common loads
// merged.
std::vector<Instruction> UnrollSites(const std::vector<Instruction>& instructions, int site_count,
                                     int lane_count) {
  std::vector<Instruction> body;
  std::map<MemoryOperand, Value> loads;
  std::vector<Value> copies(instructions.size());
  for (int lane = 0; lane < kTileCount; lane += lane_count) {
    for (int site = 0; site < site_count; ++site) {
      for (size_t i = 0; i < instructions.size(); ++i) {
        Instruction copy = instructions[i];
        if (copy.memory.is_per_site()) copy.memory.offset += site * kTileCount + lane;
        for (Value& operand : copy.operands)
          operand = operand == kNoValue ? kNoValue : copies[operand];
        copies[i] = static_cast<Value>(body.size());
        if (copy.code == kLoad) copies[i] = loads.try_emplace(copy.memory, copies[i]).first->second;
        if (copies[i] == std::ssize(body)) body.push_back(copy);
      }
    }
  }
  return body;
}

// For each value, the instructions that use it, from the last to the first.
std::vector<std::vector<Value>> FindUses(const std::vector<Instruction>& body) {
  std::vector<std::vector<Value>> uses(body.size());
  for (auto user = static_cast<Value>(body.size()); user-- > 0;) {
    for (const Value operand : body[user].operands) {
      if (operand != kNoValue) uses[operand].push_back(user);
    }
  }
  return uses;
}

// The registers that `body` needs for all but its constants.
int CountWorkingRegisters(const std::vector<Instruction>& body) {
  const std::vector<std::vector<Value>> uses = FindUses(body);
  std::vector<int> change(body.size());
  for (Value value = 0; value < std::ssize(body); ++value) {
    if (uses[value].empty() || !body[value].memory.is_per_site()) continue;
    ++change[body[value].code == kLoad ? uses[value].back() : value];
    --change[uses[value].front()];
  }
  int peak = 0;
  for (int live = 0; const int delta : change) peak = std::max(peak, live += delta);
  return std::max(4, peak + 1);
}

// The register assignment of one function.
struct Frame {
  Xmm GetRegister(int index) const {
    return {lane_count == kTileCount ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM, index};
  }
  Xbyak::Address GetAddress(const MemoryOperand& memory) const {
    return code.ptr[spaces[memory.space] + memory.offset * sizeof(float)];
  }

  Xbyak::CodeGenerator& code;
  int lane_count;
  const Xbyak::util::Pack& spaces;
  Xbyak::Reg64 work;
  // Vector registers from `working_count` on hold the `pinned` constants throughout.
  int working_count = 0;
  std::map<MemoryOperand, int> pinned;
};

// Emits straight-line code. When registers run out, it spills the value whose next use is last.
class BodyWriter {
 public:
  BodyWriter(const Frame& frame, const std::vector<Instruction>& body)
      : frame_(frame),
        code_(frame.code),
        body_(body),
        uses_(FindUses(body)),
        registers_(body.size()),
        addresses_(body.size()),
        register_values_(frame.working_count, kNoValue) {}

  void EmitBody() {
    for (; current_ < std::ssize(body_); ++current_) {
      const auto& [code, operands, memory] = body_[current_];
      const auto [a, b, c] = operands;
      if (code == kLoad && frame_.pinned.contains(memory)) {
        registers_[current_] = frame_.GetRegister(frame_.pinned.at(memory));
      } else if (code == kLoad) {
        addresses_[current_].emplace(frame_.GetAddress(memory));
      } else if (code == kStore) {
        code_.vmovaps(frame_.GetAddress(memory), LoadRegister(a));
      } else if (code == kMultiplyAdd) {
        EmitMultiplyAdd(a, b, c);
      } else {
        EmitBinary(code, a, b);
      }
      for (const Value operand : operands) ReleaseOperand(operand);
    }
  }

 private:
  void EmitBinary(Instruction::Code code, Value a, Value b) {
    if ((code == kAdd || code == kMultiply) && IsMemoryOperand(a)) std::swap(a, b);
    const Xmm left = LoadRegister(a);
    const Xbyak::Operand& right = GetOperand(b);
    const Xmm result = CanOverwrite(a)   ? ReuseRegister(a)
                       : CanOverwrite(b) ? ReuseRegister(b)
                                         : AllocateRegister(current_);
    if (code == kAdd) code_.vaddps(result, left, right);
    if (code == kSubtract) code_.vsubps(result, left, right);
    if (code == kMultiply) code_.vmulps(result, left, right);
    if (code == kDivide) code_.vdivps(result, left, right);
  }

  // The instruction overwrites one of its operands, and may read one other from memory.
  void EmitMultiplyAdd(Value a, Value b, Value c) {
    if (IsMemoryOperand(a) || CanOverwrite(b)) std::swap(a, b);
    const Xmm factor = LoadRegister(a);
    const Xbyak::Operand& other = GetOperand(b);
    const Xbyak::Operand& addend = GetOperand(c);
    if (CanOverwrite(c)) {
      code_.vfmadd231ps(ReuseRegister(c), factor, other);
    } else if (CanOverwrite(a) && registers_[b]) {
      code_.vfmadd213ps(ReuseRegister(a), LoadRegister(b), addend);
    } else if (CanOverwrite(a) && registers_[c]) {
      code_.vfmadd132ps(ReuseRegister(a), LoadRegister(c), other);
    } else {
      const Xmm result = AllocateRegister(current_);
      code_.vmovaps(result, addend);
      code_.vfmadd231ps(result, factor, other);
    }
  }

  bool IsLastUse(Value value) const { return uses_[value].front() == current_; }
  bool IsWorking(Value value) const {
    return registers_[value] && registers_[value]->getIdx() < frame_.working_count;
  }
  bool CanOverwrite(Value value) const { return IsWorking(value) && IsLastUse(value); }
  bool IsMemoryOperand(Value value) const {
    return !registers_[value] && (IsLastUse(value) || !body_[value].memory.is_per_site());
  }

  const Xbyak::Operand& GetOperand(Value value) {
    if (IsMemoryOperand(value)) return addresses_[value].value();
    return LoadRegister(value);
  }

  const Xmm& LoadRegister(Value value) {
    if (!registers_[value]) code_.vmovaps(AllocateRegister(value), addresses_[value].value());
    return registers_[value].value();
  }

  const Xmm& AllocateRegister(Value value) {
    const auto slot = std::ranges::max_element(register_values_, {}, [&](Value occupant) {
      return occupant == kNoValue ? INT32_MAX : uses_[occupant].back();
    });
    if (const Value evicted = *slot; evicted != kNoValue) {
      if (!addresses_[evicted]) {
        addresses_[evicted].emplace(
            code_.ptr[frame_.work + spill_count_++ * sizeof(float) * frame_.lane_count]);
        code_.vmovaps(addresses_[evicted].value(), registers_[evicted].value());
      }
      registers_[evicted].reset();
    }
    *slot = value;
    return registers_[value].emplace(
        frame_.GetRegister(static_cast<int>(slot - register_values_.begin())));
  }

  // Assigns the register of an operand at its last use to the result.
  Xmm ReuseRegister(Value operand) {
    registers_[current_] = registers_[operand];
    register_values_[registers_[current_].value().getIdx()] = current_;
    return registers_[current_].value();
  }

  void ReleaseOperand(Value operand) {
    if (operand == kNoValue) return;
    uses_[operand].pop_back();
    if (uses_[operand].empty()) std::ranges::replace(register_values_, operand, kNoValue);
  }

  const Frame& frame_;
  Xbyak::CodeGenerator& code_;
  const std::vector<Instruction>& body_;
  Value current_ = 0;
  // For each value: its remaining uses, its register and its address.
  std::vector<std::vector<Value>> uses_;
  std::vector<std::optional<Xmm>> registers_;
  std::vector<std::optional<Xbyak::Address>> addresses_;
  // The value in each working register.
  std::vector<Value> register_values_;
  size_t spill_count_ = 0;
};

// Pins constants in the registers that `body` does not need.
void PinConstants(const std::vector<Instruction>& body, Frame& frame) {
  const int needed = CountWorkingRegisters(body);
  frame.working_count = frame.lane_count == kTileCount ? 32 : 16;
  for (const Instruction& instruction : body) {
    if (instruction.memory.is_per_site() || frame.working_count <= needed) continue;
    frame.pinned[instruction.memory] = --frame.working_count;
    frame.code.vmovaps(frame.GetRegister(frame.working_count),
                       frame.GetAddress(instruction.memory));
  }
}

void EmitFunction(const std::vector<Instruction>& instructions, int64_t column_count,
                  int lane_count, Xbyak::CodeGenerator& code) {
  // A loop of about this many instructions stays decoded in the processor.
  constexpr int64_t kMaxLoopLength = 1024;
  const int64_t max_sites = kMaxLoopLength * lane_count / kTileCount / std::ssize(instructions);
  const int64_t chunk_count =
      hwy::DivCeil(column_count, std::clamp<int64_t>(max_sites, 1, kBlockSites));
  const int site_count = static_cast<int>(hwy::DivCeil(column_count, chunk_count));
  const std::vector<Instruction> body = UnrollSites(instructions, site_count, lane_count);

  const Xbyak::util::StackFrame stack(&code, 1, MemoryOperand::kSpaceCount + 3);
  const Xbyak::Reg64& arguments = stack.p[0];
  const Xbyak::Reg64& rows_left = stack.t[MemoryOperand::kSpaceCount];
  const Xbyak::Reg64& counter = stack.t[MemoryOperand::kSpaceCount + 1];
  Frame frame = {code, lane_count, stack.t, stack.t[MemoryOperand::kSpaceCount + 2]};
  for (size_t space = 0; space < MemoryOperand::kSpaceCount; ++space) {
    code.mov(frame.spaces[space],
             code.ptr[arguments + offsetof(KernelArguments, origins) + 8 * space]);
  }
  code.mov(rows_left, code.ptr[arguments + offsetof(KernelArguments, row_count)]);
  code.mov(frame.work, code.ptr[arguments + offsetof(KernelArguments, work)]);
  PinConstants(body, frame);

  const auto chunk_bytes = static_cast<uint32_t>(sizeof(float) * kTileCount * site_count);
  const Xbyak::Label next_row = code.L();
  code.mov(counter, column_count / site_count);
  const Xbyak::Label next_chunk = code.L();
  BodyWriter(frame, body).EmitBody();
  for (int space = 0; space < MemoryOperand::kConstants; ++space)
    code.add(frame.spaces[space], chunk_bytes);
  code.dec(counter);
  code.jnz(next_chunk);
  BodyWriter(frame,
             UnrollSites(instructions, static_cast<int>(column_count % site_count), lane_count))
      .EmitBody();
  for (size_t space = 0; space < MemoryOperand::kConstants; ++space) {
    code.mov(counter, code.ptr[arguments + offsetof(KernelArguments, row_steps) + 8 * space]);
    code.lea(frame.spaces[space], code.ptr[frame.spaces[space] + counter * sizeof(float) -
                                           column_count / site_count * chunk_bytes]);
  }
  code.dec(rows_left);
  code.jnz(next_row);
  code.vzeroupper();
}

MachineCode GenerateCode(const std::vector<Instruction>& instructions, int64_t column_count,
                         int lane_count) try {
  const auto code =
      std::make_shared<Xbyak::CodeGenerator>(Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::AutoGrow);
  EmitFunction(instructions, column_count, lane_count, *code);
  code->readyRE();
  return {code, code->getCode<void (*)(const KernelArguments&)>()};
} catch (const Xbyak::Error& error) {
  if (error != Xbyak::ERR_CANT_PROTECT) throw;
  return nullptr;
}

}  // namespace

MachineCode AssemblePass(const std::vector<Instruction>& instructions, int64_t column_count) {
  constexpr size_t kMaxCacheSize = 64;
  thread_local std::map<std::tuple<int, int64_t, std::vector<Instruction>>, MachineCode> cache;
  const int lane_count = GetLaneCount();
  // An address is a register and a 32-bit number of bytes.
  const auto is_out_of_range = [](const Instruction& instruction) {
    return instruction.memory.offset > INT32_MAX / 5;
  };
  if (lane_count < kTileCount / 2 || std::ranges::any_of(instructions, is_out_of_range))
    return nullptr;
  auto key = std::tuple(lane_count, column_count, instructions);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  if (cache.size() == kMaxCacheSize) cache.clear();
  return cache.emplace(std::move(key), GenerateCode(instructions, column_count, lane_count))
      .first->second;
}

}  // namespace onset::simulation

#else

onset::simulation::MachineCode onset::simulation::AssemblePass(const std::vector<Instruction>&,
                                                               int64_t) {
  return nullptr;
}

#endif
