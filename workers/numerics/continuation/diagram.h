// The output of continuation: branches of solutions, and their bifurcation points.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "workers/numerics/linalg/decompositions.h"

namespace onset::continuation {

inline constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();

enum class Kind {
  kFold,
  kHopf,
  kBranchPoint,
  kTuring,
  kTransition,
  kCycleFold,
  kPeriodDoubling,
  kTorus,
  kCusp,
  kBogdanovTakens,
  kBautin,
  kTuringHopf,
};

// Indexed by Kind.
inline constexpr std::array<std::string_view, 12> kKindNames = {
    "fold",  "hopf", "branch_point",    "turing", "transition", "cycle_fold", "period_doubling",
    "torus", "cusp", "bogdanov_takens", "bautin", "turing_hopf"};
static_assert(kKindNames.size() == static_cast<size_t>(Kind::kTuringHopf) + 1);

inline std::string_view GetKindName(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

enum class TerminationReason {
  kRangeEdge,
  kOutOfBounds,  // the state left its bounds
  kClosed,
  kJoinsBranch,  // such as a cycle that shrinks to an equilibrium
  kPeriodDiverges,
  kStalled,
  kStepLimit,
  kMeshLimit,  // an orbit needs more than kMaxIntervals
};

struct Orbit {
  double period = 0;
  Vector minima;  // (variable)
  Vector maxima;
  // The nontrivial Floquet multipliers, by descending modulus.
  ComplexVector multipliers;
  // The collocation mesh, from 0 to 1, and the states at its nodes: (4 * intervals, variable).
  Vector mesh;
  Matrix nodes;
};

// An equilibrium or a periodic orbit.
struct Solution {
  Vector state;       // for an orbit, its mean over time
  Vector parameters;  // varied and fixed
  // The number of unstable eigenvalues or multipliers.
  int unstable_count = 0;
  // Set at a bifurcation point.
  std::optional<Kind> kind;
  // Of the critical mode, in radians per unit of time and of length.
  double frequency = kAbsent;
  double wavenumber = kAbsent;
  // The first Lyapunov coefficient at a Hopf point; negative if it is supercritical.
  double lyapunov = kAbsent;
  std::optional<Orbit> orbit;
};

struct Branch {
  const Solution& GetEndpoint(int end) const {
    return end == 0 ? solutions.front() : solutions.back();
  }

  std::vector<Solution> solutions;
  // At the first solution, and at the last.
  std::array<TerminationReason, 2> termination_reasons = {TerminationReason::kRangeEdge,
                                                          TerminationReason::kRangeEdge};
  // For a curve in two parameters, the kind of its points.
  std::optional<Kind> locus;
};

// Identifies Diagram::branches[branch].solutions[index].
struct SolutionIndex {
  bool operator==(const SolutionIndex&) const = default;

  int branch = 0;
  int index = 0;
};

struct Diagram {
  const Solution& at(SolutionIndex index) const {
    return branches[index.branch].solutions[index.index];
  }

  std::vector<Branch> branches;
  // Each bifurcation point, once.
  std::vector<SolutionIndex> points;
  // The search stopped at kMaxBranches.
  bool is_truncated = false;
};

}  // namespace onset::continuation
