// The inverse problem: find parameters for which the patterns are steady states of the equations.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "workers/numerics/inverse/image.h"
#include "workers/numerics/model/reaction_system.h"

namespace onset::inverse {

struct Pattern {
  // NaN where a pixel is hidden, and throughout a variable that is not observed.
  Field values;
  // One for each parameter of the system. Those of the unknowns are never read.
  Vector parameters;
};

// A steady state obeys Δu + g(u, p) = 0, with the source g = f/D and lengths in pixels. In this
// form, scaling all terms down does not lower the residual. A variable without diffusion has no Δu,
// and uses the D of the first variable with diffusion.
class SteadyEquations {
 public:
  // `unknown` holds parameter indices. `system` must outlive this object.
  SteadyEquations(const ReactionSystem& system, std::vector<int> unknown, double spacing);

  const ReactionSystem& system() const { return *system_; }
  const std::vector<int>& unknown() const { return unknown_; }
  int unknown_count() const { return std::ssize(unknown_); }
  int variable_count() const { return system_->state_size(); }
  double spacing() const { return spacing_; }
  // The variable whose diffusion coefficient divides the rate of `variable`.
  int GetReferenceVariable(int variable) const { return reference_variables_[variable]; }
  bool HasDiffusion(int variable) const { return GetReferenceVariable(variable) == variable; }

  // Returns `parameters` with entry unknown()[j] set to unknowns[j].
  Vector InsertUnknowns(Vector parameters, std::span<const double> unknowns) const;
  // Whether every variable that diffuses has a positive coefficient.
  bool IsAdmissible(std::span<const double> parameters) const;

  // `states` is (variable, point), and so is the result.
  Vector ComputeSources(std::span<const double> states, std::span<const double> parameters) const;
  // The derivatives of the sources with respect to each variable and then each unknown: (variable +
  // unknown, source, point).
  Array<double> ComputeDerivatives(std::span<const double> states,
                                   std::span<const double> parameters) const;

 private:
  const ReactionSystem* system_;
  std::vector<int> unknown_;
  double spacing_;
  std::vector<int> reference_variables_;
  formula::Tape sources_;
  formula::Tape derivatives_;
};

// A part of a pattern. The equations hold inside a tile and nothing is assumed at its edge, so the
// pattern may have any boundary or be a crop, and tiles are coupled by the parameters alone.
struct Tile {
  int pattern = 0;
  Window window;
  Field data;
  Vector parameters;
  // (row, column): 1 where the equations are imposed; 0 at the edge and near masked regions.
  Vector equation_mask;
  // Of the whole pattern: its wavenumber, in radians per pixel, and the standard deviation of each
  // variable, or 0 if it is not observed.
  double wavenumber = 0;
  Vector deviations;
  // The tile's variance divided by the pattern's, after smoothing.
  double contrast = 0;
  // For each variable, the noise level that divides its residual, up to a common factor.
  Vector noise;

  int pixel_count() const { return window.height * window.width; }
  bool IsObserved(int variable) const { return deviations[variable] > 0; }
  int FindObservedVariable() const;
  // The standard deviation of `variable`: from the data if it is observed, else from `field`.
  double ComputeScale(const Field& field, int variable) const;
};

struct Problem {
  static constexpr int kMinSide = 12;
  static constexpr int kMaxVariables = 6;
  static constexpr int kMaxUnknowns = 32;

  SteadyEquations equations;
  // Empty if the data show no pattern.
  std::vector<Tile> tiles;
};

// Whether any of `formulas`, which belong to `system`, depends on `parameter`.
bool HasParameter(const ReactionSystem& system, std::span<const formula::Expression> formulas,
                  int parameter);

// Checks the limits of inference. An error message starts with the invalid key.
absl::Status ValidateSystem(const ReactionSystem& system, std::span<const int> unknown);

// The number of tiles along `side` pixels.
int64_t CountTiles(int64_t side);

// Splits `patterns` into tiles. Omits tiles that are blank or nearly all hidden, and patterns whose
// observed variables differ from those of the first.
Problem MakeProblem(SteadyEquations equations, std::span<const Pattern> patterns);

// `problem` restricted to the most informative tile of each of up to 4 patterns.
Problem MakeExcerpt(const Problem& problem);

}  // namespace onset::inverse
