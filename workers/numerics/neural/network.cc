#include "workers/numerics/neural/network.h"

#include <cmath>

namespace onset::neural {

Network::Network(int inputs, const std::vector<int>& hidden, int outputs, Activation kind)
    : widths(hidden), activation(kind) {
  widths.insert(widths.begin(), inputs);
  widths.push_back(outputs);
}

int Network::CountWeights() const {
  int count = 0;
  for (int layer = 0; layer < layer_count(); ++layer)
    count += (1 + widths[layer]) * widths[layer + 1];
  return count;
}

std::vector<float> DrawInitialWeights(const Network& network, Random random) {
  constexpr double kLastLayerGain = 0.02;
  std::vector<float> weights;
  for (int layer = 0; layer < network.layer_count(); ++layer) {
    const int inputs = network.widths[layer];
    const double gain = layer + 1 < network.layer_count() ? 1 : kLastLayerGain;
    const double deviation = gain * std::sqrt(2.0 / (1 + inputs));
    for (int i = 0; i < (1 + inputs) * network.widths[layer + 1]; ++i) {
      weights.push_back(static_cast<float>(deviation * random.DrawNormal()));
    }
  }
  return weights;
}

}  // namespace onset::neural
