#include "workers/numerics/continuation/branches.h"

#include <algorithm>
#include <deque>

#include "workers/numerics/continuation/normal_form.h"
#include "workers/numerics/continuation/steady_curve.h"

namespace onset::continuation {
namespace {

// After these tests come the real parts of the eigenvalues, in falling order. Each is continuous
// and vanishes only on the imaginary axis, so neutral saddles never show, and pairs that cross
// together do not cancel.
enum Test { kFoldTest, kBranchTest, kTuringTest, kFirstEigenvalue };

class EquilibriumCurve : public SteadyCurve {
 public:
  using SteadyCurve::SteadyCurve;

  void EvaluateTests(CurvePoint& point) override {
    point.spectrum = ComputeEigenvalues(problem().ComputeJacobian(point.z));
    point.tests = {point.tangent.back() / problem().GetAxisScales(point.z)[0], ComputeRegularity(),
                   EvaluateTuringTest(point.z)};
    for (const Complex value : point.spectrum) point.tests.push_back(value.real() / rate_scale());
  }

 private:
  Matrix EvaluateEquations(const Vector& z, Vector& residual) const override {
    return problem().Linearize(z, residual);
  }

  Solution MakeSolution(const CurvePoint& point) const override {
    Solution solution = problem().MakeSolution(point.z);
    solution.unstable_count =
        static_cast<int>(std::count_if(point.tests.begin() + kFirstEigenvalue, point.tests.end(),
                                       [&](double growth) { return growth > tolerance(); }));
    return solution;
  }

  Solution MakePoint(Kind kind, const CurvePoint& point) const {
    Solution solution = MakeSolution(point);
    solution.kind = kind;
    return solution;
  }

  // A Hopf point, or a branch point of even multiplicity, which no determinant shows.
  std::optional<Solution> ClassifyCrossing(const Zero& zero, bool is_real_zero_explained) const {
    const Vector& z = zero.point.z;
    const double frequency = std::abs(zero.point.spectrum[zero.test - kFirstEigenvalue].imag());
    if (frequency < 1e-7 * rate_scale()) {
      if (is_real_zero_explained) return std::nullopt;
      const std::optional<Vector> crossing = RefineBranchPoint(problem(), z);
      if (!crossing) return std::nullopt;
      return MakePoint(Kind::kBranchPoint, {*crossing, {}, zero.point.tests});
    }
    Solution hopf = MakePoint(Kind::kHopf, zero.point);
    hopf.frequency = frequency;
    hopf.lyapunov = ComputeLyapunovCoefficient(problem(), z, frequency);
    return hopf;
  }

  bool IsOnEdge(const Vector& z) const {
    return std::ranges::min(problem().GetAxisLimits(z), {}, &Limit::margin).margin <= 1e-12;
  }

  // No sign changes when a range ends exactly on a Hopf point.
  std::optional<Solution> FindHopfOnEdge(const CurvePoint& from, const CurvePoint& to) const {
    if (!IsOnEdge(to.z)) return std::nullopt;
    for (int test = kFirstEigenvalue; test < std::ssize(to.tests); ++test) {
      if (std::abs(to.tests[test]) < tolerance() &&
          std::abs(from.tests[test]) > 100 * tolerance()) {
        return ClassifyCrossing({test, to}, true);
      }
    }
    return std::nullopt;
  }

  std::optional<Solution> MakeTuringPoint(const Zero& zero) const {
    const std::optional<Mode> mode = problem().MakeDispersion(zero.point.z).FindPeak();
    if (!zero.is_exact || !mode) return std::nullopt;
    Solution turing = MakePoint(Kind::kTuring, zero.point);
    turing.wavenumber = mode->wavenumber;
    if (mode->frequency > 0) turing.frequency = mode->frequency;
    return turing;
  }

  std::optional<std::vector<Solution>> ClassifyZeros(const CurvePoint& from,
                                                     const std::vector<Zero>& zeros,
                                                     const CurvePoint& to) const override {
    const Vector scales = GetScales(from.z);
    const double step = ComputeDistance(from.z, to.z, scales);
    // Right on a branch point the tangent may be that of either branch.
    if (std::abs(to.tests[kBranchTest]) < 1e-3 * std::abs(from.tests[kBranchTest]) && step > 1e-7 &&
        !IsOnEdge(to.z)) {
      return std::nullopt;
    }
    std::optional<Vector> crossing;
    const auto singular = std::ranges::find(zeros, kBranchTest, &Zero::test);
    if (singular != zeros.end()) {
      crossing = RefineBranchPoint(problem(), singular->point.z);
      if (crossing && ComputeDistance(*crossing, singular->point.z, scales) > step)
        crossing.reset();
      // Without a crossing, the step has jumped between two nearby branches.
      if (!crossing && step > 1e-7) return std::nullopt;
    }
    const bool is_explained =
        std::ranges::any_of(zeros, [](const Zero& zero) { return zero.test <= kBranchTest; });

    std::vector<Solution> points;
    for (const Zero& zero : zeros) {
      std::optional<Solution> point;
      if (zero.test == kFoldTest) {
        point = MakePoint(Kind::kFold, zero.point);
      } else if (zero.test == kBranchTest) {
        if (crossing) point = MakePoint(Kind::kBranchPoint, {*crossing, {}, zero.point.tests});
      } else {
        point =
            zero.test == kTuringTest ? MakeTuringPoint(zero) : ClassifyCrossing(zero, is_explained);
      }
      if (point) points.push_back(*std::move(point));
    }
    if (const std::optional<Solution> hopf = FindHopfOnEdge(from, to)) points.push_back(*hopf);
    return points;
  }
};

// Equilibria just off the branch point at `index`, on the branches that cross there.
std::vector<Vector> SwitchBranches(const ContinuationProblem& problem, const Diagram& diagram,
                                   SolutionIndex index, EquilibriumCurve& curve) {
  const std::vector<Solution>& solutions = diagram.branches[index.branch].solutions;
  const int last = static_cast<int>(solutions.size()) - 1;
  Vector chord = problem.MakePoint(solutions[std::min(index.index + 1, last)]);
  AddScaled(-1, problem.MakePoint(solutions[std::max(index.index - 1, 0)]), chord);
  const Vector z = problem.MakePoint(diagram.at(index));

  std::vector<Vector> seeds;
  for (const Vector& direction : FindBranchingDirections(problem, z, chord)) {
    for (const double side : {1.0, -1.0}) {
      for (const double distance : {1e-2, 1e-3, 1e-4}) {
        Vector guess = z;
        AddScaled(side * distance, direction, guess);
        const std::optional<CurvePoint> point = CorrectPoint(curve, guess, direction);
        if (!point || !problem.ContainsPoint(point->z)) continue;
        seeds.push_back(point->z);
        break;
      }
    }
  }
  return seeds;
}

}  // namespace

Diagram FollowEquilibria(const ContinuationProblem& problem, const std::vector<Vector>& seeds) {
  Diagram diagram;
  EquilibriumCurve curve(problem);
  for (std::deque<Vector> queue(seeds.begin(), seeds.end()); !queue.empty();) {
    std::optional<Branch> branch = curve.FollowBranch(queue.front());
    queue.pop_front();
    if (!branch) continue;
    diagram.is_truncated = diagram.branches.size() == kMaxBranches;
    if (diagram.is_truncated) break;
    const size_t known_count = diagram.points.size();
    problem.AddBranch(*std::move(branch), diagram);
    for (const SolutionIndex index : std::span(diagram.points).subspan(known_count)) {
      if (diagram.at(index).kind != Kind::kBranchPoint) continue;
      const std::vector<Vector> crossing = SwitchBranches(problem, diagram, index, curve);
      queue.insert(queue.begin(), crossing.begin(), crossing.end());
    }
  }
  problem.ResolveBranchPoints(diagram);
  return diagram;
}

}  // namespace onset::continuation
