// Serialization of a neural or polynomial ensemble member.
#pragma once

#include "absl/status/statusor.h"
#include "base/array.h"
#include "onset/v1/train.pb.h"
#include "workers/numerics/learning/ode/learned_field.h"

namespace onset {

// `activation` must be specified.
neural::Activation ConvertActivation(v1::TrainSpec::Activation activation);

// The field's shape, and its weights.
v1::ModelMember DescribeLearnedField(const learning::LearnedField& field);
Array<double> FlattenWeights(const learning::LearnedField& field);

// The inverse of the two functions above. Inconsistent sizes are a DataLossError.
absl::StatusOr<learning::LearnedField> MakeLearnedField(const v1::ModelMember& member,
                                                        std::span<const double> weights,
                                                        int feature_count, int parameter_count);

}  // namespace onset
