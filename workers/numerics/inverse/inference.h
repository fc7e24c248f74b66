// Infers parameters and their standard errors from steady patterns.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/inverse/uncertainty.h"
#include "workers/numerics/inverse/weak_form.h"

namespace onset::inverse {

struct InferenceOptions {
  // Initial values, by index among the unknowns.
  std::map<int, double> guesses;
  // By default, the one of least cost.
  std::optional<Stencil> stencil;
  // The maximum number of initial estimates that are refined.
  int max_starts = 4;
  Progress progress = IgnoreProgress;
};

// The verdict is kPoorFit if ResidualSummary::unexplained exceeds this.
inline constexpr double kMaxResidual = 0.08;

enum class Verdict {
  kFitted,
  kUnderdetermined,  // the pattern is fitted, but the noise leaves the unknowns undetermined
  kNoPattern,        // no ring of the spectrum exceeds the noise
  kNoSolution,       // the equations were not finite for any parameters that were tried
  kPoorFit,          // the unexplained residual exceeds kMaxResidual
};

struct Solution {
  Vector unknowns;
  double residual = 0;
};

struct Inference {
  Verdict verdict = Verdict::kNoPattern;
  // The other fields are empty for kNoPattern and kNoSolution. Unless the verdict is kFitted, no
  // unknown is identifiable, and `best.fields` may be empty.
  Estimate best;
  ResidualSummary residual;
  Uncertainty uncertainty;
  // The distinct solutions of plausible cost, best first.
  std::vector<Solution> solutions;
};

// Gauss-Newton from the initial estimates of the weak form. Only cancellation is an error.
absl::StatusOr<Inference> InferParameters(Problem problem, const InferenceOptions& options,
                                          const Random& random);

// The peak memory of InferParameters, for patterns with `pixel_count` pixels in total.
int64_t EstimateInferenceBytes(int64_t pixel_count, int variable_count, int unknown_count);

// Joins the tiles' `fields` into an array of `shape`, with NaN at pixels that are not fitted.
Field AssembleField(const Problem& problem, std::span<const Field> fields, int pattern,
                    const Shape& shape);

}  // namespace onset::inverse
