#include "workers/numerics/model/vector_field.h"

#include <vector>

namespace onset {

void VectorField::LinearizeBatch(size_t count, std::span<const double> states,
                                 std::span<const double> parameters,
                                 std::span<double> values) const {
  const size_t size = state_size();
  std::vector<double> state(size);
  std::vector<double> entries(size * (1 + size + parameters.size()));
  for (size_t point = 0; point < count; ++point) {
    for (size_t i = 0; i < size; ++i) state[i] = states[i * count + point];
    Linearize(state, parameters, std::span(entries).first(size), std::span(entries).subspan(size));
    for (size_t i = 0; i < entries.size(); ++i) values[i * count + point] = entries[i];
  }
}

}  // namespace onset
