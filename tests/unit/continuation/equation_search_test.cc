#include "workers/numerics/continuation/equation_search.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numbers>

#include "base/random.h"
#include "tests/unit/support.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset::continuation {
namespace {

using enum Kind;
using Variables = std::vector<ReactionSystem::Variable>;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

constexpr double kPi = std::numbers::pi;

// Varies p, and q if it has a range.
Diagram ComputeDiagram(const Variables& variables, const std::vector<std::array<double, 2>>& ranges,
                       const ExactOptions& options = {}) {
  const auto system = GetOrThrow(ReactionSystem::Create(variables, {{"p"}, {"q"}}));
  ContinuationProblem problem{.field = &system, .parameters = {0, 0}};
  for (int i = 0; i < std::ssize(ranges); ++i)
    problem.axes.push_back({i, ranges[i][0], ranges[i][1]});
  if (system.has_diffusion()) {
    problem.diffusion = [&](const Vector& parameters) {
      return system.ComputeDiffusion(parameters);
    };
  }
  Diagram diagram = GetOrThrow(SearchEquations(problem, options)).diagram;
  std::ranges::sort(diagram.points, {},
                    [&](SolutionIndex at) { return diagram.at(at).parameters[0]; });
  return diagram;
}

std::string DescribeDiagram(const Diagram& diagram) {
  std::string text;
  for (const SolutionIndex index : diagram.points) {
    const Solution& point = diagram.at(index);
    text += fmt::format("{} at ({:.12g}, {:.12g}), x = {:.6g}\n", GetKindName(*point.kind),
                        point.parameters[0], point.parameters[1], point.state[0]);
  }
  for (const Branch& branch : diagram.branches) {
    text += fmt::format("{} steps from p = {:.8g} to {:.8g}, termination reasons {} and {}\n",
                        branch.solutions.size(), branch.solutions.front().parameters[0],
                        branch.solutions.back().parameters[0],
                        static_cast<int>(branch.termination_reasons[0]),
                        static_cast<int>(branch.termination_reasons[1]));
  }
  return text;
}

// These points and no others, in order of p; and no branch stalls.
void ExpectPoints(const Diagram& diagram, const std::vector<std::pair<Kind, double>>& expected,
                  double tolerance = 1e-10) {
  SCOPED_TRACE(DescribeDiagram(diagram));
  ASSERT_EQ(diagram.points.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(diagram.at(diagram.points[i]).kind, expected[i].first);
    EXPECT_NEAR(diagram.at(diagram.points[i]).parameters[0], expected[i].second, tolerance);
  }
  for (const Branch& branch : diagram.branches) {
    EXPECT_THAT(branch.termination_reasons, Not(Contains(TerminationReason::kStalled)));
    EXPECT_THAT(branch.termination_reasons, Not(Contains(TerminationReason::kStepLimit)));
  }
}

// The one point of this kind is at (p, q).
void ExpectPointInPlane(const Diagram& diagram, Kind kind, double p, double q) {
  SCOPED_TRACE(DescribeDiagram(diagram));
  const auto of_kind = [&](SolutionIndex index) { return diagram.at(index).kind == kind; };
  ASSERT_EQ(std::ranges::count_if(diagram.points, of_kind), 1);
  const Solution& point = diagram.at(*std::ranges::find_if(diagram.points, of_kind));
  EXPECT_NEAR(point.parameters[0], p, 1e-7);
  EXPECT_NEAR(point.parameters[1], q, 1e-7);
}

// r' = r * growth, with r2 standing for r^2, turning at angular velocity 2.
Variables MakeRadialSystem(std::string growth) {
  for (size_t at = 0; (at = growth.find("r2")) != std::string::npos;) {
    growth.replace(at, 2, "(x^2 + y^2)");
  }
  return {{"x", "x*(" + growth + ") - 2*y"}, {"y", "y*(" + growth + ") + 2*x"}};
}

const Variables& GetGrayScottSystem() {
  static const Variables variables = {{"u", "q*(1 - u) - u*v^2", "0.25"},
                                      {"v", "u*v^2 - (q + p)*v", "0.125"}};
  return variables;
}

TEST(Equilibria, NormalFormsGiveTheirPoints) {
  ExpectPoints(ComputeDiagram({{"x", "p - 0.3 - x^2"}}, {{-1, 1}}), {{kFold, 0.3}});
  ExpectPoints(ComputeDiagram({{"x", "(p - 0.3)*x - x^2"}}, {{-1, 1}}), {{kBranchPoint, 0.3}});
  ExpectPoints(ComputeDiagram({{"x", "(p - 0.3)*x - x^3"}}, {{-1, 1}}), {{kBranchPoint, 0.3}});
}

TEST(Equilibria, ABranchPointIsMetFromItsSideBranch) {
  const Diagram diagram =
      ComputeDiagram({{"x", "-x^3 - p*x"}}, {{-1, 1}},
                     {.initial_state = {1}, .initial_parameter = -1, .find_disconnected = false});
  ExpectPoints(diagram, {{kBranchPoint, 0}});
  EXPECT_EQ(diagram.branches.size(), 2);
}

TEST(Equilibria, AClosedBranchIsOneLoopWithEachPointOnce) {
  const Diagram diagram = ComputeDiagram({{"x", "1 - (x - 3)^2 - p^2"}}, {{-2, 2}});
  ExpectPoints(diagram, {{kFold, -1}, {kFold, 1}});
  ASSERT_EQ(diagram.branches.size(), 1);
  EXPECT_THAT(diagram.branches[0].termination_reasons,
              ElementsAre(TerminationReason::kClosed, TerminationReason::kClosed));
}

TEST(Equilibria, ANeutralSaddleIsNoHopfPoint) {
  ExpectPoints(ComputeDiagram({{"x", "p*x + y"}, {"y", "x - y^3"}}, {{-0.5, 0.5}},
                              {.initial_state = {0, 0}, .find_disconnected = false}),
               {});
}

TEST(Equilibria, NoStepJumpsBetweenNearbyBranches) {
  for (const double imperfection : {1e-2, 1e-5, 1e-8}) {
    ExpectPoints(ComputeDiagram({{"x", fmt::format("{} + p*x - x^3", imperfection)}}, {{-1, 1}}),
                 {{kFold, 3 * std::cbrt(imperfection * imperfection / 4)}});
  }
}

TEST(Equilibria, HopfPointsCloseTogetherAreBothFound) {
  ExpectPoints(ComputeDiagram(MakeRadialSystem("1e-6 - (p - 3.3)^2 - r2"), {{0, 10}}),
               {{kHopf, 3.299}, {kHopf, 3.301}}, 1e-8);
}

TEST(Equilibria, ACentreHasNoHopfPoints) {
  ExpectPoints(ComputeDiagram({{"x", "x*(p - y)"}, {"y", "y*(x - 1)"}}, {{0.5, 2}}), {});
}

TEST(Equilibria, AConservedSumKeepsItsInitialValue) {
  const Variables epidemic = {{"s", "2*i - p*s*i"}, {"i", "p*s*i - 2*i"}};
  ExpectPoints(ComputeDiagram(epidemic, {{0, 1}}, {.initial_state = {9, 1}}),
               {{kBranchPoint, 0.2}});
  EXPECT_THROW(ComputeDiagram(epidemic, {{0, 1}}), std::runtime_error);
}

TEST(Equilibria, AnAngleIsSearchedOverOneTurn) {
  ExpectPoints(ComputeDiagram({{"x", "y"}, {"y", "p - sin(x) - y"}}, {{0, 2}}), {{kFold, 1}});
}

TEST(Equilibria, TwoEigenvaluesThatCrossTogetherAreSeen) {
  const Diagram diagram = ComputeDiagram({{"x", "p*x - x^3"}, {"y", "p*y - y^3"}}, {{-1, 1.1}});
  ExpectPoints(diagram, {{kBranchPoint, 0}}, 1e-8);
}

TEST(Equilibria, ARingOfThreeCellsDoesNotStallWhereItsBranchesMeet) {
  const Variables ring = {{"a", "p*a - a^3 + 0.2*(b + c - 2*a)"},
                          {"b", "p*b - b^3 + 0.2*(a + c - 2*b)"},
                          {"c", "p*c - c^3 + 0.2*(a + b - 2*c)"}};
  ExpectPoints(ComputeDiagram(ring, {{-1, 1}}), {{kBranchPoint, 0}, {kBranchPoint, 0.6}});
}

TEST(Equilibria, AHopfPointOnTheEdgeOfTheRangeIsFound) {
  ExpectPoints(ComputeDiagram(MakeRadialSystem("p - r2"), {{0, 1}}), {{kHopf, 0}});
  ExpectPoints(ComputeDiagram(MakeRadialSystem("p - r2"), {{-1, 0}}), {{kHopf, 0}});
}

TEST(Cycles, PitchforksOfTwoLikeCellsAreNoFolds) {
  const Variables cells = {{"u", "1 + u^2*v - (p + 1)*u + 0.1*(x - u)"},
                           {"v", "p*u - u^2*v + y - v"},
                           {"x", "1 + x^2*y - (p + 1)*x + 0.1*(u - x)"},
                           {"y", "p*x - x^2*y + v - y"}};
  const Diagram diagram = ComputeDiagram(cells, {{0.5, 3}});
  std::vector<Kind> kinds;
  kinds.reserve(diagram.points.size());
  for (const SolutionIndex index : diagram.points) kinds.push_back(*diagram.at(index).kind);
  EXPECT_THAT(kinds,
              ElementsAre(kBranchPoint, kHopf, kHopf, kHopf, kBranchPoint, kCycleFold, kCycleFold))
      << DescribeDiagram(diagram);
  EXPECT_NEAR(diagram.at(diagram.points[0]).parameters[0], 1.8, 1e-10);
}

TEST(Equilibria, ASingularityStallsTheBranchAndKeepsWhatWasFound) {
  const Diagram diagram = ComputeDiagram({{"x", "(x^2 - p)*(1 + sqrt(1 - p))"}}, {{-1, 2}});
  ASSERT_EQ(diagram.points.size(), 1) << DescribeDiagram(diagram);
  EXPECT_THAT(diagram.branches[0].termination_reasons, Contains(TerminationReason::kStalled));
}

TEST(Equilibria, PointsDoNotDependOnUnits) {
  Random random(1);
  for (int trial = 0; trial < 12; ++trial) {
    const auto unit = [&] { return std::pow(10, random.DrawUniform(-5, 5)); };
    const std::array units = {unit(), unit(), unit(), unit()};
    const auto [u, v, p, t] = units;
    const std::string heat = fmt::format("(p/{})*(1 - u/{})*exp(v/{})", p, u, v);
    const Variables reactor = {{"u", fmt::format("{}*({} - u/{})", u / t, heat, u)},
                               {"v", fmt::format("{}*(18*{} - 4*v/{})", v / t, heat, v)}};
    SCOPED_TRACE(reactor[1].rate);
    ExpectPoints(ComputeDiagram(reactor, {{0, 0.5 * p}}, {.follow_cycles = false}),
                 {{kFold, 0.0995741 * p},
                  {kHopf, 0.111153 * p},
                  {kFold, 0.111565 * p},
                  {kHopf, 0.1838346 * p}},
                 1e-6 * p);
  }
}

TEST(Equilibria, ACoolerReactorHasOneHopfPointAndNoFolds) {
  const Variables reactor = {{"u", "p*(1 - u)*exp(v) - u"}, {"v", "14*p*(1 - u)*exp(v) - 4*v"}};
  ExpectPoints(ComputeDiagram(reactor, {{0, 0.2}}, {.follow_cycles = false}), {{kHopf, 0.165042}},
               1e-6);
}

TEST(Equilibria, PredatorAndPreyHaveTheirFourPointsAndNoOthers) {
  ExpectPoints(
      ComputeDiagram({{"u", "3*u*(1 - u) - u*v - p*(1 - exp(-5*u))"}, {"v", "-v + 3*u*v"}},
                     {{0, 1}}),
      {{kBranchPoint, 0.6}, {kHopf, 0.671594}, {kBranchPoint, 0.821904}, {kFold, 0.832929}}, 1e-6);
}

TEST(Cycles, TheHopfNormalFormHasItsCoefficientPeriodAmplitudeAndMultiplier) {
  Variables variables = MakeRadialSystem("p - 3*r2");
  variables.push_back({"z", "-0.5*z"});
  const Diagram diagram = ComputeDiagram(variables, {{-1, 0.3}});
  ExpectPoints(diagram, {{kHopf, 0}});
  EXPECT_NEAR(diagram.at(diagram.points[0]).frequency, 2, 1e-12);
  EXPECT_NEAR(diagram.at(diagram.points[0]).lyapunov, -3, 1e-7);
  const Orbit& orbit = *diagram.branches.back().solutions.back().orbit;
  EXPECT_NEAR(orbit.period, kPi, 1e-8);
  EXPECT_NEAR(orbit.maxima[0], std::sqrt(0.1), CycleOptions().accuracy);
  ASSERT_EQ(orbit.multipliers.size(), 2);
  EXPECT_NEAR(orbit.multipliers[0].real(), std::exp(-0.5 * kPi), 1e-6);
  EXPECT_NEAR(orbit.multipliers[1].real(), std::exp(-0.6 * kPi), 1e-6);
}

TEST(Cycles, QuadraticTermsCountInTheLyapunovCoefficient) {
  // For x' = -y + f, y' = x + g, Guckenheimer and Holmes's formula gives f_xy f_xx / 16 = 3/8,
  // and an eigenvector of unit length doubles it.
  const Diagram diagram =
      ComputeDiagram({{"x", "p*x - y + x^2 + 3*x*y"}, {"y", "x + p*y"}}, {{-0.1, 0.1}},
                     {.initial_state = {0, 0}, .find_disconnected = false, .follow_cycles = false});
  EXPECT_NEAR(diagram.at(diagram.points.at(0)).lyapunov, 0.75, 1e-7);
}

TEST(Cycles, NormalFormsGiveTheirPoints) {
  ExpectPoints(ComputeDiagram(MakeRadialSystem("p + 2*r2 - r2^2"), {{-2, 1}}),
               {{kCycleFold, -1}, {kHopf, 0}}, 1e-7);

  Variables torus = MakeRadialSystem("p - r2");
  torus.push_back({"u", "(x^2 + y^2 - 0.5)*u - 0.7*v"});
  torus.push_back({"v", "(x^2 + y^2 - 0.5)*v + 0.7*u"});
  ExpectPoints(ComputeDiagram(torus, {{-1, 1}}), {{kHopf, 0}, {kTorus, 0.5}}, 1e-7);

  // (u, v) turns half a turn in each period, and stretches at the orbit's radius less 0.5.
  Variables flip = MakeRadialSystem("p - r2");
  flip.push_back({"u", "(x - 0.5 - u^2 - v^2)*u + (y - 1)*v"});
  flip.push_back({"v", "(y + 1)*u - (x + 0.5 + u^2 + v^2)*v"});
  const Diagram diagram = ComputeDiagram(flip, {{-1, 1}});
  ExpectPoints(diagram, {{kHopf, 0}, {kPeriodDoubling, 0.25}}, 1e-7);
  const Solution& doubled = diagram.branches.back().solutions.back();
  EXPECT_NEAR(doubled.orbit->period, 2 * kPi, 1e-7);
  EXPECT_NEAR(doubled.orbit->maxima[2], std::sqrt(0.5), 1e-5);
}

TEST(Cycles, ABranchBetweenTwoHopfPointsIsFollowedOnce) {
  const Diagram diagram = ComputeDiagram(MakeRadialSystem("1 - p^2 - r2"), {{-2, 2}});
  ExpectPoints(diagram, {{kHopf, -1}, {kHopf, 1}});
  EXPECT_EQ(diagram.branches.size(), 2);
}

TEST(Cycles, LorenzOrbitsEndAtTheHomoclinicPoint) {
  const Diagram diagram = ComputeDiagram(
      {{"x", "10*(y - x)"}, {"y", "p*x - y - x*z"}, {"z", "x*y - 8/3*z"}}, {{0, 30}});
  ExpectPoints(diagram, {{kBranchPoint, 1}, {kHopf, 470.0 / 19}, {kHopf, 470.0 / 19}});
  EXPECT_GT(diagram.at(diagram.points[1]).lyapunov, 0);
  EXPECT_EQ(diagram.branches.back().termination_reasons[1], TerminationReason::kPeriodDiverges);
  EXPECT_NEAR(diagram.branches.back().solutions.back().parameters[0], 13.92656, 1e-4);
}

TEST(Cycles, ACanardExplosionHasNoFalseFolds) {
  const Diagram diagram =
      ComputeDiagram({{"x", "y - x^3/3 + x"}, {"y", "0.02*(p - x)"}}, {{0, 1.5}});
  ExpectPoints(diagram, {{kHopf, 1}});
  EXPECT_NEAR(diagram.branches.back().solutions.back().parameters[0], 0, 1e-6)
      << DescribeDiagram(diagram);
}

TEST(Turing, TheBrusselatorsStabilityChangesAtItsTuringAndHopfPoints) {
  const auto make_dispersion = [](double b) {
    return Dispersion(Matrix(2, 2, {b - 1, 9, -b, -9}), {2, 18});
  };
  EXPECT_EQ(make_dispersion(3.9).ClassifyStability(), Stability::kStable);
  EXPECT_EQ(make_dispersion(4.1).ClassifyStability(), Stability::kTuring);
  EXPECT_EQ(make_dispersion(10.1).ClassifyStability(), Stability::kOscillatory);
  // The roots of 36 k^4 - 54 k^2 + 9.
  const Band band = make_dispersion(5).FindFastestBand();
  EXPECT_NEAR(band.low * band.low, (3 - std::sqrt(5.0)) / 4, 1e-9);
  EXPECT_NEAR(band.high * band.high, (3 + std::sqrt(5.0)) / 4, 1e-9);
}

TEST(Turing, TheBrusselatorsPointAndWavenumberMatchTheirFormulas) {
  const Diagram diagram =
      ComputeDiagram({{"u", "3 + u^2*v - (p + 1)*u", "2"}, {"v", "p*u - u^2*v", "18"}}, {{1, 12}});
  ExpectPoints(diagram, {{kTuring, 4}, {kHopf, 10}});
  EXPECT_NEAR(diagram.at(diagram.points[0]).wavenumber, std::sqrt(0.5), 1e-7);
}

TEST(Loci, NormalFormsGiveTheirPoints) {
  ExpectPointInPlane(ComputeDiagram({{"x", "p - 0.1 + (q - 0.2)*x - x^3"}}, {{-1, 1}, {-1, 1}}),
                     kCusp, 0.1, 0.2);
  ExpectPointInPlane(ComputeDiagram({{"x", "y"}, {"y", "p + q*x + x^2 - x*y"}}, {{-1, 1}, {-1, 1}}),
                     kBogdanovTakens, 0, 0);
  ExpectPointInPlane(
      ComputeDiagram(MakeRadialSystem("p - q^2 + (q - 0.2)*r2 - r2^2"), {{-1, 1}, {-1, 1}}),
      kBautin, 0.04, 0.2);
}

TEST(Loci, TheBrusselatorsHopfAndTuringCurvesMatchTheirFormulas) {
  const Diagram diagram = ComputeDiagram(
      {{"u", "q + u^2*v - (p + 1)*u", "1"}, {"v", "p*u - u^2*v", "4"}}, {{1, 16}, {0.5, 3.5}});
  std::vector<Kind> loci;
  for (const Branch& branch : diagram.branches) {
    if (!branch.locus) continue;
    loci.push_back(*branch.locus);
    for (const Solution& point : branch.solutions) {
      const double a = point.parameters[1];
      EXPECT_NEAR(point.parameters[0], branch.locus == kHopf ? 1 + a * a : std::pow(1 + a / 2, 2),
                  1e-10);
    }
    EXPECT_NEAR(std::abs(branch.solutions.back().parameters[1] - branch.solutions[0].parameters[1]),
                3, 1e-9);
  }
  EXPECT_THAT(loci, ElementsAre(kHopf, kTuring));
  ExpectPointInPlane(diagram, kTuringHopf, 25.0 / 9, 4.0 / 3);
}

TEST(Loci, GrayScottHasItsBogdanovTakensAndBautinPoints) {
  const Diagram diagram = ComputeDiagram(GetGrayScottSystem(), {{0.01, 0.08}, {0.002, 0.12}});
  ExpectPointInPlane(diagram, kBogdanovTakens, 1.0 / 16, 1.0 / 16);
  ExpectPointInPlane(diagram, kBautin, 9.0 / 256, 3.0 / 256);
  for (const Branch& branch : diagram.branches) {
    EXPECT_THAT(branch.termination_reasons, Not(Contains(TerminationReason::kStalled)))
        << DescribeDiagram(diagram);
  }
}

}  // namespace
}  // namespace onset::continuation
