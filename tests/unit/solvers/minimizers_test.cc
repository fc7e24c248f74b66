#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/unit/support.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/solvers/adam.h"
#include "workers/numerics/solvers/lbfgs.h"
#include "workers/numerics/solvers/levenberg_marquardt.h"

namespace onset::solvers {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using enum TerminationReason;

// The sum of their squares is Rosenbrock's function, whose minimum is 0 at (1, 1).
Vector ComputeResiduals(const Vector& p) { return {p[0] - 1, 10 * (p[1] - p[0] * p[0])}; }

double EvaluateRosenbrock(const Vector& p, Vector& gradient) {
  const Vector r = ComputeResiduals(p);
  gradient = {2 * r[0] - 40 * p[0] * r[1], 20 * r[1]};
  return ComputeDot(r, r);
}

TEST(Lbfgs, MinimizesRosenbrockWithEitherInitialStep) {
  for (const double length : {0.01, 0.0}) {
    Vector point = {-1.2, 1};
    const LbfgsSummary summary = MinimizeByLbfgs(
        {.max_iterations = 1000, .initial_step_length = length}, EvaluateRosenbrock, point);
    EXPECT_THAT(point, Each(DoubleNear(1, 1e-6)));
    EXPECT_LT(summary.cost, 1e-12);
  }
}

TEST(Lbfgs, ReportsTheTerminationReason) {
  const auto minimize = [](const LbfgsOptions& options, const Objective& objective, Vector point) {
    const LbfgsSummary summary = MinimizeByLbfgs(options, objective, point);
    return std::pair(summary.reason, summary.iteration_count);
  };
  const auto wrong_gradient = [](const Vector& p, Vector& gradient) {
    gradient = {-1};
    return p[0];
  };
  EXPECT_EQ(minimize({}, EvaluateRosenbrock, {1, 1}), std::pair(kConverged, 0));
  EXPECT_EQ(minimize({.max_iterations = 3}, EvaluateRosenbrock, {0, 0}),
            std::pair(kMaxIterations, 3));
  EXPECT_EQ(minimize({}, wrong_gradient, {0}), std::pair(kNoDescent, 0));
  EXPECT_EQ(minimize({}, EvaluateRosenbrock, {NAN, 0}), std::pair(kNotFinite, 0));
  EXPECT_EQ(minimize({.progress = [](double fraction) { return fraction < 0.015; }},
                     EvaluateRosenbrock, {0, 0}),
            std::pair(kCancelled, 2));
}

TEST(LevenbergMarquardt, MinimizesRosenbrock) {
  Vector point = {-1.2, 1};
  const auto linearize = [&] { return Matrix(2, 2, {1, 0, -20 * point[0], 10}); };
  const auto try_step = [&](const Matrix& jacobian, double damping) {
    const Matrix transposed = TransposeMatrix(jacobian);
    Matrix normal = MultiplyMatrix(transposed, jacobian);
    for (int i = 0; i < 2; ++i) normal(i, i) += damping;
    Vector next = point;
    AddScaled(-1, *SolveLinearSystem(normal, MultiplyMatrix(transposed, ComputeResiduals(point))),
              next);
    const double norm = ComputeNorm(ComputeResiduals(next));
    if (!(norm < ComputeNorm(ComputeResiduals(point)))) return StepResult::kRejected;
    point = next;
    return norm < 1e-10 ? StepResult::kConverged : StepResult::kAccepted;
  };
  double damping = 1;
  EXPECT_EQ(MinimizeByLevenbergMarquardt({}, linearize, try_step, damping).reason, kConverged);
  EXPECT_THAT(point, Each(DoubleNear(1, 1e-9)));
}

TEST(LevenbergMarquardt, FollowsTheDampingSchedule) {
  // Returns the damping of each trial step, and then the final damping.
  const auto record = [](const LevenbergMarquardtOptions& options, StepResult result,
                         TerminationReason expected) {
    Vector dampings;
    const auto try_step = [&](int, double trial_damping) {
      dampings.push_back(trial_damping);
      return result;
    };
    double damping = 1;
    EXPECT_EQ(MinimizeByLevenbergMarquardt(
                  options, [] { return 0; }, try_step, damping)
                  .reason,
              expected);
    dampings.push_back(damping);
    return dampings;
  };
  EXPECT_THAT(record({.max_iterations = 3, .decrease_factor = 0.5, .min_damping = 0.2},
                     StepResult::kAccepted, kMaxIterations),
              ElementsAre(1, 0.5, 0.25, 0.2));
  EXPECT_THAT(
      record({.increase_factor = 4, .termination_damping = 16}, StepResult::kRejected, kNoDescent),
      ElementsAre(1, 4, 16));
  EXPECT_THAT(record({.max_damping = 50, .max_rejections = 3}, StepResult::kRejected, kNoDescent),
              ElementsAre(1, 10, 50, 50));
}

// The size 37 leaves a partial SIMD vector.
TEST(Adam, FirstStepMovesEachWeightByTheRateAndRejectsInfinity) {
  ForEachSimdTarget([] {
    std::vector<float> gradient(37), mean(37), mean_square(37), weights(37);
    for (int i = 0; i < 37; ++i) gradient[i] = static_cast<float>(i) - 10.5F;
    ASSERT_EQ(TakeAdamStep({0.01F, 1}, 1, gradient, mean, mean_square, weights).iteration_count, 1);
    for (int i = 0; i < 37; ++i) EXPECT_NEAR(weights[i], gradient[i] > 0 ? -0.01 : 0.01, 1e-5);
    EXPECT_NEAR(ComputeNorm(Vector(mean.begin(), mean.end())), 0.1, 1e-5);
    const std::vector<float> before = weights;
    gradient.back() = INFINITY;
    EXPECT_EQ(TakeAdamStep({0.01F, 1}, 2, gradient, mean, mean_square, weights).reason, kNotFinite);
    EXPECT_EQ(weights, before);
  });
}

TEST(Adam, MinimizesAQuadratic) {
  std::vector<float> gradient(37), mean(37), mean_square(37), weights(37);
  for (int step = 1; step <= 500; ++step) {
    for (int i = 0; i < 37; ++i) gradient[i] = static_cast<float>(1 + i) * (weights[i] - 1);
    TakeAdamStep({.learning_rate = 0.05F}, step, gradient, mean, mean_square, weights);
  }
  EXPECT_THAT(weights, Each(::testing::FloatNear(1, 1e-4F)));
}

}  // namespace
}  // namespace onset::solvers
