// Initial states for simulations.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/array.h"
#include "base/random.h"
#include "workers/numerics/model/vector_field.h"

namespace onset::simulation {

// A steady state of `reaction`, by Newton's method from several guesses. It prefers a positive
// state, then a non-negative one. If it finds none, every variable is 1.
std::vector<double> FindUniformState(const VectorField& reaction,
                                     std::span<const double> parameters);

// Applied in this order.
struct Perturbation {
  // Each species is multiplied by one uniform variate in this range.
  double min_scale = 1;
  double max_scale = 1;

  // Squares at random positions, which wrap around the edges. Inside them, each species in
  // `square_values` is set to those values: (row, column).
  int square_count = 0;
  int min_side = 1;
  int max_side = 1;
  std::map<int, std::vector<float>> square_values;

  // Each pixel u gets Gaussian noise of variance noise² + (relative_noise·u)².
  double noise = 0;
  double relative_noise = 0;
  double minimum = -INFINITY;
};

// `field` is (species, row, column).
void ApplyPerturbation(const Perturbation& perturbation, Random random, Array<float>& field);

}  // namespace onset::simulation
