#include "workers/numerics/learning/ode/windows.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "workers/numerics/statistics/descriptive.h"

namespace onset::learning {
namespace {

// Noise below this fraction of a typical rate is less than the error of a good fit.
constexpr double kTolerableNoise = 0.01;
// In a longer window, neighbouring frames have one evaluation of f in common.
constexpr int kMaxNodes = 17;

// The sum of rates[i] * x'(t_i) equals that of values[i] * x(t_i). `rates` sums to 1.
struct Rule {
  Vector rates, values;
};

// The fifth divided difference on three doubled times vanishes for a quartic. At even times that is
// Simpson's rule.
void AddSimpsonRule(std::span<const double> times, int first, double weight, Rule& rule) {
  const std::span<const double> t = times.subspan(first, 3);
  double rates[3], values[3];
  for (int i = 0; i < 3; ++i) {
    const double a = t[i] - t[(i + 1) % 3];
    const double b = t[i] - t[(i + 2) % 3];
    rates[i] = 1 / (a * a * b * b);
    values[i] = 2 * rates[i] * (1 / a + 1 / b);
  }
  const double factor = weight / (rates[0] + rates[1] + rates[2]);
  AddScaled(factor, rates, std::span(rule.rates).subspan(first));
  AddScaled(factor, values, std::span(rule.values).subspan(first));
}

Rule MakeRule(std::span<const double> times) {
  const int frame_count = static_cast<int>(times.size());
  Vector taper;
  for (int i = 1; i + 1 < frame_count; ++i) {
    const double phase = (times[i] - times.front()) / (times.back() - times.front());
    taper.push_back(std::sin(std::numbers::pi * phase) * (times[i + 1] - times[i - 1]));
  }
  const double total = std::reduce(taper.begin(), taper.end());
  Rule rule{Vector(frame_count), Vector(frame_count)};
  for (int i = 0; i + 2 < frame_count; ++i) AddSimpsonRule(times, i, taper[i] / total, rule);
  return rule;
}

// Sets the nodes and the derivative of `window`. Returns the derivative's noise gain.
double FillWindow(const Trajectory& run, const Coordinates& coordinates, int first, int frame_count,
                  int window, Windows& windows) {
  const Rule rule = MakeRule(std::span(run.times).subspan(first, frame_count));
  Matrix sums(windows.node_count(), coordinates.input_count());
  Vector quadrature(windows.node_count());
  for (int i = 0; i < frame_count; ++i) {
    const Vector inputs = coordinates.EncodeFrame(run, first + i);
    const int node = (2 * i + 1) * windows.node_count() / (2 * frame_count);
    quadrature[node] += rule.rates[i];
    AddScaled(rule.rates[i], inputs, sums.GetRow(node));
    const Vector states = ApplyAffine(coordinates.observe, run.GetInputs(first + i));
    for (int j = 0; j < std::ssize(states); ++j) {
      windows.derivatives(window, j) +=
          (rule.values[i] + coordinates.decay[j] * rule.rates[i]) * states[j];
    }
  }
  float* inputs = windows.inputs.GetRow(window).data();
  for (int node = 0; node < windows.node_count(); ++node) {
    windows.quadrature.GetRow(window)[node] = static_cast<float>(quadrature[node]);
    for (const double sum : sums.GetRow(node)) {
      *inputs++ = quadrature[node] > 0 ? static_cast<float>(sum / quadrature[node]) : 0;
    }
  }
  return ComputeNorm(rule.values);
}

// Sets the units and weights, given the noise gain of each window's derivative.
void SetWeights(const DataSummary& summary, const Coordinates& coordinates,
                const Vector& noise_gains, Windows& windows) {
  const int count = windows.derivatives.row_count;
  const double median_gain =
      statistics::ComputeMedian(noise_gains, statistics::Interpolation::kHigher);
  double noisiness = 0;
  for (int i = 0; i < coordinates.state_count(); ++i) {
    double unit = 0;
    for (int w = 0; w < count; ++w) unit += std::abs(windows.derivatives(w, i)) / count;
    if (unit == 0) unit = 1 / summary.frame_interval;
    for (int w = 0; w < count; ++w) windows.derivatives(w, i) /= unit;
    double noise = 0;
    for (int j = 0; j < std::ssize(summary.noise); ++j) {
      noise = std::hypot(noise, summary.noise[j] * coordinates.observe(1 + j, i));
    }
    const double state_weight = 1 / std::hypot(1, median_gain * noise / (kTolerableNoise * unit));
    windows.rate_unit.push_back(unit);
    windows.state_weights.push_back(state_weight);
    noisiness += (1 - state_weight * state_weight) / coordinates.state_count();
  }
  for (int w = 0; w < count; ++w) {
    double speed = 0;
    for (int i = 0; i < coordinates.state_count(); ++i) {
      speed = std::hypot(speed, windows.state_weights[i] * windows.derivatives(w, i));
    }
    const double extra_variance = std::max(0.0, std::pow(noise_gains[w] / median_gain, 2) - 1);
    windows.weights.push_back(1 / std::sqrt(std::pow(1 + speed, 2) + noisiness * extra_variance));
  }
}

}  // namespace

int ChooseWindowLength(const DataSummary& summary) {
  // Over L frames the derivative's noise is about 3.5 sigma / L^1.5, and a rate is 1 /
  // correlation_lag.
  const double required = std::pow(
      3.5 * summary.ComputeRelativeNoise() * summary.correlation_lag / (0.1 * kTolerableNoise),
      2.0 / 3);
  const double frame_count =
      std::min({required, summary.correlation_lag + 2, summary.frame_count / 3.0});
  return std::max(3, static_cast<int>(frame_count) | 1);
}

Windows DrawWindows(const Trajectories& runs, const DataSummary& summary,
                    const Coordinates& coordinates, int frame_count, int count, Random random) {
  const std::vector<FrameSample> draws = DrawFrames(runs, summary, count, random);
  const int drawn = static_cast<int>(draws.size());
  const int node_count = std::min(frame_count | 1, kMaxNodes);
  Windows windows{.inputs = Array<float>({drawn, node_count, coordinates.input_count()}),
                  .quadrature = Array<float>({drawn, node_count}),
                  .derivatives = Matrix(drawn, coordinates.state_count())};
  Vector noise_gains;
  for (int w = 0; w < drawn; ++w) {
    const auto& [index, centre, repeats] = draws[w];
    const int first = std::max(0, centre - frame_count / 2);
    const int last = std::min(runs[index].frame_count() - 1, centre + frame_count / 2);
    noise_gains.push_back(
        FillWindow(runs[index], coordinates, first, 1 + last - first, w, windows));
    windows.repeats.push_back(repeats * static_cast<double>(drawn) / count);
  }
  SetWeights(summary, coordinates, noise_gains, windows);
  return windows;
}

CauchyLoss::CauchyLoss(const Windows& windows, const Matrix& residuals)
    : repeats_(windows.repeats) {
  Vector norms;
  for (int w = 0; w < residuals.row_count; ++w) norms.push_back(ComputeNorm(residuals.GetRow(w)));
  // Single precision cannot do better than this.
  median_ = std::max(statistics::ComputeMedian(norms, statistics::Interpolation::kHigher), 1e-6);
  squared_scale_ = std::pow(5 * median_, 2);
}

double CauchyLoss::ComputeTotal(const Matrix& residuals) const {
  double total = 0;
  for (int w = 0; w < residuals.row_count; ++w) {
    total += repeats_[w] *
             std::log1p(ComputeDot(residuals.GetRow(w), residuals.GetRow(w)) / squared_scale_);
  }
  return squared_scale_ * total;
}

Vector CauchyLoss::ComputeWeights(const Matrix& residuals) const {
  Vector weights(residuals.row_count);
  for (int w = 0; w < residuals.row_count; ++w) {
    weights[w] =
        repeats_[w] / (1 + ComputeDot(residuals.GetRow(w), residuals.GetRow(w)) / squared_scale_);
  }
  return weights;
}

}  // namespace onset::learning
