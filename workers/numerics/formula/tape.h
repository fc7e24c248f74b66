#pragma once

#include <span>
#include <vector>

#include "workers/numerics/formula/graph.h"

namespace onset::formula {

// Formulas compiled for evaluation in double precision, each common subexpression once. It keeps no
// reference to its graph, and is thread-safe.
class Tape {
 public:
  Tape() = default;
  Tape(const Graph& graph, std::span<const Expression> formulas);

  // The graph's inputs are `first` followed by `second`, such as a state and its parameters. The
  // results fill `values`, and then `remaining_values`.
  void Evaluate(std::span<const double> first, std::span<const double> second,
                std::span<double> values, std::span<double> remaining_values = {}) const;
  void Evaluate(std::span<const double> inputs, std::span<double> values) const {
    Evaluate(inputs, {}, values);
  }
  // Evaluates at `count` points with a common `second`. `first` is (input, point), and `values` is
  // (formula, point).
  void EvaluateBatch(size_t count, std::span<const double> first, std::span<const double> second,
                     std::span<double> values) const;
  // For a tape of one formula.
  double EvaluateScalar(std::span<const double> inputs) const;

 private:
  // Registers hold the inputs, then the constants, then one result for each instruction.
  struct Instruction {
    Op op;
    int a;
    int b;
  };

  int input_count_ = 0;
  std::vector<double> constants_;
  std::vector<Instruction> instructions_;
  std::vector<int> outputs_;
};

}  // namespace onset::formula
