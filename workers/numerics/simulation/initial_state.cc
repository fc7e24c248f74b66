#include "workers/numerics/simulation/initial_state.h"

#include <algorithm>
#include <optional>

#include "workers/numerics/model/equilibria.h"

namespace onset::simulation {
namespace {

void AddSquare(const Perturbation& perturbation, Random& random, Array<float>& field) {
  const int64_t height = field.shape[1];
  const int64_t width = field.shape[2];
  const int64_t side =
      perturbation.min_side + random.DrawIndex(perturbation.max_side - perturbation.min_side + 1);
  const int64_t top = random.DrawIndex(height);
  const int64_t left = random.DrawIndex(width);
  for (const auto& [species, values] : perturbation.square_values) {
    const std::span<float> plane = field.GetRow(species);
    for (int64_t row = top; row < top + std::min(side, height); ++row) {
      for (int64_t column = left; column < left + std::min(side, width); ++column) {
        const int64_t cell = row % height * width + column % width;
        plane[cell] = values[cell];
      }
    }
  }
}

}  // namespace

std::vector<double> FindUniformState(const VectorField& reaction,
                                     std::span<const double> parameters) {
  std::optional<Vector> best;
  for (const double guess : {1.0, 0.1, 10.0, 0.0, 1e-3, 1e3, -1.0}) {
    const auto state = continuation::SolveEquilibrium(
        reaction, {parameters.begin(), parameters.end()}, Vector(reaction.state_size(), guess));
    if (!state) continue;
    const double lowest = std::ranges::min(*state);
    if (lowest > 0) return *state;
    if (!best || (lowest == 0 && std::ranges::min(*best) < 0)) best = state;
  }
  return best.value_or(Vector(reaction.state_size(), 1));
}

void ApplyPerturbation(const Perturbation& perturbation, Random random, Array<float>& field) {
  for (int64_t species = 0; species < field.row_count(); ++species) {
    const double scale = random.DrawUniform(perturbation.min_scale, perturbation.max_scale);
    for (float& value : field.GetRow(species)) value *= scale;
  }
  for (int i = 0; i < perturbation.square_count; ++i) AddSquare(perturbation, random, field);
  for (float& value : field.values) {
    const double relative = perturbation.relative_noise * value;
    const double variance = perturbation.noise * perturbation.noise + relative * relative;
    if (variance > 0) value += std::sqrt(variance) * random.DrawNormal();
    value = std::max<double>(value, perturbation.minimum);
  }
}

}  // namespace onset::simulation
