// The weak form of z' = f(z, q) on short windows of the runs. In each, a weighted mean of f must
// equal the mean derivative, which is a weighted sum of the frames. No ODE is integrated.
#pragma once

#include <span>
#include <vector>

#include "workers/numerics/learning/ode/coordinates.h"

namespace onset::learning {

// The residual of window w and state i is weights[w] * state_weights[i] * (sum of quadrature *
// f_i(inputs) - derivatives(w, i)).
struct Windows {
  int count() const { return static_cast<int>(weights.size()); }
  int node_count() const { return static_cast<int>(quadrature.shape[1]); }
  int state_count() const { return static_cast<int>(rate_unit.size()); }

  // (window, node, input) and (window, node).
  Array<float> inputs, quadrature;
  // (window, state), in units of `rate_unit`, which is each state's typical rate.
  Matrix derivatives;
  Vector rate_unit;
  // For each window: a weight that falls with its rate and noise, and its relative multiplicity.
  Vector weights, repeats;
  // For each state: 1, or less if it is noisy.
  Vector state_weights;
};

// An odd number of frames, at least 3: enough to average the noise, within the correlation lag.
int ChooseWindowLength(const DataSummary& summary);

// Up to `count` windows of `frame_count` frames; they are shorter at the ends of a run. Each is a
// tapered sum of Simpson's rule on three frames, so it is exact for quartics, at even or uneven
// times.
Windows DrawWindows(const Trajectories& runs, const DataSummary& summary,
                    const Coordinates& coordinates, int frame_count, int count, Random random);

// The Cauchy loss c^2 log(1 + |r|^2 / c^2) on each window's residual r. It limits the influence of
// outliers, such as a run that loses synchrony or a jump between two frames.
class CauchyLoss {
 public:
  // `residuals` is (window, state). The scale c is 5 times their median norm.
  CauchyLoss(const Windows& windows, const Matrix& residuals);

  double median() const { return median_; }
  double ComputeTotal(const Matrix& residuals) const;
  // Each window's weight in the least-squares problem that has the same gradient.
  Vector ComputeWeights(const Matrix& residuals) const;

 private:
  std::span<const double> repeats_;
  double median_, squared_scale_;
};

}  // namespace onset::learning
