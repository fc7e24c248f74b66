// Compares a learned diagram with that of the equations that simulated its data.
#pragma once

#include <vector>

#include "workers/jobs/bifurcations/report.h"
#include "workers/results/model/model.h"
#include "workers/results/simulation_recipe.h"

namespace onset {

// Returns InvalidArgument if the data of `model` were not simulated from equations.
absl::StatusOr<Simulation> LoadSourceSimulation(const Model& model, ResultSource& source);

// Adds the exact diagram's tables, and the table "comparison" of `estimates`, to `report`.
absl::Status CompareWithEquations(const Simulation& simulation,
                                  const std::vector<validation::BifurcationEstimate>& estimates,
                                  ScanReport& report, const Progress& progress);

}  // namespace onset
