// Systems and fields for the simulator's tests.
#pragma once

#include <string>
#include <vector>

#include "base/random.h"
#include "tests/unit/support.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset::simulation {

using Variables = std::vector<ReactionSystem::Variable>;

inline ReactionSystem MakeSystem(const Variables& variables) {
  return GetOrThrow(ReactionSystem::Create(variables, {{"a", 0.7}}));
}

inline Array<float> DrawField(const Shape& shape, Random random) {
  Array<float> field(shape);
  for (float& value : field.values) value = static_cast<float>(random.DrawUniform(0.2, 1));
  return field;
}

inline Summary RunSimulation(const Variables& variables, const Array<float>& initial_state,
                             const Options& options) {
  const ReactionSystem system = MakeSystem(variables);
  return GetOrThrow(SimulateSystem(system, system.defaults(), initial_state, options));
}

inline const std::vector<Variables> kReactions = {
    {{"u", "a*(1 - u) - u*v^2", "1"}, {"v", "u*v^2 - 0.3*v", "0.5"}},
    {{"u", "a + u^2*v - 3*u", "1"}, {"v", "2*u - u^2*v", "2"}},
    {{"u", "u - u^3/3 - v", "1"}, {"v", "a*(u + 0.7 - v)"}},
    {{"u", "u*(1 - v^2) + v*(1 - u)", "1"}, {"v", "u*v^2 - v + u*v", "2"}},
    {{"u", "(u + v)^3/9 - 1", "1"}, {"v", "(u - 2*v)^2*(1 - v)", "1"}},
    {{"u", "u^2/(1 + v^a) - exp(-u)", "0.3"}, {"v", "tanh(u) - sqrt(v)*log(1 + u)", "1"}},
    {{"u", "sin(9*u)*cos(u) + atan(u) - abs(u - 0.5) + min(u, 0.4) - max(u, 0.6)", "1"}},
    {{"u", "v*w - u", "1"}, {"v", "v*w - u", "2"}, {"w", "a"}}};

inline std::string DrawFormula(Random& random, int depth) {
  if (depth == 0) return std::vector{"u", "v", "a", "0.3", "u*v"}[random.DrawIndex(5)];
  const std::string a = DrawFormula(random, depth - 1);
  const std::string b = DrawFormula(random, static_cast<int>(random.DrawIndex(depth)));
  const std::string forms[] = {a + " + " + b,
                               a + " - " + b,
                               b + " - " + a,
                               a + "*" + b,
                               "-" + a,
                               "tanh(" + a + ")",
                               a + "/(1 + " + b + "^2)",
                               a + "*" + b + " - " + a};
  return "(" + forms[random.DrawIndex(std::ssize(forms))] + ")";
}

}  // namespace onset::simulation
