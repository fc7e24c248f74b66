#include "workers/results/model/latent_member.h"

#include <algorithm>

namespace onset {
namespace {

template <typename Repeated>
Vector CopyValues(const Repeated& values) {
  return {values.begin(), values.end()};
}

bool IsConsistent(const learning::LatentModel& model, int feature_count, int parameter_count) {
  const auto has_all_powers = [&](const learning::Monomial& term) {
    return std::ssize(term) == parameter_count;
  };
  const auto is_filled = [](const Matrix& matrix) {
    return std::ssize(matrix.values) == int64_t{matrix.row_count} * matrix.column_count;
  };
  return model.parameter_count() == parameter_count && model.signal >= 0 &&
         model.signal < feature_count &&
         std::ranges::all_of(model.parameter_basis, has_all_powers) &&
         model.reference_level.size() <= model.parameter_basis.size() &&
         std::ssize(model.effect_deviations) ==
             learning::kInstrumentEffectCount + parameter_count &&
         is_filled(model.coefficients) && is_filled(model.readout);
}

}  // namespace

v1::LatentMember DescribeLatentModel(const learning::LatentModel& model) {
  v1::LatentMember member;
  member.set_dimension(model.dimension);
  member.set_degree(model.degree);
  member.set_signal(model.signal);
  member.set_signal_centre(model.signal_centre);
  member.set_signal_scale(model.signal_scale);
  member.set_time_scale(model.time_scale);
  member.set_duration(model.duration);
  for (const auto& [centre, half_width, knee] : model.parameter_scales) {
    v1::LatentMember::ParameterScale& scale = *member.add_parameter_scales();
    scale.set_centre(centre);
    scale.set_half_width(half_width);
    scale.set_knee(knee);
  }
  for (const learning::Monomial& term : model.parameter_basis) {
    member.add_parameter_basis()->mutable_powers()->Add(term.begin(), term.end());
  }
  for (const learning::Monomial& term : learning::ListDriftTerms(model.dimension, model.degree)) {
    member.add_drift_terms()->mutable_powers()->Add(term.begin(), term.end());
  }
  member.mutable_reference_level()->Add(model.reference_level.begin(), model.reference_level.end());
  member.mutable_effect_deviations()->Add(model.effect_deviations.begin(),
                                          model.effect_deviations.end());
  member.mutable_readout()->Add(model.readout.values.begin(), model.readout.values.end());
  return member;
}

absl::StatusOr<learning::LatentModel> MakeLatentModel(const v1::LatentMember& member,
                                                      Vector weights, int feature_count,
                                                      int parameter_count) {
  absl::Status corrupt = absl::DataLossError("the stored latent model has inconsistent sizes");
  const int dimension = member.dimension();
  if (dimension < 1 || dimension > learning::kMaxLatentDimension || member.degree() < 1 ||
      member.degree() > learning::kMaxLatentDegrees[dimension - 1]) {
    return corrupt;
  }
  learning::LatentModel model;
  model.dimension = dimension;
  model.degree = member.degree();
  model.signal = member.signal();
  model.signal_centre = member.signal_centre();
  model.signal_scale = member.signal_scale();
  model.time_scale = member.time_scale();
  model.duration = member.duration();
  for (const v1::LatentMember::ParameterScale& scale : member.parameter_scales()) {
    model.parameter_scales.push_back({scale.centre(), scale.half_width(), scale.knee()});
  }
  for (const v1::LatentMember::Monomial& term : member.parameter_basis()) {
    model.parameter_basis.emplace_back(term.powers().begin(), term.powers().end());
  }
  const auto term_count =
      static_cast<int>(learning::ListDriftTerms(dimension, model.degree).size());
  model.coefficients = Matrix(learning::kFirstDriftTerm + term_count, member.parameter_basis_size(),
                              std::move(weights));
  model.reference_level = CopyValues(member.reference_level());
  model.effect_deviations = CopyValues(member.effect_deviations());
  model.readout = Matrix(feature_count, (dimension + 1) * (dimension + 2) / 2 + parameter_count,
                         CopyValues(member.readout()));
  if (!IsConsistent(model, feature_count, parameter_count)) return corrupt;
  return model;
}

}  // namespace onset
