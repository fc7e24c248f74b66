// The scales job: the mean wavelet scale of the final state, in bins of a parameter.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "onset/v1/patterns.pb.h"
#include "proto/wire/tables.h"
#include "workers/jobs/classify/final_states.h"
#include "workers/jobs/features/recipe.h"
#include "workers/numerics/features/scaling.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using Spec = v1::ScalesSpec;

constexpr int kMaxBins = 1000;

int GetBinCount(const Spec& spec) { return spec.has_bins() ? spec.bins() : 10; }

absl::StatusOr<v1::FeatureRecipe> GetFirstOrderRecipe(const v1::Result& features) {
  absl::StatusOr<v1::FeatureRecipe> recipe = GetFeatureRecipe(features);
  if (!recipe.ok()) return AddErrorContext("from", recipe.status());
  const auto first_order = [](const v1::FeatureColumn& column) {
    return column.scales_size() == 1;
  };
  if (recipe->settings().log() || recipe->settings().pca() > 0 ||
      std::none_of(recipe->columns().begin(), recipe->columns().end(), first_order)) {
    return MakeInvalidArgumentError(
        "from: needs first-order scattering features, without `log` or `pca`");
  }
  return recipe;
}

double ComputeMeanScale(const v1::FeatureRecipe& recipe, const Vector& state) {
  std::vector<int> scales;
  Vector coefficients;
  for (int i = 0; i < recipe.columns_size(); ++i) {
    if (recipe.columns(i).scales_size() != 1) continue;
    scales.push_back(recipe.columns(i).scales(0));
    coefficients.push_back(state[i]);
  }
  return ComputeMeanWaveletScale(scales, coefficients);
}

absl::StatusOr<size_t> FindNamedParameter(const Spec& spec, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, spec.against());
  if (found != names.end()) return found - names.begin();
  return MakeInvalidArgumentError("against: there is no parameter '{}' among {}", spec.against(),
                                  absl::StrJoin(names, ", "));
}

absl::StatusOr<size_t> ChooseParameter(const Spec& spec, const FinalStates& states) {
  if (!spec.against().empty()) return FindNamedParameter(spec, states.parameters);
  std::vector<size_t> varying;
  for (size_t i = 0; i < states.parameters.size(); ++i) {
    const auto differs = [&](const FinalState& run) {
      return run.parameters[i] != states.runs[0].parameters[i];
    };
    if (std::ranges::any_of(states.runs, differs)) varying.push_back(i);
  }
  if (varying.size() == 1) return varying[0];
  return MakeInvalidArgumentError("against: must name a parameter, since {} of them vary",
                                  varying.size());
}

// The mean scales of the runs in one bin.
struct Bin {
  Vector measured;
  Vector forecast;
};

double ComputeBinMean(const Vector& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double ComputeBinDeviation(const Vector& values) {
  const double mean = ComputeBinMean(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return std::sqrt(sum / std::max(static_cast<double>(values.size()) - 1, 1.0));
}

v1::Result MakeResult(const v1::FeatureRecipe& recipe, const FinalStates& states, size_t parameter,
                      int count) {
  const auto get_value = [&](const FinalState& run) { return run.parameters[parameter]; };
  const auto [lowest, highest] = std::ranges::minmax_element(states.runs, {}, get_value);
  const double low = get_value(*lowest);
  const double step = (get_value(*highest) - low) / count;
  const bool held_out_only = std::ranges::any_of(states.runs, &FinalState::is_held_out);
  std::vector<Bin> bins(count);
  int used_count = 0;
  for (const FinalState& run : states.runs) {
    const double measured = ComputeMeanScale(recipe, run.measured);
    if ((held_out_only && !run.is_held_out) || std::isnan(measured)) continue;
    Bin& bin =
        bins[step > 0 ? std::min(static_cast<int>((get_value(run) - low) / step), count - 1) : 0];
    bin.measured.push_back(measured);
    if (states.has_model) bin.forecast.push_back(ComputeMeanScale(recipe, run.forecast));
    ++used_count;
  }

  v1::Result result;
  SetResultType(result, ResultType::kScales);
  result.mutable_notes()->Add(states.notes.begin(), states.notes.end());
  result.set_summary(fmt::format("the mean scale of {} {}runs with a pattern, against {}",
                                 used_count, held_out_only ? "held-out " : "",
                                 states.parameters[parameter]));
  v1::Table& table =
      AddTable(result, "scales", {states.parameters[parameter], "runs", "measured", "deviation"});
  table.set_finding(true);
  if (states.has_model) {
    table.add_columns("forecast");
    table.add_columns("relative_error");
  }
  for (int i = 0; i < count; ++i) {
    const auto& [measured, forecast] = bins[i];
    if (measured.empty()) continue;
    v1::Row& row = AddRow(table, low + (i + 0.5) * step, measured.size(), ComputeBinMean(measured),
                          ComputeBinDeviation(measured));
    if (!states.has_model) continue;
    AddCell(row, ComputeBinMean(forecast));
    AddCell(row, ComputeBinMean(forecast) / ComputeBinMean(measured) - 1);
  }
  return result;
}

class ScalesJob final : public Job<Spec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const Spec& spec, const Inputs& inputs) const override {
    ONSET_ASSIGN_OR_RETURN(const auto parameters, GetParameterNames(spec.from(), inputs));
    if (!spec.against().empty())
      ONSET_RETURN_IF_ERROR(FindNamedParameter(spec, parameters).status());
    if (GetBinCount(spec) < 1 || GetBinCount(spec) > kMaxBins) {
      return MakeInvalidArgumentError("bins: {} must be from 1 to {}", spec.bins(), kMaxBins);
    }
    JobMetadata metadata;
    SetResultType(metadata.result, ResultType::kScales);
    return metadata;
  }

  absl::StatusOr<StagePlan> PlanNextStage(const Spec& spec, const StageResults& /*previous*/,
                                          Task& task) const override {
    const v1::Result& from = task.inputs().at(spec.from());
    ONSET_ASSIGN_OR_RETURN(const std::vector<v1::Result> sources, LoadSourceFeatures(task, from));
    ONSET_ASSIGN_OR_RETURN(const v1::FeatureRecipe recipe, GetFirstOrderRecipe(sources.at(0)));
    ONSET_ASSIGN_OR_RETURN(const FinalStates states, LoadFinalStates(task, from, task.progress()));
    if (states.runs.empty())
      return MakeInvalidArgumentError("from: every run has failed; expected at least 1 usable run");
    ONSET_ASSIGN_OR_RETURN(const size_t parameter, ChooseParameter(spec, states));
    return StagePlan{.result = MakeResult(recipe, states, parameter, GetBinCount(spec))};
  }
};

}  // namespace

const JobKind& GetScalesJob() {
  static const ScalesJob kind;
  return kind;
}

}  // namespace onset
