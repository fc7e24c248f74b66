// Results of type "system", and conditions on the parameters of runs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/v1/result.pb.h"
#include "onset/v1/system.pb.h"
#include "workers/numerics/formula/tape.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset {

std::vector<std::string> ListBuiltinSystems();
// The equations and simulation defaults. The error for an unknown `name` lists the valid names.
absl::StatusOr<v1::SystemSpec> GetBuiltinSystem(const std::string& name);

// The equations of a result of type "system", or of its detail, in which `builtin` is expanded.
absl::StatusOr<ReactionSystem> MakeReactionSystem(const v1::Result& result);
absl::StatusOr<ReactionSystem> MakeReactionSystem(const v1::SystemSpec& spec);

// Validates the equations, and returns a result of type "system".
absl::StatusOr<v1::Result> MakeSystemResult(const v1::SystemSpec& spec);

// A `where` or `holdout` formula.
class Condition {
 public:
  // An empty `text` is always satisfied.
  static absl::StatusOr<Condition> Parse(const std::string& text, std::vector<std::string> names);

  // `values[i]` is the value of `names[i]`. False if the formula evaluates to 0 or NaN.
  bool IsSatisfied(std::span<const double> values) const;

 private:
  formula::Tape tape_;
};

}  // namespace onset
