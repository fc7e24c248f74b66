#include "workers/numerics/solvers/lbfgs.h"

#include <cmath>
#include <deque>

namespace onset::solvers {
namespace {

// A step s, the change y in the gradient over it, and s·y.
struct Secant {
  Vector s, y;
  double curvature = 0;
};

// The two-loop recursion: the approximate inverse Hessian times `gradient`.
Vector ComputeNewtonStep(const LbfgsOptions& options, const std::deque<Secant>& history,
                         double cost, Vector gradient) {
  Vector alphas(history.size());
  for (int i = std::ssize(history) - 1; i >= 0; --i) {
    alphas[i] = ComputeDot(history[i].s, gradient) / history[i].curvature;
    AddScaled(-alphas[i], history[i].y, gradient);
  }
  const double scale =
      !history.empty() ? history.back().curvature / ComputeDot(history.back().y, history.back().y)
      : options.initial_step_length > 0 ? options.initial_step_length / ComputeNorm(gradient)
                                        : cost / ComputeDot(gradient, gradient);
  for (double& value : gradient) value *= scale;
  for (size_t i = 0; i < history.size(); ++i) {
    const auto& [s, y, curvature] = history[i];
    AddScaled(alphas[i] - ComputeDot(y, gradient) / curvature, s, gradient);
  }
  return gradient;
}

}  // namespace

LbfgsSummary MinimizeByLbfgs(const LbfgsOptions& options, const Objective& objective,
                             Vector& point) {
  using enum TerminationReason;
  constexpr int kMaxHalvings = 20;
  std::deque<Secant> history;
  Vector gradient(point.size());
  double cost = objective(point, gradient);
  for (int iteration = 0; iteration < options.max_iterations; ++iteration) {
    if (!options.progress(1.0 * iteration / options.max_iterations)) {
      return {{kCancelled, iteration}, cost};
    }
    if (ComputeNorm(gradient) == 0) return {{kConverged, iteration}, cost};
    const Vector step = ComputeNewtonStep(options, history, cost, gradient);
    const double derivative = ComputeDot(step, gradient);
    Vector next, next_gradient(point.size());
    double next_cost = 0;
    bool is_accepted = false;
    for (int halvings = 0; !is_accepted && halvings < kMaxHalvings; ++halvings) {
      const double length = std::ldexp(1.0, -halvings);
      next = point;
      AddScaled(-length, step, next);
      next_cost = objective(next, next_gradient);
      is_accepted = next_cost < cost - 1e-4 * length * derivative;
    }
    if (!is_accepted) {
      if (history.empty() || !options.restart_on_failure) {
        return {{std::isfinite(cost + derivative) ? kNoDescent : kNotFinite, iteration}, cost};
      }
      history.clear();
      continue;
    }
    Secant secant = {next, next_gradient};
    AddScaled(-1, point, secant.s);
    AddScaled(-1, gradient, secant.y);
    secant.curvature = ComputeDot(secant.s, secant.y);
    if (secant.curvature > 0) history.push_back(std::move(secant));
    if (std::ssize(history) > options.history_size) history.pop_front();
    point = std::move(next);
    gradient = std::move(next_gradient);
    cost = next_cost;
  }
  return {{kMaxIterations, options.max_iterations}, cost};
}

}  // namespace onset::solvers
