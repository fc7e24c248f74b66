#include "workers/results/model/ode_member.h"

#include <utility>

#include "base/status.h"

namespace onset {
namespace {

// The two enumerations list the activations in the same order.
constexpr int kFirstActivation = v1::TrainSpec::SILU;
static_assert(static_cast<int>(neural::Activation::kRelu) + kFirstActivation ==
              v1::TrainSpec::RELU);

std::vector<const Matrix*> ListStoredLayers(const learning::LearnedField& field) {
  std::vector<const Matrix*> layers;
  layers.reserve(field.layers.size() + 1);
  for (const Matrix& layer : field.layers) layers.push_back(&layer);
  layers.push_back(&field.bypass);
  return layers;
}

bool IsConsistent(const v1::ModelMember& member, int64_t weights, int feature_count,
                  int parameter_count) {
  const int bypass = member.layers_size() - 1;
  if (bypass < 1) return false;
  int width = feature_count + parameter_count;
  for (int i = 0; i <= bypass; ++i) {
    const v1::ModelMember::Layer& layer = member.layers(i);
    if (i == bypass) {
      width = feature_count + parameter_count;
    } else if (i > 0 && !member.monomials().empty()) {
      for (const auto& monomial : member.monomials()) {
        if (monomial.powers_size() != width) return false;
      }
      width = member.monomials_size();
    }
    if (layer.inputs() != width || layer.outputs() < 1) return false;
    if (i >= bypass - 1 && layer.outputs() != feature_count) return false;
    weights -= (int64_t{1} + width) * layer.outputs();
    width = layer.outputs();
  }
  return weights == 0;
}

}  // namespace

neural::Activation ConvertActivation(v1::TrainSpec::Activation activation) {
  return static_cast<neural::Activation>(activation - kFirstActivation);
}

v1::ModelMember DescribeLearnedField(const learning::LearnedField& field) {
  v1::ModelMember member;
  for (const Matrix* matrix : ListStoredLayers(field)) {
    v1::ModelMember::Layer& layer = *member.add_layers();
    layer.set_inputs(matrix->row_count - 1);
    layer.set_outputs(matrix->column_count);
  }
  if (field.monomials.empty()) {
    member.set_activation(static_cast<v1::TrainSpec::Activation>(
        static_cast<int>(field.activation) + kFirstActivation));
  }
  for (const learning::Monomial& powers : field.monomials) {
    member.add_monomials()->mutable_powers()->Add(powers.begin(), powers.end());
  }
  return member;
}

Array<double> FlattenWeights(const learning::LearnedField& field) {
  Vector weights;
  for (const Matrix* layer : ListStoredLayers(field))
    weights.insert(weights.end(), layer->values.begin(), layer->values.end());
  const int64_t count = std::ssize(weights);
  return {{count}, std::move(weights)};
}

absl::StatusOr<learning::LearnedField> MakeLearnedField(const v1::ModelMember& member,
                                                        std::span<const double> weights,
                                                        int feature_count, int parameter_count) {
  if (!IsConsistent(member, std::ssize(weights), feature_count, parameter_count)) {
    return MakeError(
        absl::StatusCode::kDataLoss,
        "the model's {} weights and {} layers are inconsistent with {} features and {} parameters",
        weights.size(), member.layers_size(), feature_count, parameter_count);
  }
  learning::LearnedField field;
  for (const v1::ModelMember::Layer& shape : member.layers()) {
    Matrix& layer = field.layers.emplace_back(1 + shape.inputs(), shape.outputs());
    std::ranges::copy(weights.first(layer.values.size()), layer.values.begin());
    weights = weights.subspan(layer.values.size());
  }
  field.bypass = std::move(field.layers.back());
  field.layers.pop_back();
  if (member.monomials().empty()) field.activation = ConvertActivation(member.activation());
  for (const auto& monomial : member.monomials()) {
    field.monomials.emplace_back(monomial.powers().begin(), monomial.powers().end());
  }
  return field;
}

}  // namespace onset
