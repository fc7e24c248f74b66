#include "workers/jobs/bifurcations/comparison.h"

#include <algorithm>

#include "onset/v1/dataset.pb.h"

namespace onset {
namespace {

using continuation::Solution;
using validation::BifurcationEstimate;

// The same scans, in the system's own variables and order of parameters.
absl::StatusOr<ScanPlan> MapPlanToSystem(const ReactionSystem& system, ScanPlan plan) {
  for (continuation::Axis& axis : plan.axes) {
    ONSET_ASSIGN_OR_RETURN(axis.parameter, system.FindParameter(plan.parameters[axis.parameter]));
  }
  for (int& scanned : plan.scanned) {
    ONSET_ASSIGN_OR_RETURN(scanned, system.FindParameter(plan.parameters[scanned]));
  }
  plan.variables = system.variables();
  plan.parameters = system.parameters();
  return plan;
}

// One row for each supported estimate, and one for each unmatched exact point.
void AddComparisonRows(const std::vector<BifurcationEstimate>& estimates,
                       const std::vector<const Solution*>& exact, const ScanPlan& exact_plan,
                       ScanReport& report) {
  const ScanPlan& plan = report.plan();
  const auto add_row = [&](const BifurcationEstimate* estimate, const Solution* truth) {
    const double learned = estimate ? estimate->solution.parameters[plan.axes[0].parameter] : NAN;
    const double value = truth ? truth->parameters[exact_plan.axes[0].parameter] : NAN;
    RowWriter row = report.AddRow("comparison");
    row.AddValue("kind", estimate ? GetKindName(*estimate->solution.kind) : "");
    row.AddScannedValues(plan, report.parameters()).AddValue("learned", learned);
    row.AddValue("exact", value).AddValue("error", learned - value);
    row.AddValue("covered", estimate && estimate->interval.ContainsValue(value));
    row.AddValue("exact_kind", truth ? GetKindName(*truth->kind) : "").MarkTableForPrinting();
  };
  std::vector<const Solution*> missed = exact;
  for (const BifurcationEstimate& estimate : estimates) {
    if (!estimate.IsSupported()) continue;
    const Solution* truth =
        validation::FindExactMatch(estimate.solution, plan.axes, exact, exact_plan.axes);
    add_row(&estimate, truth);
    std::erase(missed, truth);
  }
  for (const Solution* truth : missed) add_row(nullptr, truth);
}

}  // namespace

absl::StatusOr<Simulation> LoadSourceSimulation(const Model& model, ResultSource& source) {
  ONSET_ASSIGN_OR_RETURN(const v1::Result result, LoadSourceDataset(model.sources.at(0), source));
  v1::DatasetInfo dataset;
  result.detail().UnpackTo(&dataset);
  v1::SimulationRecipe recipe;
  if (!dataset.recipe().UnpackTo(&recipe) || recipe.system().ising()) {
    return MakeInvalidArgumentError("compare: the model's data were not simulated from equations");
  }
  return Simulation::Create(recipe);
}

absl::Status CompareWithEquations(const Simulation& simulation,
                                  const std::vector<BifurcationEstimate>& estimates,
                                  ScanReport& report, const Progress& progress) {
  const ReactionSystem& system = simulation.system();
  ONSET_ASSIGN_OR_RETURN(const ScanPlan plan, MapPlanToSystem(system, report.plan()));
  v1::Runs setting;
  setting.mutable_parameters()->Assign(report.plan().parameters.begin(),
                                       report.plan().parameters.end());
  setting.add_rows()->mutable_values()->Assign(report.parameters().begin(),
                                               report.parameters().end());
  ONSET_ASSIGN_OR_RETURN(continuation::ContinuationProblem problem,
                         MakeContinuationProblem(system, plan, {}));
  problem.parameters = simulation.GetRunParameters(setting, 0);
  problem.progress = progress;
  ONSET_ASSIGN_OR_RETURN(const continuation::ExactSummary summary, SearchEquations(problem));

  report.CloneWithPlan(plan, problem.parameters).AddBranches(summary.diagram, "exact_");
  std::vector<const Solution*> exact;
  exact.reserve(summary.diagram.points.size());
  for (const continuation::SolutionIndex index : summary.diagram.points) {
    exact.push_back(&summary.diagram.at(index));
  }
  AddComparisonRows(estimates, exact, plan, report);
  return absl::OkStatus();
}

}  // namespace onset
