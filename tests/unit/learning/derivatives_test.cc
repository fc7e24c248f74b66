#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "tests/unit/support.h"
#include "workers/numerics/learning/ode/learned_field.h"
#include "workers/numerics/learning/ode/window_residuals.h"
#include "workers/numerics/neural/rollout.h"

namespace onset::learning {
namespace {

constexpr neural::Activation kActivations[] = {
    neural::Activation::kSilu, neural::Activation::kSmoothRelu, neural::Activation::kTanh,
    neural::Activation::kRelu};

template <typename T>
void FillUniform(std::vector<T>& values, Random& random, double low, double high) {
  for (T& value : values) value = static_cast<T>(random.DrawUniform(low, high));
}

// The network in double precision, as a field of its first `output_count` inputs.
LearnedField MakeField(const neural::Network& network, const Vector& weights) {
  LearnedField field;
  field.layers = UnpackLayers(network, std::vector<float>(weights.size()));
  auto next = weights.begin();
  for (Matrix& layer : field.layers) {
    for (double& entry : layer.values) entry = *next++;
  }
  field.bypass = Matrix(1 + network.input_count(), network.output_count());
  field.activation = network.activation;
  return field;
}

Vector ComputeRate(const VectorField& field, const Vector& inputs) {
  Vector rate(field.state_size());
  field.Evaluate(std::span(inputs).first(rate.size()), std::span(inputs).subspan(rate.size()),
                 rate);
  return rate;
}

Vector AddMultiple(Vector a, double factor, const Vector& b) {
  AddScaled(factor, b, a);
  return a;
}

// (variable, output), by central differences.
Matrix EstimateJacobian(const std::function<Vector(const Vector&)>& function, const Vector& at) {
  constexpr double kStep = 1e-6;
  Matrix derivatives(static_cast<int>(at.size()), static_cast<int>(function(at).size()));
  for (int i = 0; i < derivatives.row_count; ++i) {
    for (const double step : {kStep, -kStep}) {
      Vector moved = at;
      moved[i] += step;
      AddScaled(0.5 / step, function(moved), derivatives.GetRow(i));
    }
  }
  return derivatives;
}

double ComputeRelativeError(const Vector& actual, const Vector& expected) {
  return ComputeNorm(AddMultiple(actual, -1, expected)) / ComputeNorm(expected);
}

Vector TakeReferenceStep(const VectorField& field, neural::Integrator integrator, const Vector& y,
                         double h) {
  const Vector k1 = ComputeRate(field, y);
  if (integrator == neural::Integrator::kEuler) return AddMultiple(y, h, k1);
  const Vector k2 = ComputeRate(field, AddMultiple(y, h / 2, k1));
  if (integrator == neural::Integrator::kMidpoint) return AddMultiple(y, h, k2);
  const Vector k3 = ComputeRate(field, AddMultiple(y, h / 2, k2));
  const Vector k4 = ComputeRate(field, AddMultiple(y, h, k3));
  return AddMultiple(AddMultiple(AddMultiple(AddMultiple(y, h / 6, k1), h / 3, k2), h / 3, k3),
                     h / 6, k4);
}

double ComputeReferenceLoss(const VectorField& field, const neural::RolloutOptions& options,
                            const neural::Segments& segments) {
  const int states = field.state_size();
  double loss = 0;
  for (int row = 0; row < segments.initial_states.row_count(); ++row) {
    Vector y(segments.initial_states.GetRow(row).begin(),
             segments.initial_states.GetRow(row).end());
    const auto error_at = [&](int frame) {
      Vector error(states);
      for (int i = 0; i < states; ++i)
        error[i] = y[i] - segments.targets.GetRow(frame)[row * states + i];
      return error;
    };
    for (int frame = 0; frame < segments.steps.row_count() && segments.steps.GetRow(frame)[row] > 0;
         ++frame) {
      const double h = segments.steps.GetRow(frame)[row];
      const Vector before = error_at(frame);
      for (int i = 0; i < options.substep_count; ++i)
        y = TakeReferenceStep(field, options.integrator, y, h / options.substep_count);
      const Vector after = error_at(frame + 1);
      loss += segments.weights.GetRow(frame)[row] *
              (std::hypot(ComputeNorm(after), 0.01) +
               options.derivative_weight *
                   std::hypot(ComputeNorm(AddMultiple(after, -1, before)) / h, 0.01));
    }
  }
  return loss;
}

TEST(MultiplyBlocks, MatchesTheReferenceForAnyShape) {
  ForEachSimdTarget([] {
    Random random(1);
    for (int trial = 0; trial < 60; ++trial) {
      const int rows = 1 + static_cast<int>(random.DrawIndex(20));
      const int columns = 1 + static_cast<int>(random.DrawIndex(130));
      const int depth = 1 + static_cast<int>(random.DrawIndex(20));
      const neural::PaddedMatrix a(20, 20), b(depth, columns), c(rows, columns),
          derivatives(rows, columns);
      const neural::Product product{
          .rows = rows,
          .columns = columns,
          .depth = depth,
          .a = a.GetBlock(0),
          .b = b.GetBlock(0),
          .c = c.GetBlock(0),
          .is_transposed = trial % 2 == 0,
          .accumulate = trial % 3 == 0,
          .derivatives = trial % 5 == 0 ? derivatives.GetBlock(0) : neural::Block(),
          .is_backward = true};
      const auto fill = [&](const neural::PaddedMatrix& matrix, int height, int width) {
        for (int i = 0; i < height * width; ++i)
          matrix.GetBlock(i / width).data[i % width] = static_cast<float>(random.DrawIndex(9) - 4);
      };
      fill(a, 20, 20);
      fill(b, depth, columns);
      fill(c, rows, columns);
      fill(derivatives, rows, columns);
      std::vector<float> expected;
      for (int i = 0; i < rows; ++i) {
        for (int j = 0; j < columns; ++j) {
          float sum = product.accumulate ? product.c[i][j] : 0;
          for (int k = 0; k < depth; ++k)
            sum += (product.is_transposed ? product.a[k][i] : product.a[i][k]) * product.b[k][j];
          expected.push_back(product.derivatives.data != nullptr ? sum * product.derivatives[i][j]
                                                                 : sum);
        }
      }
      neural::MultiplyBlocks(product);
      for (int i = 0; i < rows * columns; ++i)
        ASSERT_EQ(product.c[i / columns][i % columns], expected[i]);
    }
  });
}

TEST(Rollout, GradientMatchesFiniteDifferences) {
  Random random(2);
  for (const neural::Activation activation : kActivations) {
    for (const neural::Integrator integrator :
         {neural::Integrator::kEuler, neural::Integrator::kMidpoint, neural::Integrator::kRk4}) {
      const neural::Network network(5, {17, 6}, 3, activation);
      const neural::RolloutOptions options{
          integrator, integrator == neural::Integrator::kMidpoint ? 2 : 1, 0.3};
      neural::Segments segments(network, 5, 21);
      FillUniform(segments.initial_states.values, random, -2, 2);
      FillUniform(segments.targets.values, random, -2, 2);
      FillUniform(segments.steps.values, random, 0.1, 0.4);
      FillUniform(segments.weights.values, random, 0.5, 1);
      segments.steps.GetRow(4)[18] = segments.weights.GetRow(4)[18] = 0;
      std::vector<float> weights(network.CountWeights());
      FillUniform(weights, random, -0.6, 0.6);

      const auto loss = [&](const Vector& at) {
        return Vector{ComputeReferenceLoss(MakeField(network, at), options, segments)};
      };
      const Vector at(weights.begin(), weights.end());
      const Vector expected = EstimateJacobian(loss, at).values;
      ForEachSimdTarget([&] {
        neural::Rollout rollout(network, options, 5);
        std::vector<float> gradient(weights.size());
        // The second call must not depend on the first.
        rollout.ComputeLossAndGradient(neural::DrawInitialWeights(network, random), segments,
                                       gradient);
        EXPECT_NEAR(rollout.ComputeLossAndGradient(weights, segments, gradient) / loss(at)[0], 1,
                    1e-5);
        EXPECT_LT(ComputeRelativeError({gradient.begin(), gradient.end()}, expected), 1e-5);
        ExpectSameOnSeveralCores([&] {
          const double actual = rollout.ComputeLossAndGradient(weights, segments, gradient);
          return std::pair(actual, gradient);
        });
      });
    }
  }
}

TEST(WindowResiduals, NormalEquationsMatchFiniteDifferences) {
  constexpr int kWindowCount = 1100;
  Random random(3);
  const neural::Network network(3, {7, 5}, 2, neural::Activation::kSilu);
  Windows windows{.inputs = Array<float>({kWindowCount, 5, 3}),
                  .quadrature = Array<float>({kWindowCount, 5}),
                  .derivatives = Matrix(kWindowCount, 2),
                  .rate_unit = {1, 1},
                  .weights = Vector(kWindowCount),
                  .state_weights = {1, 0.4}};
  Vector robust_weights(kWindowCount);
  std::vector<float> weights(network.CountWeights());
  FillUniform(windows.inputs.values, random, -2, 2);
  FillUniform(windows.quadrature.values, random, 0, 0.4);
  FillUniform(windows.derivatives.values, random, -1, 1);
  FillUniform(windows.weights, random, 0.2, 1);
  FillUniform(robust_weights, random, 0, 2);
  FillUniform(weights, random, -1, 1);

  // The residuals, times the square root of `robust_weights`.
  const auto reference = [&](const Vector& at) {
    const LearnedField field = MakeField(network, at);
    Vector residuals;
    for (int w = 0; w < kWindowCount; ++w) {
      Vector mean(2);
      for (int node = 0; node < 5; ++node) {
        const std::span<const float> inputs = windows.inputs.GetRow(w).subspan(3 * node, 3);
        AddScaled(kOutputGain * windows.quadrature.GetRow(w)[node],
                  ComputeRate(field, {inputs.begin(), inputs.end()}), mean);
      }
      for (int i = 0; i < 2; ++i) {
        residuals.push_back(std::sqrt(robust_weights[w]) * windows.weights[w] *
                            windows.state_weights[i] * (mean[i] - windows.derivatives(w, i)));
      }
    }
    return residuals;
  };
  const Vector at(weights.begin(), weights.end());
  const Matrix transposed = EstimateJacobian(reference, at);
  Matrix lower(transposed.row_count, transposed.row_count);
  for (int i = 0; i < lower.row_count; ++i) {
    for (int j = 0; j <= i; ++j)
      lower(i, j) = ComputeDot(transposed.GetRow(i), transposed.GetRow(j));
  }
  ForEachSimdTarget([&] {
    WindowResiduals problem(network, windows);
    EXPECT_LT(ComputeRelativeError(
                  problem.ApplyTranspose(weights, robust_weights, problem.Evaluate(weights)),
                  MultiplyMatrix(transposed, reference(at))),
              1e-5);
    EXPECT_LT(ComputeRelativeError(problem.ComputeCurvature(weights, robust_weights).values,
                                   lower.values),
              1e-5);
    ExpectSameOnSeveralCores(
        [&] { return problem.ComputeCurvature(weights, robust_weights).values; });
  });
}

TEST(LearnedField, JacobianMatchesFiniteDifferences) {
  Random random(4);
  std::vector<LearnedField> fields;
  for (const neural::Activation activation : kActivations) {
    const neural::Network network(4, {3, 3}, 2, activation);
    Vector weights(network.CountWeights());
    FillUniform(weights, random, -1, 1);
    fields.push_back(MakeField(network, weights));
    FillUniform(fields.back().bypass.values, random, -1, 1);
  }
  fields.push_back(fields.front());
  fields.back().monomials = {{2, 1, 0}, {0, 0, 1}, {1, 0, 3}};
  const Vector at = {0.3, -1.2, 0.7, 2};
  for (const LearnedField& field : fields) {
    Vector rate(2), jacobian(8);
    field.Linearize(std::span(at).first(2), std::span(at).last(2), rate, jacobian);
    EXPECT_EQ(rate, ComputeRate(field, at));
    EXPECT_LT(ComputeRelativeError(
                  jacobian,
                  TransposeMatrix(
                      EstimateJacobian([&](const Vector& x) { return ComputeRate(field, x); }, at))
                      .values),
              1e-7);
  }
}

}  // namespace
}  // namespace onset::learning
