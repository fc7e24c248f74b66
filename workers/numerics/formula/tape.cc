#include "workers/numerics/formula/tape.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

namespace onset::formula {
namespace {

constexpr size_t kBlockSize = 32;

// A buffer of `count` values, valid until this thread's next call.
double* GetRegisters(size_t count) {
  thread_local std::vector<double> storage;
  if (storage.size() < count) storage.resize(count);
  return storage.data();
}

// Only the first `size` results are meaningful.
void ComputeBlock(Op op, size_t size, const double* a, const double* b, double* __restrict result) {
  const auto each = [&](auto operation) {
    for (size_t i = 0; i < kBlockSize; ++i) result[i] = operation(a[i], b[i]);
  };
  if (op == Op::kMultiply) return each(std::multiplies());
  if (op == Op::kAdd) return each(std::plus());
  if (op == Op::kSubtract) return each(std::minus());
  if (op == Op::kDivide) return each(std::divides());
  if (op == Op::kNegate) return each([](double x, double) { return -x; });
  for (size_t i = 0; i < size; ++i) result[i] = ApplyOp(op, a[i], b[i]);
}

}  // namespace

Tape::Tape(const Graph& graph, std::span<const Expression> formulas)
    : input_count_(graph.input_count()) {
  const std::vector<Expression> subgraph = graph.CollectNodes(formulas);
  std::unordered_map<Expression, int> registers;
  int next = input_count_;
  for (const Expression part : subgraph) {
    const Node& node = graph.node(part);
    if (node.op == Op::kInput) registers[part] = part;
    if (node.op != Op::kConstant) continue;
    registers[part] = next++;
    constants_.push_back(node.constant);
  }
  for (const Expression part : subgraph) {
    const Node& node = graph.node(part);
    if (node.is_leaf()) continue;
    instructions_.push_back({node.op, registers[node.a], registers[node.b]});
    registers[part] = next++;
  }
  for (const Expression formula : formulas) outputs_.push_back(registers[formula]);
}

void Tape::Evaluate(std::span<const double> first, std::span<const double> second,
                    std::span<double> values, std::span<double> remaining_values) const {
  double* const registers = GetRegisters(input_count_ + constants_.size() + instructions_.size());
  std::ranges::copy(second, std::ranges::copy(first, registers).out);
  double* result = std::ranges::copy(constants_, registers + input_count_).out;
  for (const auto [op, left, right] : instructions_) {
    const double a = registers[left];
    const double b = registers[right];
    // The most common operations avoid a function call.
    *result++ = op == Op::kMultiply   ? a * b
                : op == Op::kAdd      ? a + b
                : op == Op::kSubtract ? a - b
                                      : ApplyOp(op, a, b);
  }
  const size_t split = std::min(values.size(), outputs_.size());
  for (size_t i = 0; i < split; ++i) values[i] = registers[outputs_[i]];
  for (size_t i = split; i < outputs_.size(); ++i)
    remaining_values[i - split] = registers[outputs_[i]];
}

void Tape::EvaluateBatch(size_t count, std::span<const double> first,
                         std::span<const double> second, std::span<double> values) const {
  const size_t varying_count = input_count_ - second.size();
  const size_t leaf_count = input_count_ + constants_.size();
  double* const registers = GetRegisters((leaf_count + instructions_.size()) * kBlockSize);
  const auto block = [&](size_t index) { return &registers[index * kBlockSize]; };
  for (size_t i = varying_count; i < leaf_count; ++i) {
    std::fill_n(block(i), kBlockSize,
                i < input_count_ ? second[i - varying_count] : constants_[i - input_count_]);
  }
  for (size_t offset = 0; offset < count; offset += kBlockSize) {
    const size_t size = std::min(kBlockSize, count - offset);
    for (size_t i = 0; i < varying_count; ++i)
      std::copy_n(&first[i * count + offset], size, block(i));
    size_t next = leaf_count;
    for (const auto [op, a, b] : instructions_)
      ComputeBlock(op, size, block(a), block(b), block(next++));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      std::copy_n(block(outputs_[i]), size, &values[i * count + offset]);
    }
  }
}

double Tape::EvaluateScalar(std::span<const double> inputs) const {
  double value = 0;
  Evaluate(inputs, {&value, 1});
  return value;
}

}  // namespace onset::formula
