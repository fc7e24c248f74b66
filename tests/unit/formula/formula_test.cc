#include <gmock/gmock.h>

#include <cmath>

#include "base/random.h"
#include "tests/unit/support.h"
#include "workers/numerics/formula/parser.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset::formula {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

double EvaluateText(const std::string& text, double x = 2, double y = 3) {
  Graph graph({"x", "y"});
  const Expression root = GetOrThrow(ParseFormula(text, graph));
  return Tape(graph, {&root, 1}).EvaluateScalar(std::vector{x, y});
}

std::string GetParseError(const std::string& text) {
  Graph graph({"x", "alpha", "β"});
  return std::string(ParseFormula(text, graph).status().message());
}

TEST(Parser, OperatorsBindAsInMathematics) {
  const std::pair<const char*, double> cases[] = {
      {"1 + x*y", 7},       {"-x^2", -4},        {"x^y^2", 512},      {"x**-1", 0.5},
      {"x - y - 1", -2},    {"12/x/y", 2},       {"(1 + x)*y", 9},    {"x*-y", -6},
      {"1.5e1 + .5", 15.5}, {"1 < x < 3", 1},    {"3 > y > x", 0},    {"x + 1 == y", 1},
      {"x != y", 1},        {"x >= 2", 1},       {"x <= 1", 0},       {"not x > y", 1},
      {"x && y", 1},        {"1 or 0 and 0", 1}, {"0 || !x", 0},      {"`x`*y", 6},
      {"mod(-x, y)", 1},    {"ceil(x/y)", 1},    {"sign(x - y)", -1}, {"max(x, y) - min(x, y)", 1},
      {"(-x)^y", -8},       {"log10(50*x)", 2},  {"cos(pi)", -1},     {"if(x > y, log(-x), 5)", 5}};
  for (const auto& [text, value] : cases) EXPECT_DOUBLE_EQ(EvaluateText(text), value) << text;
}

TEST(Parser, ErrorsGiveTheCauseAndTheColumn) {
  EXPECT_EQ(GetParseError("x + alhpa"),
            R"(unknown name "alhpa" at column 5 of "x + alhpa"; did you mean "alpha"?)");
  EXPECT_THAT(GetParseError("sqr(x)"), HasSubstr(R"(did you mean "sqrt"?)"));
  EXPECT_THAT(GetParseError("x(1 - x)"), HasSubstr(R"(a product needs "*")"));
  EXPECT_THAT(GetParseError("β*β 2"), HasSubstr("expected an operator at column 5"));
  EXPECT_THAT(GetParseError("(x + 1"), HasSubstr("\")\" at column 7"));
  EXPECT_THAT(GetParseError("min(x)"), HasSubstr("takes 2 arguments, not 1"));
  EXPECT_THAT(GetParseError("1e999"), HasSubstr("number at column 1"));
  for (const char* text : {"", "x +", "x = 1", "`x", "x $", "2x", "nota", "sin()"}) {
    EXPECT_THAT(GetParseError(text), HasSubstr("column")) << text;
  }
}

TEST(Parser, RefusesOnlyWhatIsPastItsLimits) {
  const auto nested = [](int n) { return std::string(n, '(') + "x" + std::string(n, ')'); };
  EXPECT_EQ(EvaluateText(nested(kMaxNesting)), 2);
  EXPECT_THAT(GetParseError(nested(kMaxNesting + 1)), HasSubstr("nesting"));
  EXPECT_THAT(GetParseError(std::string(kMaxLength - 1, '-') + "x"), HasSubstr("nesting"));
  std::string sum = "x";
  while (sum.size() + 2 <= kMaxLength) sum += "+x";
  EXPECT_EQ(EvaluateText(sum), kMaxLength);
  EXPECT_THAT(GetParseError(sum + "+x"), HasSubstr("limit"));
}

TEST(Graph, EqualSubexpressionsAreOneNode) {
  Graph graph({"x", "y"});
  EXPECT_EQ(GetOrThrow(ParseFormula("exp(x*y) + x^2", graph)),
            GetOrThrow(ParseFormula("x*x + exp(y*x)", graph)));
}

TEST(Graph, DerivativesToThirdOrderMatchFiniteDifferences) {
  Random random(1);
  for (const char* text :
       {"x^5/(1 + y*x)", "x^y", "sqrt(x + y)*exp(-x*y)", "log(x)*sin(y) - cos(x*y)",
        "tan(x)*tanh(y)", "asin(x*y) + acos(x)", "atan(x/y) - atan2(y, x^2)", "sinh(x)/cosh(y)",
        "erf(x - y)", "abs(x - 2)^3", "max(x^2, 5*y^3 + 1)*min(x^3, 9)",
        "if(x < 2, x^2*y, y) + floor(x)"}) {
    Graph graph({"x", "y"});
    Expression formula = GetOrThrow(ParseFormula(text, graph));
    for (int order = 1; order <= 3; ++order) {
      const int input = static_cast<int>(random.DrawIndex(2));
      const Tape function(graph, {&formula, 1});
      formula = graph.AddDerivative(formula, input);
      std::vector point = {random.DrawUniform(0.3, 0.8), random.DrawUniform(0.3, 0.8)};
      const double exact = Tape(graph, {&formula, 1}).EvaluateScalar(point);
      point[input] += 1e-6;
      const double above = function.EvaluateScalar(point);
      point[input] -= 2e-6;
      EXPECT_NEAR(exact, (above - function.EvaluateScalar(point)) / 2e-6,
                  1e-7 * (1 + std::abs(exact)))
          << text << ", order " << order;
    }
  }
}

TEST(ReactionSystem, LinearisesInStateAndParameters) {
  const ReactionSystem system = GetOrThrow(
      ReactionSystem::Create({{"u", "a*u^2*v", "a*b"}, {"v", "v^b - u"}}, {{"a", 2}, {"b", 2.5}}));
  std::vector<double> rate(2);
  std::vector<double> jacobian(8);
  system.Linearize(std::vector{3.0, 0.0}, system.defaults(), rate, jacobian);
  EXPECT_THAT(rate, ElementsAre(0, -3));
  EXPECT_THAT(jacobian, ElementsAre(0, 18, 0, 0, -1, 0, 0, 0));
  EXPECT_THAT(system.ComputeDiffusion(system.defaults()), ElementsAre(5, 0));
  EXPECT_THAT(system.ComputeDiffusionJacobian(system.defaults()), ElementsAre(2.5, 2, 0, 0));
}

TEST(ReactionSystem, TakesALargeSparseSystemAndRefusesADenseOne) {
  std::vector<ReactionSystem::Variable> ring;
  std::string product = "1";
  for (int i = 0; i < ReactionSystem::kMaxVariables; ++i) {
    const std::string name = "u" + std::to_string(i);
    ring.push_back({name, "sin(u" + std::to_string((i + 1) % 1000) + ") - " + name + "^3"});
    product += "*" + name;
  }
  EXPECT_TRUE(ReactionSystem::Create(ring, {}).ok());
  ring[0].rate = product;
  EXPECT_THAT(std::string(ReactionSystem::Create(ring, {}).status().message()), HasSubstr("limit"));
}

TEST(ReactionSystem, ErrorsNameTheKey) {
  const auto error = [](const ReactionSystem::Variable& variable) {
    return std::string(ReactionSystem::Create({variable}, {{"a", 1}}).status().message());
  };
  EXPECT_THAT(error({"u", "b*u"}), HasSubstr("equations.u: unknown name"));
  EXPECT_THAT(error({"u", "u", "a*u"}), HasSubstr("diffusion.u: it may depend on parameters only"));
  EXPECT_THAT(error({"a", "a"}), HasSubstr("defined twice"));
  EXPECT_THAT(error({"2u", "a"}), HasSubstr("is not a name"));
}

}  // namespace
}  // namespace onset::formula
