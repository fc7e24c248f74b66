// Robust, sparse polynomial regression on the weak form.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/learning/fit.h"
#include "workers/numerics/learning/trajectories.h"

namespace onset::learning {

struct PolynomialOptions {
  // The total degree in the features and parameters. It is lowered to keep at most 500 terms.
  int degree = 3;
  // Frames in a window; 0 selects ChooseWindowLength.
  int window = 0;
  // A term is eliminated if the others reproduce it to within this fraction of the rate, or to
  // within the noise. 0 keeps every term.
  double threshold = 1e-3;
};

absl::StatusOr<Fit> FitPolynomial(const Trajectories& runs, const PolynomialOptions& options,
                                  Random random);

// The rate of each feature as a formula, for a `field` from FitPolynomial. `names` lists the
// features and then the parameters. Empty if there are over 32 features, or if they were mixed.
std::vector<std::string> FormatEquations(const LearnedField& field,
                                         const std::vector<std::string>& names);

}  // namespace onset::learning
