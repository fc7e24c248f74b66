// The tables, notes and arrays of a fit.
#pragma once

#include <span>

#include "workers/jobs/infer/plan.h"
#include "workers/numerics/inverse/design/growth.h"

namespace onset {

// A result of type "fit", without its detail and its arrays.
v1::Result DescribeInference(const InferPlan& plan, const inverse::Inference& inference);

// "fitted", "underdetermined" or "not fitted".
std::string GetVerdictName(const inverse::Inference& inference);

// Adds the table "check", and a note for each mismatch. `checks` is keyed by pattern index.
void DescribeChecks(const InferPlan& plan, const std::map<int, inverse::Reproduction>& checks,
                    v1::Result& result);

// Adds a table whose columns are `leading` and then one for each of `names`.
v1::Table& AddWideTable(v1::Result& result, const std::string& name,
                        std::initializer_list<std::string> leading,
                        std::span<const std::string> names);
void AddCells(v1::Row& row, std::span<const double> values);

}  // namespace onset
