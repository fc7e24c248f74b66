#include "workers/numerics/model/equilibria.h"

#include <algorithm>

#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::continuation {
namespace {

// The field and df/dx at one state after another.
class Linearization {
 public:
  Linearization(const VectorField& field, std::span<const double> parameters)
      : field_(field),
        parameters_(parameters),
        rate_(field.state_size()),
        jacobian_(field.state_size(), field.state_size() + field.parameter_count()) {}

  // False where the field is not finite.
  bool SetState(std::span<const double> state) {
    field_.Linearize(state, parameters_, rate_, jacobian_.values);
    return std::isfinite(ComputeDot(rate_, rate_));
  }

  // Whether each rate is a negligible fraction of its own terms, which is a test free of units.
  bool IsBalanced(const Vector& state) const {
    for (int i = 0; i < jacobian_.row_count; ++i) {
      double terms = 0;
      for (int j = 0; j < jacobian_.row_count; ++j) terms += std::abs(jacobian_(i, j) * state[j]);
      if (!(std::abs(rate_[i]) <= 1e-10 * terms)) return false;
    }
    return true;
  }

  // df/dx - shift * I.
  Matrix GetShiftedJacobian(double shift) const {
    Matrix square(jacobian_.row_count, jacobian_.row_count);
    for (int i = 0; i < square.row_count; ++i) {
      std::copy_n(jacobian_.GetRow(i).begin(), square.row_count, square.GetRow(i).begin());
      square(i, i) -= shift;
    }
    return square;
  }

  // What to take from the state: Newton's step, or with a shift, an implicit step of time 1/shift.
  std::optional<Vector> ComputeStep(double shift) const {
    return SolveLinearSystem(GetShiftedJacobian(shift), rate_);
  }

  double GetFastestRate() const {
    double fastest = 0;
    for (int i = 0; i < jacobian_.row_count; ++i)
      fastest = std::max(fastest, std::abs(jacobian_(i, i)));
    return fastest;
  }

 private:
  const VectorField& field_;
  std::span<const double> parameters_;
  Vector rate_;
  Matrix jacobian_;
};

// A rounding error in a variable that should be zero would be mistaken for its magnitude.
void ZeroNegligibleEntries(Linearization& local, const Vector& guess, Vector& state) {
  const double rounding_error = 1e-12 * ComputeNorm(state);
  Vector cleaned = state;
  for (size_t i = 0; i < state.size(); ++i) {
    if (std::abs(state[i]) < std::max(rounding_error, 1e-8 * std::abs(guess[i]))) cleaned[i] = 0;
  }
  if (cleaned != state && local.SetState(cleaned) && local.IsBalanced(cleaned)) state = cleaned;
}

// Follows the flow from a positive state with ever longer implicit steps. That reaches the
// equilibria of kinetic models, whose poles at negative concentrations make Newton's method
// diverge.
Vector RelaxState(const VectorField& field, const Vector& parameters, Vector state) {
  Linearization local(field, parameters);
  constexpr int kStepCount = 16;
  for (int i = 0; i < kStepCount && local.SetState(state); ++i) {
    const std::optional<Vector> step = local.ComputeStep(std::ldexp(local.GetFastestRate(), -i));
    if (!step) break;
    for (size_t j = 0; j < state.size(); ++j) {
      state[j] = std::max(state[j] - (*step)[j], state[j] / 10);
    }
  }
  return state;
}

// The attempts alternate between positive and signed entries, and equal and mixed magnitudes.
Vector DrawGuess(const VectorField& field, const Vector& parameters,
                 const EquilibriumOptions& options, int attempt) {
  Random random = options.random.Fork(attempt);
  const bool is_unscaled = options.magnitudes.empty() || attempt % 8 == 7;
  const double decades = attempt % 3 == 2 ? 6 : 1;
  const double common =
      is_unscaled ? random.DrawUniform(-decades, decades) : random.DrawUniform(-0.5, 0.5);
  const double mixing = is_unscaled && attempt % 5 == 4 ? decades : 0.7;
  const bool positive = attempt % 4 < 2;
  Vector guess(field.state_size());
  for (size_t i = 0; i < guess.size(); ++i) {
    guess[i] = std::pow(10, common + random.DrawUniform(-mixing, mixing));
    if (!is_unscaled) guess[i] *= options.magnitudes[i];
    if (!positive && random.DrawUniform() < 0.5) guess[i] = -guess[i];
  }
  return attempt % 4 == 0 ? RelaxState(field, parameters, guess) : guess;
}

bool IsSameState(const Vector& a, const Vector& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::abs(x - y) <= 1e-7 * (std::abs(x) + std::abs(y));
  });
}

// How far `variable` must move from `state` to shift an eigenvalue by half the largest; 0 if no
// distance does.
double FindNonlinearDistance(const VectorField& field, const Vector& parameters,
                             const Vector& state, int variable) {
  const ComplexVector before = ComputeEigenvalues(ComputeStateJacobian(field, state, parameters));
  double largest = 0;
  for (const Complex value : before) largest = std::max(largest, std::abs(value));
  Vector moved = state;
  for (int exponent = -40; exponent <= 40; exponent += 2) {
    moved[variable] = std::ldexp(1.0, exponent);
    for (const Complex value : ComputeEigenvalues(ComputeStateJacobian(field, moved, parameters))) {
      const auto is_unchanged = [&](Complex old) { return std::abs(value - old) <= largest / 2; };
      if (std::ranges::none_of(before, is_unchanged)) return moved[variable];
    }
  }
  return 0;
}

}  // namespace

Matrix ComputeStateJacobian(const VectorField& field, std::span<const double> state,
                            std::span<const double> parameters) {
  Linearization local(field, parameters);
  local.SetState(state);
  return local.GetShiftedJacobian(0);
}

std::optional<Vector> SolveEquilibrium(const VectorField& field, const Vector& parameters,
                                       const Vector& guess) {
  Linearization local(field, parameters);
  Vector state = guess;
  Vector previous = state;
  constexpr int kMaxIterations = 50;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    if (!local.SetState(state)) {
      if (iteration == 0) break;
      for (size_t i = 0; i < state.size(); ++i) state[i] = std::lerp(previous[i], state[i], 0.25);
      continue;
    }
    const std::optional<Vector> step = local.ComputeStep(0);
    if (!step) break;
    const double rounding_error = 1e-15 * ComputeNorm(state);
    const auto is_small = [&](double dx, double x) {
      return std::abs(dx) <= 1e-6 * std::abs(x) + rounding_error;
    };
    const bool converged = ComputeNorm(*step) <= rounding_error ||
                           (local.IsBalanced(state) && std::ranges::equal(*step, state, is_small));
    previous = state;
    for (size_t i = 0; i < state.size(); ++i) {
      state[i] -= (*step)[i];
      // Only rounding is left after such a cancellation. A true small value comes back next time.
      if (std::abs(state[i]) < 1e-10 * std::abs(previous[i])) state[i] = 0;
    }
    // At such a size, rounding alone can balance the terms.
    if (!(ComputeNorm(state) < 1e30)) break;
    if (converged) {
      ZeroNegligibleEntries(local, guess, state);
      return state;
    }
  }
  return std::nullopt;
}

std::vector<Vector> FindEquilibria(const VectorField& field, const Vector& parameters,
                                   const EquilibriumOptions& options) {
  std::vector<Vector> found;
  const auto attempt = [&](const Vector& guess) {
    const std::optional<Vector> state = SolveEquilibrium(field, parameters, guess);
    const auto same = [&](const Vector& known) { return IsSameState(known, *state); };
    if (state && std::ranges::none_of(found, same)) found.push_back(*state);
  };
  for (const Vector& guess : options.guesses) attempt(guess);
  if (options.attempt_count > 0) attempt(Vector(field.state_size()));
  for (int i = 0; i < options.attempt_count; ++i) attempt(DrawGuess(field, parameters, options, i));
  return found;
}

Vector EstimateMagnitudes(const VectorField& field, const Vector& parameters,
                          const std::vector<Vector>& equilibria) {
  const int size = field.state_size();
  Vector typical(size);
  for (int i = 0; i < size; ++i) {
    Vector sizes;
    for (const Vector& state : equilibria) {
      if (state[i] != 0) sizes.push_back(std::abs(state[i]));
    }
    typical[i] = sizes.empty()
                     ? FindNonlinearDistance(field, parameters, equilibria[0], i)
                     : statistics::ComputeMedian(sizes, statistics::Interpolation::kHigher);
  }
  // A variable that enters linearly is as large as the others drive it.
  const Matrix jacobian = ComputeStateJacobian(field, equilibria[0], parameters);
  const double rate = std::abs(std::ranges::max(ComputeEigenvalues(jacobian), {},
                                                [](Complex value) { return std::abs(value); }));
  const Vector known = typical;
  const double largest = std::ranges::max(known);
  for (int i = 0; i < size; ++i) {
    if (known[i] > 0) continue;
    for (int j = 0; j < size; ++j) typical[i] += std::abs(jacobian(i, j)) * known[j] / rate;
    if (!std::isnormal(typical[i])) typical[i] = largest > 0 ? largest : 1;
  }
  return typical;
}

}  // namespace onset::continuation
