#include "workers/numerics/continuation/equation_search.h"

#include <algorithm>
#include <numbers>

#include "base/status.h"
#include "workers/numerics/continuation/branches.h"
#include "workers/numerics/continuation/conservation.h"
#include "workers/numerics/continuation/loci.h"
#include "workers/numerics/model/equilibria.h"

namespace onset::continuation {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The field at random positive states and at parameters in range.
class FieldSampler {
 public:
  explicit FieldSampler(const ContinuationProblem& problem) : problem_(problem) {}

  // Whether `predicate` is true at each of 24 random points z.
  bool IsAlwaysTrue(const std::function<bool(Vector z)>& predicate) {
    for (int trial = 0; trial < 24; ++trial) {
      Vector z;
      for (int i = 0; i < problem_.size(); ++i) z.push_back(std::exp(random_.DrawUniform(-3, 3)));
      for (const Axis& axis : problem_.axes) z.push_back(random_.DrawUniform(axis.low, axis.high));
      if (!predicate(z)) return false;
    }
    return true;
  }

  Vector ComputeRate(const Vector& z) const {
    Vector rate(problem_.size());
    problem_.field->Evaluate(std::span(z).first(rate.size()), problem_.GetParameters(z), rate);
    return rate;
  }

 private:
  const ContinuationProblem& problem_;
  Random random_{1};
};

// An angle has endlessly many copies of each equilibrium.
bool IsAngle(const ContinuationProblem& problem, int variable) {
  FieldSampler sampler(problem);
  return sampler.IsAlwaysTrue([&](Vector z) {
    const Vector rate = sampler.ComputeRate(z);
    const auto change_after = [&](double shift) {
      z[variable] += shift;
      Vector change = sampler.ComputeRate(z);
      AddScaled(-1, rate, change);
      return ComputeNorm(change);
    };
    const double change_over_period = change_after(2 * std::numbers::pi);
    return change_over_period < 1e-10 * change_after(1);
  });
}

// Rate laws with denominators keep concentrations positive, and have meaningless equilibria
// beyond their poles. Polynomials do not count: normal forms keep signs too.
bool IsKinetic(const ContinuationProblem& problem) {
  FieldSampler sampler(problem);
  const bool keeps_signs = sampler.IsAlwaysTrue([&](const Vector& z) {
    for (int i = 0; i < problem.size(); ++i) {
      Vector face = z;
      face[i] = 0;
      if (sampler.ComputeRate(face)[i] < 0) return false;
    }
    return true;
  });
  const auto polynomial = [&](const Vector& z) {
    constexpr std::array<double, 9> kEighthDifference = {1, -8, 28, -56, 70, -56, 28, -8, 1};
    Vector difference(problem.size());
    double size = 0;
    for (size_t k = 0; k < kEighthDifference.size(); ++k) {
      Vector along = z;
      for (int i = 0; i < problem.size(); ++i) along[i] *= k + 0.1;
      const Vector rate = sampler.ComputeRate(along);
      AddScaled(kEighthDifference[k], rate, difference);
      size += ComputeNorm(rate);
    }
    return ComputeNorm(difference) <= 1e-12 * size;
  };
  return problem.size() > 1 && keeps_signs && !sampler.IsAlwaysTrue(polynomial);
}

std::vector<Vector> DetectConservedSums(const ContinuationProblem& problem) {
  FieldSampler sampler(problem);
  std::vector<Vector> rates;
  for (int round = 0; round <= problem.size() / 12; ++round) {
    sampler.IsAlwaysTrue([&](const Vector& z) {
      Vector rate = sampler.ComputeRate(z);
      if (std::isfinite(ComputeNorm(rate))) rates.push_back(std::move(rate));
      return true;
    });
  }
  return std::ssize(rates) > problem.size() + 4 ? FindConservedSums(rates) : std::vector<Vector>();
}

class EquationSearch {
 public:
  EquationSearch(const ContinuationProblem& problem, const ExactOptions& options)
      : problem_(problem), options_(options) {
    const int n = problem.size();
    problem_.centre.assign(n, 0);
    problem_.lower_bounds.resize(n, -kInfinity);
    problem_.upper_bounds.resize(n, kInfinity);
    const bool unbounded = std::ranges::max(problem_.lower_bounds) == -kInfinity;
    const bool has_negative_guess =
        !options.initial_state.empty() && std::ranges::min(options.initial_state) < 0;
    is_kinetic_ = unbounded && !has_negative_guess && IsKinetic(problem);
    for (int i = 0; i < n; ++i) {
      if (std::isfinite(problem_.lower_bounds[i]) || !IsAngle(problem, i)) continue;
      // One period, whose endpoints avoid round angles.
      problem_.lower_bounds[i] =
          (options.initial_state.empty() ? 0 : options.initial_state[i]) - 2.9;
      problem_.upper_bounds[i] = problem_.lower_bounds[i] + 2 * std::numbers::pi;
      angles_.push_back(i);
    }
  }

  // Fixes any conserved sums at their initial values. Must be called before the search.
  absl::Status ConstrainConservedSums() {
    const std::vector<Vector> sums = DetectConservedSums(problem_);
    if (sums.empty()) return absl::OkStatus();
    if (options_.initial_state.empty()) {
      return MakeInvalidArgumentError(
          "start: is missing; expected an initial state, because the equations conserve a sum of "
          "their "
          "variables, whose value determines the equilibria");
    }
    Vector middle;
    for (const Axis& axis : problem_.axes) middle.push_back(std::midpoint(axis.low, axis.high));
    double rate = 0;
    for (const Complex value : ComputeEigenvalues(ComputeStateJacobian(
             *problem_.field, options_.initial_state, problem_.GetParameters(middle)))) {
      rate = std::max(rate, std::abs(value));
    }
    problem_.field = &constrained_field_.emplace(*problem_.field, sums, options_.initial_state,
                                                 rate > 0 ? rate : 1);
    // Spatial modes do not conserve the sums locally, so the constraint does not apply to them.
    problem_.diffusion = nullptr;
    return absl::OkStatus();
  }

  // The equilibria along one axis, with the other parameters fixed. Sets the scales of `slice`.
  Diagram ScanAxis(const Axis& axis, const Vector& parameters, ContinuationProblem& slice) {
    slice = problem_;
    slice.axes = {axis};
    slice.parameters = parameters;
    const std::vector<Vector> seeds = FindSeeds(slice);
    if (seeds.empty()) return {};
    slice.magnitudes =
        EstimateMagnitudes(*slice.field, slice.GetParameters(seeds[0]), ExtractStates(seeds));
    for (int i = 0; i < slice.size(); ++i) {
      double largest = slice.magnitudes[i];
      for (const Vector& seed : seeds) largest = std::max(largest, std::abs(seed[i]));
      slice.lower_bounds[i] = std::max(slice.lower_bounds[i], -1e4 * largest);
      slice.upper_bounds[i] = std::min(slice.upper_bounds[i], 1e4 * largest);
    }
    return FollowEquilibria(slice, seeds);
  }

  // Replaces the search's guesses with the equilibria at `parameters`, and learns their size.
  void UpdateGuesses(const Vector& parameters, EquilibriumOptions& search) {
    if (!options_.initial_state.empty())
      search.guesses.insert(search.guesses.begin(), options_.initial_state);
    search.random = search.random.Fork(1);
    std::vector<Vector> found = FindEquilibria(*problem_.field, parameters, search);
    search.guesses.clear();
    for (Vector& state : found) {
      if (AcceptState(state) && search.guesses.size() < kMaxBranches)
        search.guesses.push_back(state);
    }
    if (search.guesses.empty()) return;
    search.magnitudes = EstimateMagnitudes(*problem_.field, parameters, search.guesses);
  }

  bool has_ignored_negative() const { return has_ignored_negative_; }

 private:
  std::vector<Vector> ExtractStates(std::vector<Vector> points) const {
    for (Vector& z : points) z.resize(problem_.size());
    return points;
  }

  // The parameter values at which to search. Round numbers are avoided, since they are often
  // singular.
  Vector ChooseSeedParameters(const Axis& axis) const {
    Vector values;
    const double initial_value = options_.initial_parameter;
    if (axis.parameter == problem_.axes[0].parameter && initial_value >= axis.low &&
        initial_value <= axis.high) {
      values.push_back(initial_value);
    }
    const bool decades = axis.low > 0 && axis.high > 30 * axis.low;
    for (const double fraction :
         {1e-4, 0.0313, 0.1371, 0.2693, 0.3917, 0.5171, 0.6389, 0.7607, 0.8831, 0.9999}) {
      values.push_back(std::lerp(axis.low, axis.high, fraction));
      if (decades) values.push_back(axis.low * std::pow(axis.high / axis.low, fraction));
    }
    return values;
  }

  bool AcceptState(Vector& state) {
    for (const int i : angles_) {
      const double revolutions =
          std::floor((state[i] - problem_.lower_bounds[i]) / (2 * std::numbers::pi));
      if (std::abs(revolutions) > 2) return false;
      state[i] -= 2 * std::numbers::pi * revolutions;
    }
    for (int i = 0; i < problem_.size(); ++i) {
      if (state[i] < problem_.lower_bounds[i] || state[i] > problem_.upper_bounds[i]) return false;
    }
    const bool negative = is_kinetic_ && std::ranges::min(state) < 0;
    has_ignored_negative_ |= negative;
    return !negative;
  }

  std::vector<Vector> FindSeeds(const ContinuationProblem& slice) {
    const bool is_connected_only = !options_.find_disconnected && !options_.initial_state.empty();
    EquilibriumOptions search;
    std::vector<Vector> seeds;
    for (const double value : ChooseSeedParameters(slice.axes[0])) {
      search.attempt_count = is_connected_only ? 0 : seeds.empty() ? 64 : 16;
      UpdateGuesses(slice.GetParameters({value}), search);
      for (Vector z : search.guesses) {
        z.push_back(value);
        seeds.push_back(std::move(z));
      }
      if ((is_connected_only && !seeds.empty()) || !slice.progress(0)) break;
    }
    return seeds;
  }

  ContinuationProblem problem_;
  const ExactOptions& options_;
  std::optional<ConstrainedField> constrained_field_;
  std::vector<int> angles_;
  bool is_kinetic_ = false;
  bool has_ignored_negative_ = false;
};

Diagram SearchLine(const ContinuationProblem& problem, const ExactOptions& options,
                   EquationSearch& search) {
  ContinuationProblem slice;
  Diagram diagram = search.ScanAxis(problem.axes[0], problem.parameters, slice);
  std::vector<SolutionIndex> hopf_points;
  for (const SolutionIndex index : diagram.points) {
    if (diagram.at(index).kind == Kind::kHopf) hopf_points.push_back(index);
  }
  if (options.follow_cycles) FollowCycles(slice, hopf_points, options.cycles, diagram);
  return diagram;
}

Diagram SearchPlane(const ContinuationProblem& problem, EquationSearch& search) {
  Diagram diagram;
  std::vector<Solution> seeds;
  std::vector<ContinuationProblem> slices;
  for (const auto& [axis, parameters] : MakeCrossSections(problem)) {
    ContinuationProblem slice;
    Diagram scan = search.ScanAxis(axis, parameters, slice);
    if (scan.branches.empty()) continue;
    for (const SolutionIndex index : scan.points) seeds.push_back(scan.at(index));
    slice.axes = problem.axes;
    if (axis.parameter == problem.axes[0].parameter) {
      for (Branch& branch : scan.branches) slice.AddBranch(std::move(branch), diagram);
    }
    diagram.is_truncated |= scan.is_truncated;
    slices.push_back(std::move(slice));
  }
  if (slices.empty()) return diagram;
  ContinuationProblem plane = slices[0];
  std::vector<Vector> sizes;
  for (const ContinuationProblem& slice : slices) {
    sizes.push_back(slice.magnitudes);
    for (int i = 0; i < plane.size(); ++i) {
      plane.lower_bounds[i] = std::min(plane.lower_bounds[i], slice.lower_bounds[i]);
      plane.upper_bounds[i] = std::max(plane.upper_bounds[i], slice.upper_bounds[i]);
    }
  }
  plane.magnitudes = EstimateMagnitudes(*plane.field, plane.parameters, sizes);
  FollowLoci(plane, seeds, diagram);
  return diagram;
}

}  // namespace

absl::StatusOr<ExactSummary> SearchEquations(const ContinuationProblem& problem,
                                             const ExactOptions& options) {
  EquationSearch search(problem, options);
  ONSET_RETURN_IF_ERROR(search.ConstrainConservedSums());
  ExactSummary summary;
  summary.diagram = problem.axes.size() == 1 ? SearchLine(problem, options, search)
                                             : SearchPlane(problem, search);
  summary.has_ignored_negative = search.has_ignored_negative();
  if (!problem.progress(1)) return absl::CancelledError("the search was cancelled");
  return summary;
}

absl::StatusOr<Equilibria> SearchEquilibria(const ContinuationProblem& problem,
                                            const ExactOptions& options) {
  EquationSearch search(problem, options);
  ONSET_RETURN_IF_ERROR(search.ConstrainConservedSums());
  EquilibriumOptions guesses;
  // The later rounds know the variables' sizes.
  for (int round = 0; round < 3; ++round) search.UpdateGuesses(problem.parameters, guesses);
  std::ranges::sort(guesses.guesses);
  return Equilibria{guesses.guesses, search.has_ignored_negative()};
}

}  // namespace onset::continuation
