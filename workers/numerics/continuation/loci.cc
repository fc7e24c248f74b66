#include "workers/numerics/continuation/loci.h"

#include <algorithm>

#include "workers/numerics/continuation/normal_form.h"
#include "workers/numerics/continuation/steady_curve.h"

namespace onset::continuation {
namespace {

// The equilibria at which one more condition holds.
class Locus : public SteadyCurve {
 public:
  using SteadyCurve::SteadyCurve;

  // Selects the critical eigenvalues or mode from the seed.
  virtual void SetSeed(const Solution& /*seed*/) {}

 protected:
  // Zero on the curve, smooth near it, and of order one.
  virtual double EvaluateCondition(const Vector& z) const = 0;
  virtual std::optional<Kind> ClassifyZero(const Zero& zero) const = 0;

  ComplexVector ComputeSpectrum(const Vector& z) const {
    ComplexVector values = ComputeEigenvalues(problem().ComputeJacobian(z));
    for (Complex& value : values) value /= rate_scale();
    return values;
  }

 private:
  Matrix EvaluateEquations(const Vector& z, Vector& residual) const final {
    Matrix jacobian = problem().Linearize(z, residual);
    residual.push_back(EvaluateCondition(z));
    ++jacobian.row_count;
    const Vector scales = GetScales(z);
    for (size_t k = 0; k < z.size(); ++k) {
      const double h = 1e-5 * scales[k];
      Vector moved = z;
      moved[k] = z[k] + h;
      const double above = EvaluateCondition(moved);
      moved[k] = z[k] - h;
      jacobian.values.push_back((above - EvaluateCondition(moved)) / (2 * h));
    }
    return jacobian;
  }

  std::optional<std::vector<Solution>> ClassifyZeros(const CurvePoint& /*from*/,
                                                     const std::vector<Zero>& zeros,
                                                     const CurvePoint& /*to*/) const final {
    std::vector<Solution> points;
    for (const Zero& zero : zeros) {
      const std::optional<Kind> kind = zero.is_exact ? ClassifyZero(zero) : std::nullopt;
      if (!kind) continue;
      points.push_back(MakeSolution(zero.point));
      points.back().kind = kind;
    }
    return points;
  }
};

class FoldLocus : public Locus {
 public:
  using Locus::Locus;

  // At a cusp the curve stops and turns back in the plane of the parameters. At a Bogdanov-Takens
  // point a second eigenvalue passes zero; its sum with the first is smooth, though neither is.
  void EvaluateTests(CurvePoint& point) override {
    const ComplexVector values = SortSpectrum(point.z);
    double second = values.size() < 2 ? kAbsent : (values[0] + values[1]).real();
    for (size_t i = 2; i < values.size(); ++i) second *= values[i].real() < 0 ? -1 : 1;
    point.tests = {direction_.empty() ? kAbsent : ComputeDot(direction_, ComputeVelocity(point)),
                   second};
  }

 private:
  enum Test { kCuspTest, kBogdanovTakensTest };

  ComplexVector SortSpectrum(const Vector& z) const {
    ComplexVector values = ComputeSpectrum(z);
    std::ranges::sort(values, {}, [](Complex value) { return std::norm(value); });
    return values;
  }

  Vector ComputeVelocity(const CurvePoint& point) const {
    const Vector scales = problem().GetAxisScales(point.z);
    const auto tangent = std::span(point.tangent).last(2);
    return {tangent[0] / scales[0], tangent[1] / scales[1]};
  }

  Lu FactorJacobian(const Vector& z) const { return Lu(problem().ComputeJacobian(z)); }

  // The determinant, over the size of all but its two smallest factors at the last point.
  double EvaluateCondition(const Vector& z) const override {
    const Lu factors = FactorJacobian(z);
    return factors.GetDeterminantSign() * std::exp(factors.ComputeLogAbsDeterminant() - log_size_);
  }

  void SetReference(CurvePoint& point) override {
    const ComplexVector values = SortSpectrum(point.z);
    log_size_ = problem().size() * std::log(rate_scale());
    for (size_t i = 2; i < values.size(); ++i) log_size_ += std::log(std::abs(values[i]));
    direction_.clear();
    if (point.tangent.empty()) return;
    direction_ = ComputeVelocity(point);
    const double speed = ComputeNorm(direction_);
    for (double& entry : direction_) entry /= speed;
    if (!point.tests.empty()) point.tests[kCuspTest] = speed;
  }

  Solution MakeSolution(const CurvePoint& point) const override {
    return problem().MakeSolution(point.z);
  }

  std::optional<Kind> ClassifyZero(const Zero& zero) const override {
    if (zero.test == kBogdanovTakensTest) return Kind::kBogdanovTakens;
    if (ComputeNorm(ComputeVelocity(zero.point)) < 1e-6) return Kind::kCusp;
    return std::nullopt;
  }

  double log_size_ = 0;
  // The unit direction of travel in the plane of the parameters, at the last point.
  Vector direction_;
};

class HopfLocus : public Locus {
 public:
  using Locus::Locus;

  void SetSeed(const Solution& seed) override { seed_frequency_ = seed.frequency; }

  void EvaluateTests(CurvePoint& point) override {
    const double square = FindCriticalPair(point.z).product;
    // l1 has a pole at a Bogdanov-Takens point, which the frequency's cube cancels.
    const double lyapunov = MakeSolution(point).lyapunov * std::pow(square, 1.5);
    point.tests = {lyapunov * std::pow(ComputeNorm(problem().magnitudes), 2),
                   EvaluateTuringTest(point.z)};
  }

  // Past a Bogdanov-Takens point the pair is real, and the equilibrium a neutral saddle.
  std::vector<Limit> GetLimits(const Vector& z) const override {
    std::vector<Limit> limits = Locus::GetLimits(z);
    limits.push_back({FindCriticalPair(z).product, TerminationReason::kJoinsBranch});
    return limits;
  }

 private:
  enum Test { kBautinTest, kTuringHopfTest };

  struct Pair {
    double sum = kAbsent;
    double product = kAbsent;
  };

  // The two eigenvalues, conjugate or both real, that are most like the last point's.
  Pair FindCriticalPair(const Vector& z) const {
    const ComplexVector values = ComputeSpectrum(z);
    Pair best;
    double min_mismatch = std::numeric_limits<double>::infinity();
    for (size_t i = 0; i < values.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        const Complex sum = values[i] + values[j];
        const Complex product = values[i] * values[j];
        const double mismatch = std::norm(sum) + std::abs(product - product_);
        if (sum.imag() != 0 || !(mismatch < min_mismatch)) continue;
        min_mismatch = mismatch;
        best = {sum.real(), product.real()};
      }
    }
    return best;
  }

  double EvaluateCondition(const Vector& z) const override { return FindCriticalPair(z).sum; }

  void SetReference(CurvePoint& point) override {
    product_ = point.tests.empty() ? std::pow(seed_frequency_ / rate_scale(), 2)
                                   : FindCriticalPair(point.z).product;
  }

  Solution MakeSolution(const CurvePoint& point) const override {
    Solution solution = problem().MakeSolution(point.z);
    const double square = FindCriticalPair(point.z).product;
    if (square < 1e-12) return solution;
    solution.frequency = std::sqrt(square) * rate_scale();
    solution.lyapunov = ComputeLyapunovCoefficient(problem(), point.z, solution.frequency);
    return solution;
  }

  std::optional<Kind> ClassifyZero(const Zero& zero) const override {
    return zero.test == kBautinTest ? Kind::kBautin : Kind::kTuringHopf;
  }

  double seed_frequency_ = 0;
  double product_ = 0;
};

class TuringLocus : public Locus {
 public:
  using Locus::Locus;

  void EvaluateTests(CurvePoint& /*point*/) override {}

  // The curve ends on a fold or a Hopf curve when its wavenumber falls to zero.
  std::vector<Limit> GetLimits(const Vector& z) const override {
    std::vector<Limit> limits = Locus::GetLimits(z);
    const Dispersion dispersion = problem().MakeDispersion(z);
    const double wavenumber = dispersion.FindPeak().value_or(Mode()).wavenumber;
    limits.push_back(
        {wavenumber / dispersion.natural_wavenumber() - 0.02, TerminationReason::kJoinsBranch});
    return limits;
  }

 private:
  double EvaluateCondition(const Vector& z) const override {
    const std::optional<Mode> peak = problem().MakeDispersion(z).FindPeak();
    return peak ? peak->growth / rate_scale() : kAbsent;
  }

  Solution MakeSolution(const CurvePoint& point) const override {
    return problem().MakeSolution(point.z);
  }

  std::optional<Kind> ClassifyZero(const Zero& /*zero*/) const override { return std::nullopt; }
};

void AddWavenumbers(const ContinuationProblem& problem, Branch& branch) {
  for (Solution& solution : branch.solutions) {
    if (branch.locus != Kind::kTuring && solution.kind != Kind::kTuringHopf) continue;
    const std::optional<Mode> peak = problem.MakeDispersion(problem.MakePoint(solution)).FindPeak();
    if (peak) solution.wavenumber = peak->wavenumber;
  }
}

void FollowKind(const ContinuationProblem& problem, Kind kind, Locus&& locus,
                const std::vector<Solution>& seeds, Diagram& diagram) {
  for (const Solution& seed : seeds) {
    if (seed.kind != kind) continue;
    locus.SetSeed(seed);
    std::optional<Branch> branch = locus.FollowBranch(problem.MakePoint(seed));
    if (!branch) continue;
    branch->locus = kind;
    AddWavenumbers(problem, *branch);
    if (kind == Kind::kHopf) {
      if (branch->termination_reasons[0] == TerminationReason::kJoinsBranch)
        branch->solutions.front().kind = Kind::kBogdanovTakens;
      if (branch->termination_reasons[1] == TerminationReason::kJoinsBranch)
        branch->solutions.back().kind = Kind::kBogdanovTakens;
    }
    problem.AddBranch(*std::move(branch), diagram);
  }
}

}  // namespace

std::vector<CrossSection> MakeCrossSections(const ContinuationProblem& problem) {
  std::vector<CrossSection> sections;
  for (const int along : {0, 1}) {
    const Axis& across = problem.axes[1 - along];
    // Edges and midpoints are avoided: they are often degenerate.
    for (const double fraction : {0.01, 0.15, 0.29, 0.43, 0.57, 0.71, 0.85, 0.99}) {
      sections.push_back({problem.axes[along], problem.parameters});
      sections.back().parameters[across.parameter] = std::lerp(across.low, across.high, fraction);
    }
  }
  return sections;
}

void FollowLoci(const ContinuationProblem& problem, const std::vector<Solution>& seeds,
                Diagram& diagram) {
  FollowKind(problem, Kind::kFold, FoldLocus(problem), seeds, diagram);
  FollowKind(problem, Kind::kHopf, HopfLocus(problem), seeds, diagram);
  FollowKind(problem, Kind::kTuring, TuringLocus(problem), seeds, diagram);
}

}  // namespace onset::continuation
