#include "workers/jobs/infer/report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "proto/wire/tables.h"
#include "workers/numerics/inverse/design/wavelength_selection.h"
#include "workers/results/result_type.h"

namespace onset {
namespace {

using inverse::Inference;
using inverse::Verdict;

// A structured residual above this gets a note.
constexpr double kMinReportedResidual = 0.02;

std::string ExplainVerdict(const Inference& inference) {
  switch (inference.verdict) {
    case Verdict::kNoPattern:
      return "Not fitted: no pattern in the data stands out from the noise.";
    case Verdict::kNoSolution:
      return "Not fitted: the equations were not finite, or a diffusion coefficient was not "
             "positive, "
             "for any parameters that were tried. Check `known`, or give a `start`.";
    case Verdict::kPoorFit:
      return fmt::format(
          "Not fitted: the best parameters leave {:.0f}% of the pattern's amplitude unexplained, "
          "beyond the noise. The equations, the known values, the `spacing` or the channels' units "
          "are wrong, or the pattern is not steady.",
          100 * inference.residual.unexplained);
    case Verdict::kUnderdetermined:
      return "Not identifiable: very different parameters fit this pattern within its noise. Fix "
             "some "
             "of them, or add patterns; straight stripes say the least.";
    case Verdict::kFitted:
      break;
  }
  if (inference.residual.unexplained < kMinReportedResidual) return "";
  return fmt::format(
      "The fit leaves a structured misfit of {:.1f}% of the pattern's amplitude: the noise is not "
      "white, the pattern is not quite steady, or the equations are not quite right. The standard "
      "errors allow for only part of that.",
      100 * inference.residual.unexplained);
}

// "D1 * c, alpha * c, r1 * c^-2"
std::string FormatCombination(std::span<const std::string> names, const Vector& powers) {
  std::vector<std::string> terms;
  for (size_t j = 0; j < names.size(); ++j) {
    const std::string power = fmt::format("{:.2g}", powers[j]);
    if (std::abs(powers[j]) >= 0.02)
      terms.push_back(names[j] + " * c" + (power == "1" ? "" : "^" + power));
  }
  return absl::StrJoin(terms, ", ");
}

void DescribeUncertainty(std::span<const std::string> names, const Inference& inference,
                         v1::Result& result) {
  v1::Table& correlations = AddWideTable(result, "correlations", {"parameter"}, names);
  for (size_t j = 0; j < names.size(); ++j) {
    AddCells(AddRow(correlations, names[j]), inference.uncertainty.correlations.GetRow(j));
  }
  if (inference.uncertainty.undetermined.empty()) return;
  v1::Table& table = AddWideTable(result, "undetermined", {"combination"}, names);
  for (const Vector& powers : inference.uncertainty.undetermined) {
    AddCells(AddRow(table, FormatCombination(names, powers)), powers);
    result.add_notes(fmt::format(
        "The data cannot separate this combination: {} fits as well for other c than 1.",
        FormatCombination(names, powers)));
  }
}

void DescribeSolutions(std::span<const std::string> names, const Inference& inference,
                       v1::Result& result) {
  v1::Table& table = AddWideTable(result, "solutions", {"solution", "misfit"}, names);
  for (const inverse::Solution& solution : inference.solutions) {
    AddCells(AddRow(table, table.rows_size(), solution.residual), solution.unknowns);
  }
  if (table.rows_size() < 2 || inference.verdict != Verdict::kFitted) return;
  table.set_finding(true);
  result.add_notes(fmt::format("{} distinct solutions fit about equally well.", table.rows_size()));
}

std::string DescribeDifferences(const inverse::Reproduction& check) {
  if (check.simulated.values.empty()) return "diverges";
  if (check.simulated_texture.type == inverse::PatternType::kNone) return "makes no pattern";
  std::vector<std::string> differences;
  if (!check.HasSameType()) differences.emplace_back("type");
  if (!check.HasSameWavelength()) differences.emplace_back("wavelength");
  if (!check.HasSameAmplitude()) differences.emplace_back("amplitude");
  return "differs in " + absl::StrJoin(differences, " and ");
}

}  // namespace

std::string GetVerdictName(const Inference& inference) {
  if (inference.verdict == Verdict::kFitted) return "fitted";
  return inference.verdict == Verdict::kUnderdetermined ? "underdetermined" : "not fitted";
}

v1::Result DescribeInference(const InferPlan& plan, const Inference& inference) {
  const std::vector<std::string> names = plan.GetUnknownNames();
  const bool is_fitted = inference.verdict == Verdict::kFitted;
  v1::Result result;
  SetResultType(result, ResultType::kFit);
  v1::Table& table =
      AddTable(result, "parameters", {"parameter", "value", "standard_error", "identifiable"});
  table.set_finding(true);
  int identifiable_count = 0;
  for (size_t j = 0; j < names.size(); ++j) {
    const double error = is_fitted ? inference.uncertainty.standard_errors[j] : INFINITY;
    AddRow(table, names[j], is_fitted ? inference.best.unknowns[j] : NAN, error,
           std::isfinite(error));
    identifiable_count += std::isfinite(error);
  }
  result.set_summary(
      is_fitted ? fmt::format("{} of {} parameters identifiable, with a misfit of {:.2g}%",
                              identifiable_count, names.size(), 100 * inference.residual.total)
                : GetVerdictName(inference));
  if (const std::string note = ExplainVerdict(inference); !note.empty()) result.add_notes(note);
  if (is_fitted && inference.best.selection_weight > 0) {
    result.add_notes(fmt::format(
        "Noise hides one combination of the unknowns. It was settled by assuming that the "
        "wavelength is the fastest-growing one, to within {:.0f}%, which the errors include.",
        100 * inverse::kSelectionDeviation));
  }
  if (is_fitted || inference.verdict == Verdict::kUnderdetermined)
    DescribeUncertainty(names, inference, result);
  if (!inference.solutions.empty()) DescribeSolutions(names, inference, result);
  for (const std::string& note : plan.notes) result.add_notes(note);
  return result;
}

void DescribeChecks(const InferPlan& plan, const std::map<int, inverse::Reproduction>& checks,
                    v1::Result& result) {
  v1::Table& table =
      AddTable(result, "check",
               {"pattern", "start", "type", "simulated_type", "wavelength", "simulated_wavelength",
                "amplitude", "simulated_amplitude", "scattering_distance", "matches"});
  table.set_finding(true);
  const double spacing = plan.dataset.spacing();
  for (const auto& [pattern, check] : checks) {
    AddRow(table, pattern, check.is_from_fit ? "fit" : "noise", GetName(check.fitted_texture.type),
           GetName(check.simulated_texture.type), spacing * check.fitted_texture.wavelength,
           spacing * check.simulated_texture.wavelength, check.fitted_amplitude,
           check.simulated_amplitude, check.scattering_distance, check.IsMatch());
    if (!check.IsMatch()) {
      result.add_notes(
          fmt::format("These parameters do not reproduce pattern {}: their simulation {}.", pattern,
                      DescribeDifferences(check)));
    } else if (check.is_from_fit) {
      result.add_notes(fmt::format(
          "These parameters sustain pattern {}, but did not grow it from noise.", pattern));
    }
  }
}

v1::Table& AddWideTable(v1::Result& result, const std::string& name,
                        std::initializer_list<std::string> leading,
                        std::span<const std::string> names) {
  v1::Table& table = AddTable(result, name, leading);
  table.mutable_columns()->Add(names.begin(), names.end());
  return table;
}

void AddCells(v1::Row& row, std::span<const double> values) {
  for (const double value : values) AddCell(row, value);
}

}  // namespace onset
