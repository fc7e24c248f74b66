#include "workers/numerics/continuation/cycles.h"

#include <algorithm>
#include <deque>
#include <numbers>

#include "workers/numerics/continuation/branches.h"
#include "workers/numerics/continuation/collocation.h"
#include "workers/numerics/continuation/normal_form.h"
#include "workers/numerics/model/equilibria.h"

namespace onset::continuation {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

// After these tests come the logarithms of the products of neighbouring multipliers.
enum CycleTest { kCycleFoldTest, kFlipTest, kFirstPair };

// asinh of the product of (1 - multiplier / at), which changes sign even when a multiplier goes
// from large and negative to large and positive within one step.
double EvaluateCharacteristic(const ComplexVector& exponents, double at) {
  Complex logarithm = 0;
  for (const Complex exponent : exponents) {
    logarithm += exponent.real() > 30 ? exponent + std::log(Complex(-at))
                                      : std::log(1.0 - at * std::exp(exponent));
  }
  const double size = logarithm.real() > 30 ? logarithm.real() + std::numbers::ln2
                                            : std::asinh(std::exp(logarithm.real()));
  return std::copysign(size, std::cos(logarithm.imag()));
}

// Gershgorin's bound on the real parts of the eigenvalues, which is far cheaper than they are.
double ComputeGrowthBound(const Matrix& jacobian, const Vector& scales) {
  double bound = 0;
  for (int i = 0; i < jacobian.row_count; ++i) {
    double row_bound = jacobian(i, i) - std::abs(jacobian(i, i));
    for (int j = 0; j < jacobian.row_count; ++j)
      row_bound += std::abs(jacobian(i, j)) * scales[j] / scales[i];
    bound = std::max(bound, row_bound);
  }
  return bound;
}

// One branch of orbits.
class CycleCurve : public Curve {
 public:
  CycleCurve(const ContinuationProblem& problem, const CycleOptions& options)
      : problem_(problem),
        accuracy_(options.accuracy),
        interval_budget_(options.interval_budget),
        mesh_(Mesh::CreateCoarsest(problem.size())),
        collocation_(problem) {}

  // From a Hopf point or a period doubling.
  Branch FollowBranch(const Solution& origin) {
    is_doubled_ = origin.orbit.has_value();
    const CurvePoint initial = is_doubled_ ? StartAtDoubling(origin) : StartAtHopf(origin);
    first_log_period_ = GetLogPeriod(initial.z);
    Vector displaced = initial.z;
    AddScaled(1e-3 / ComputeLength(initial.tangent, GetScales(initial.z)), initial.tangent,
              displaced);
    SetReference(displaced);
    Solution first = MakeSolution(initial);
    first.unstable_count = origin.unstable_count;
    branch_.solutions = {first};
    branch_.termination_reasons = {TerminationReason::kJoinsBranch,
                                   TraceCurve(*this, initial, problem_.progress)};
    if (branch_.solutions.size() > 1)
      branch_.solutions[0].unstable_count = branch_.solutions[1].unstable_count;
    return std::move(branch_);
  }

  // Lengths are then root mean squares over the period.
  Vector GetScales(const Vector& z) const override {
    const Vector variables = GetVariableScales(z);
    Vector scales;
    scales.reserve(z.size());
    for (int node = 0; node < mesh_.node_count(); ++node) {
      const double factor = 1 / std::sqrt(mesh_.GetWeight(node));
      for (const double scale : variables) scales.push_back(scale * factor);
    }
    scales.insert(scales.end(), {1.0, problem_.GetAxisScales(z)[0]});
    return scales;
  }

  double tolerance() const override { return 1e-6; }

  bool SolveNewtonStep(const Vector& z, const Vector& border, NewtonStep& step) override {
    return collocation_.SolveNewtonStep(mesh_, scales_, z, phase_, border, step);
  }

  void EvaluateTests(CurvePoint& point) override {
    point.spectrum = collocation_.ComputeFloquetExponents(point.z);
    ComplexVector& exponents = point.spectrum;
    // A multiplier is lost in the rounding of one that is 1e12 times as large.
    const double min_exponent = exponents[0].real() - 27;
    std::erase_if(exponents, [&](Complex exponent) { return exponent.real() < min_exponent; });
    point.tests = {EvaluateCharacteristic(exponents, 1), EvaluateCharacteristic(exponents, -1)};
    point.tests.resize(problem_.size(), kAbsent);
    for (size_t i = 1; i < exponents.size(); ++i) {
      point.tests[kFirstPair + i - 1] = (exponents[i - 1] + exponents[i]).real();
    }
  }

  std::vector<Limit> GetLimits(const Vector& z) const override {
    std::vector<Limit> limits = problem_.GetAxisLimits(z);
    double margin = 1;
    for (int node = 0; node < mesh_.node_count(); node += kDegree) {
      margin =
          std::min(margin, problem_.ComputeMargin(std::span(z).subspan(mesh_.GetOffset(node))));
    }
    limits.push_back({margin, TerminationReason::kOutOfBounds});
    limits.push_back({ComputeDot(excursion_, z) - std::min(5e-3, largest_excursion_ / 10),
                      TerminationReason::kJoinsBranch});
    const double growth = GetLogPeriod(z) - first_log_period_;
    limits.push_back(
        {is_homoclinic_ ? -1 : std::log(1e4) - growth, TerminationReason::kPeriodDiverges});
    limits.push_back({kMaxIntervals - 0.5 - mesh_.interval_count(), TerminationReason::kMeshLimit});
    limits.push_back({interval_budget_ > 0 ? 1.0 : -1.0, TerminationReason::kStepLimit});
    return limits;
  }

  bool AcceptStep(const CurvePoint& from, const std::vector<Zero>& zeros, CurvePoint& to) override {
    const double step = ComputeDistance(from.z, to.z, GetScales(from.z));
    const Vector demand = mesh_.ComputeDemand(to.z, scales_, accuracy_);
    // A front has moved out of the fine part of the mesh.
    if (std::ranges::max(demand) > 3 && step > 1e-3) return false;
    for (const Zero& zero : zeros) {
      Solution point = MakeSolution(zero.point);
      point.kind = ClassifyZero(from, zero, to);
      if (point.kind) branch_.solutions.push_back(std::move(point));
    }
    branch_.solutions.push_back(MakeSolution(to));
    is_homoclinic_ = ComputeDrift(from, to) < 1e-5 * (GetLogPeriod(to.z) - GetLogPeriod(from.z)) &&
                     IsNearSaddle(to.z);

    interval_budget_ -= mesh_.interval_count();
    length_since_remesh_ += step;
    if (NeedsNewMesh(demand)) AdaptMesh(demand, to);
    SetReference(to.z);
    largest_excursion_ = std::max(largest_excursion_, ComputeDot(excursion_, to.z));
    return true;
  }

 private:
  static double GetLogPeriod(const Vector& z) { return z[z.size() - 2]; }

  CurvePoint StartAtHopf(const Solution& hopf) const {
    const Vector point = problem_.MakePoint(hopf);
    const ComplexVector mode =
        FindEigenvector(problem_.ComputeJacobian(point), Complex(0, hopf.frequency));
    CurvePoint initial;
    for (int node = 0; node < mesh_.node_count(); ++node) {
      initial.z.insert(initial.z.end(), hopf.state.begin(), hopf.state.end());
      for (const Complex entry : mode) {
        initial.tangent.push_back((entry * std::polar(1.0, kTwoPi * mesh_.GetTime(node))).real());
      }
    }
    initial.z.insert(initial.z.end(), {std::log(kTwoPi / hopf.frequency), point.back()});
    initial.tangent.resize(initial.z.size());
    return initial;
  }

  CurvePoint StartAtDoubling(const Solution& doubling) {
    const Orbit& orbit = *doubling.orbit;
    mesh_ = Mesh(orbit.mesh, problem_.size());
    Vector z = orbit.nodes.values;
    z.insert(z.end(), {std::log(orbit.period), problem_.MakePoint(doubling).back()});
    SetReference(z);
    NewtonStep unused;
    SolveNewtonStep(z, z, unused);
    const Vector mode = collocation_.ComputeFlipMode();

    mesh_ = mesh_.MakeDoubledMesh();
    CurvePoint initial{.z = orbit.nodes.values, .tangent = mode};
    initial.z.insert(initial.z.end(), z.begin(), z.end());
    initial.z[initial.z.size() - 2] += std::numbers::ln2;
    for (const double entry : mode) initial.tangent.push_back(-entry);
    initial.tangent.resize(initial.z.size());
    return initial;
  }

  Vector GetVariableScales(const Vector& z) const {
    Vector scales(problem_.size());
    for (int i = 0; i < problem_.size(); ++i) {
      double farthest = z[i];
      for (int node = 1; node < mesh_.node_count(); ++node) {
        const double value = z[mesh_.GetOffset(node) + i];
        if (std::abs(value - problem_.centre[i]) > std::abs(farthest - problem_.centre[i])) {
          farthest = value;
        }
      }
      scales[i] = problem_.GetStateScale(i, farthest);
    }
    return scales;
  }

  // The next orbit keeps the phase of this one, and its excursion is measured along this one's.
  void SetReference(const Vector& z) {
    scales_ = GetVariableScales(z);
    phase_ = Collocation::ComputePhaseRow(mesh_, scales_, z);
    const Vector mean = mesh_.ComputeMean(z);
    excursion_.assign(z.size(), 0);
    double square = 0;
    for (int node = 0; node < mesh_.node_count(); ++node) {
      for (int i = 0; i < problem_.size(); ++i) {
        const int entry = mesh_.GetOffset(node) + i;
        const double parent =
            is_doubled_
                ? std::midpoint(z[entry], mesh_.InterpolateValue(z, mesh_.GetTime(node) + 0.5, i))
                : mean[i];
        excursion_[entry] = mesh_.GetWeight(node) * (z[entry] - parent) / (scales_[i] * scales_[i]);
        square += excursion_[entry] * (z[entry] - parent);
      }
    }
    for (double& entry : excursion_) entry /= std::sqrt(square);
  }

  // Short steps keep their mesh if possible: remeshing shifts the curve by more than the radius of
  // a sharp turn.
  bool NeedsNewMesh(const Vector& demand) const {
    const double max_demand = std::ranges::max(demand);
    if (length_since_remesh_ < 0.02) return max_demand > 2;
    return max_demand > 1.25 || length_since_remesh_ > 0.4;
  }

  void AdaptMesh(Vector demand, CurvePoint& point) {
    const Vector for_growth = ComputeGrowthDemand(point.z);
    for (size_t j = 0; j < demand.size(); ++j) demand[j] = std::max(demand[j], for_growth[j]);
    const Mesh adapted = mesh_.MakeAdaptedMesh(demand);
    point.z = mesh_.TransferOrbit(point.z, adapted);
    point.tangent = mesh_.TransferOrbit(point.tangent, adapted);
    mesh_ = adapted;
    length_since_remesh_ = 0;
  }

  // Where neighbours diverge fast, as along a canard, the orbit may be smooth but its changes are
  // not. Collocation follows a growth of up to about e^3 in one interval.
  Vector ComputeGrowthDemand(const Vector& z) const {
    const Vector parameters = problem_.GetParameters(z);
    Vector counts;
    for (int j = 0; j < mesh_.interval_count(); ++j) {
      const auto middle = std::span(z).subspan(mesh_.GetOffset(kDegree * j + 2), problem_.size());
      const Matrix jacobian = ComputeStateJacobian(*problem_.field, middle, parameters);
      const double per_rate = mesh_.GetWidth(j) * std::exp(GetLogPeriod(z)) / 3;
      const bool slow = ComputeGrowthBound(jacobian, scales_) * per_rate < 0.7;
      counts.push_back(slow ? 0 : ComputeEigenvalues(jacobian)[0].real() * per_rate);
    }
    return counts;
  }

  // Whether the orbit's speed nearly vanishes at a saddle or, once the period has grown a
  // hundredfold, at the bottleneck of a fold.
  bool IsNearSaddle(const Vector& z) const {
    Vector speeds;
    double length = 0;
    for (int j = 0; j < mesh_.interval_count(); ++j) {
      Vector chord(problem_.size());
      for (int i = 0; i < problem_.size(); ++i)
        chord[i] = mesh_.CombineNodes(z, j, {-1, 0, 0, 0, 1}, i);
      length += ComputeLength(chord, scales_);
      speeds.push_back(ComputeLength(chord, scales_) / mesh_.GetWidth(j));
    }
    const auto slowest = std::ranges::min_element(speeds);
    if (*slowest > 3e-3 * length) return false;
    if (GetLogPeriod(z) - first_log_period_ > std::log(100)) return true;
    const auto node =
        z.begin() + mesh_.GetOffset(kDegree * static_cast<int>(slowest - speeds.begin()));
    const Vector near(node, node + problem_.size());
    const Vector parameters = problem_.GetParameters(z);
    const std::optional<Vector> equilibrium = SolveEquilibrium(*problem_.field, parameters, near);
    if (!equilibrium || ComputeDistance(*equilibrium, near, scales_) > 0.01 * length) return false;
    const ComplexVector values =
        ComputeEigenvalues(ComputeStateJacobian(*problem_.field, *equilibrium, parameters));
    return values.front().real() > 0 && values.back().real() < 0;
  }

  std::optional<Kind> ClassifyZero(const CurvePoint& from, const Zero& zero,
                                   const CurvePoint& to) const {
    if (zero.test == kCycleFoldTest) {
      // In a canard explosion the multiplier sweeps past 1 while the parameter stands still.
      const bool is_stationary =
          ComputeDrift(from, to) < 1e-5 * ComputeDistance(from.z, to.z, GetScales(from.z));
      const bool is_turning =
          !is_stationary && (from.tangent.back() < 0) != (to.tangent.back() < 0);
      if (is_turning || (is_stationary && (zero.is_exact || problem_.size() == 2)))
        return Kind::kCycleFold;
      if (zero.is_exact) return problem_.size() == 2 ? Kind::kCycleFold : Kind::kBranchPoint;
    }
    if (!zero.is_exact) return std::nullopt;
    if (zero.test == kFlipTest) return Kind::kPeriodDoubling;
    // Two multipliers whose product is 1 mean nothing unless they are a complex pair.
    const Complex exponent = zero.point.spectrum[zero.test - kFirstPair];
    const Complex next = zero.point.spectrum[zero.test - kFirstPair + 1];
    if (next == std::conj(exponent) && std::abs(std::sin(exponent.imag())) > 1e-6)
      return Kind::kTorus;
    return std::nullopt;
  }

  double ComputeDrift(const CurvePoint& from, const CurvePoint& to) const {
    return std::abs(to.z.back() - from.z.back()) / problem_.GetAxisScales(to.z)[0];
  }

  Solution MakeSolution(const CurvePoint& point) const {
    const Vector& z = point.z;
    Orbit orbit{
        .period = std::exp(GetLogPeriod(z)),
        .minima = mesh_.FindExtremes(z, -1),
        .maxima = mesh_.FindExtremes(z, 1),
        .mesh = mesh_.edges(),
        .nodes = Matrix(mesh_.node_count(), problem_.size(), Vector(z.begin(), z.end() - 2))};
    Solution solution{.state = mesh_.ComputeMean(z), .parameters = problem_.GetParameters(z)};
    for (const Complex exponent : point.spectrum) {
      orbit.multipliers.push_back(std::exp(exponent));
      solution.unstable_count += exponent.real() > tolerance();
    }
    solution.orbit = std::move(orbit);
    return solution;
  }

  const ContinuationProblem& problem_;
  double accuracy_;
  double interval_budget_;
  Mesh mesh_;
  Collocation collocation_;
  Branch branch_;
  bool is_doubled_ = false;
  bool is_homoclinic_ = false;
  double first_log_period_ = 0;
  // The arclength since the mesh last changed.
  double length_since_remesh_ = 0;
  // Of the last accepted orbit: its variables' scales, and the rows that give an orbit's phase and
  // its signed distance from its origin (a point, or an orbit of half the period).
  Vector scales_;
  Vector phase_;
  Vector excursion_;
  double largest_excursion_ = 0;
};

// Whether a branch that has ended by shrinking has ended at `origin`.
bool IsEndpoint(const ContinuationProblem& problem, const Branch& branch, const Solution& origin) {
  const Solution& last = branch.solutions.back();
  const double period = origin.orbit ? 2 * origin.orbit->period : kTwoPi / origin.frequency;
  const Vector z = problem.MakePoint(origin);
  return branch.termination_reasons[1] == TerminationReason::kJoinsBranch &&
         std::abs(last.orbit->period / period - 1) < 0.02 &&
         ComputeDistance(problem.MakePoint(last), z, problem.GetScales(z)) < 0.02;
}

}  // namespace

void FollowCycles(const ContinuationProblem& problem, const std::vector<SolutionIndex>& hopf_points,
                  const CycleOptions& options, Diagram& diagram) {
  struct Origin {
    SolutionIndex index;
    int doublings;
  };
  std::deque<Origin> origins;
  for (const SolutionIndex index : hopf_points) origins.push_back({index, 0});
  const size_t first = diagram.branches.size();
  for (; !origins.empty(); origins.pop_front()) {
    const Origin origin = origins.front();
    const Solution& bifurcation = diagram.at(origin.index);
    const auto reached = [&](const Branch& branch) {
      return IsEndpoint(problem, branch, bifurcation);
    };
    if (std::ranges::any_of(std::span(diagram.branches).subspan(first), reached)) continue;
    if (diagram.branches.size() == first + kMaxBranches) {
      diagram.is_truncated = true;
      break;
    }
    const size_t known_count = diagram.points.size();
    problem.AddBranch(CycleCurve(problem, options).FollowBranch(bifurcation), diagram);
    for (const SolutionIndex index : std::span(diagram.points).subspan(known_count)) {
      if (diagram.at(index).kind == Kind::kPeriodDoubling &&
          origin.doublings < options.max_doublings) {
        origins.push_back({index, origin.doublings + 1});
      }
    }
  }
  problem.ResolveBranchPoints(diagram);
}

}  // namespace onset::continuation
