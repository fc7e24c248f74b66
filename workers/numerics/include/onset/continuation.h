// Numerical continuation of equilibria and periodic orbits in one parameter, in double precision.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onset/equation_system.h"

namespace onset {

struct ContinuationOptions {
  // The parameter to vary over [low, high]. The others keep the system's values.
  std::string parameter;
  double low = 0;
  double high = 1;
  // A state near an equilibrium, tried before random ones. It is required only if the equations
  // conserve a sum of their variables, whose value it then sets.
  std::vector<double> initial_state;
  // Whether to continue the periodic orbits that begin at Hopf points.
  bool follow_cycles = true;
};

struct ContinuationSummary {
  enum class Kind { kFold, kHopf, kBranchPoint, kTuring, kCycleFold, kPeriodDoubling, kTorus };

  // An equilibrium or a periodic orbit.
  struct Solution {
    double parameter = 0;
    // For an orbit, its mean over one period.
    std::vector<double> state;
    // The number of unstable eigenvalues or Floquet multipliers.
    int unstable_count = 0;
    // Set for an orbit.
    std::optional<double> period;
    // Set at a bifurcation point.
    std::optional<Kind> kind;
    // Of the critical mode at a Hopf or Turing point, in radians per unit of time and of length;
    // NaN where they do not apply.
    double frequency = 0;
    double wavenumber = 0;
  };

  // Each branch's solutions, in order along it.
  std::vector<std::vector<Solution>> branches;
  // Each bifurcation point, once.
  std::vector<Solution> points;
  // False if a branch stalled, or reached the limit on steps or mesh intervals, or if there were
  // more branches than the search follows.
  bool is_complete = true;
};

// Searches for equilibria across the range, and continues each. Turing points are found if the
// system has diffusion. Invalid arguments are an InvalidArgument error.
absl::StatusOr<ContinuationSummary> ContinueEquations(const EquationSystem& system,
                                                      const ContinuationOptions& options);

}  // namespace onset
