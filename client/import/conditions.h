// The conditions table, which gives the parameter values of each run.
#pragma once

#include <string>
#include <vector>

#include "onset/v1/result.pb.h"
#include "workers/formats/spreadsheet.h"

namespace onset::files {

// Sets each numeric column of `sheet` as a parameter of `runs`, replacing any of the same name.
// Rows are matched to run labels by a `file` column, else ordered by a `run` column, else taken in
// file order. With a `time` column, multiple rows for a single-run file define its ramp.
absl::Status ApplyConditions(const Sheet& sheet, v1::Runs& runs, std::vector<std::string>& notes);

}  // namespace onset::files
