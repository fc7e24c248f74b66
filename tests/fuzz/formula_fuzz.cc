// Any text is parsed, or refused with a message. What parses can be differentiated and compiled,
// and its tape agrees with a plain walk over the graph.
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <map>

#include "workers/numerics/formula/parser.h"
#include "workers/numerics/formula/tape.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace formula = onset::formula;
  const std::vector<double> inputs = {0.7, -2};
  formula::Graph graph({"x", "y"});
  const auto root = formula::ParseFormula({reinterpret_cast<const char*>(data), size}, graph);
  if (!root.ok()) {
    if (root.status().message().empty()) std::abort();
    return 0;
  }
  const formula::Expression second = graph.AddDerivative(graph.AddDerivative(*root, 0), 1);
  for (const formula::Expression output : {*root, second}) {
    std::map<formula::Expression, double> values;
    for (const formula::Expression part : graph.CollectNodes({&output, 1})) {
      const formula::Node& node = graph.node(part);
      values[part] = node.op == formula::Op::kInput ? inputs[part]
                     : node.is_leaf() ? node.constant
                                      : ApplyOp(node.op, values.at(node.a), values.at(node.b));
    }
    const double value = formula::Tape(graph, {&output, 1}).EvaluateScalar(inputs);
    if (value != values[output] && !(std::isnan(value) && std::isnan(values[output]))) std::abort();
  }
  return 0;
}
