#include "workers/numerics/inverse/problem.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "base/status.h"
#include "workers/numerics/inverse/design/texture.h"

namespace onset::inverse {
namespace {

// The cost of a tile grows as side^4, and the fraction of its pixels on the edge falls as 1 / side.
constexpr int kMaxTileSide = 64;
constexpr double kMinContrast = 0.02;
constexpr int kMinPixels = (Problem::kMinSide - 2) * (Problem::kMinSide - 2);
constexpr int kExcerptTiles = 4;

// The equations are imposed at scattered hidden pixels but not in masked regions: they may not hold
// there, and the continuation is ill-posed. A masked region is a gap too wide to occur by chance.
Vector MakeEquationMask(const Field& data) {
  const int height = data.shape[1];
  const int width = data.shape[2];
  Vector visible(data.row_size());
  for (size_t i = 0; i < data.values.size(); ++i) {
    if (!std::isnan(data.values[i])) visible[i % visible.size()] = 1;
  }
  const double hidden = 1 - ComputeMoments(visible).mean;
  int side = 5;
  while (side < 9 && std::pow(hidden, side * side) > 1e-3) side += 2;
  Matrix cores = ConvolveImage(visible, width, Vector(side, 1));
  for (double& count : cores.values) count = count == 0;
  Matrix imposed = ConvolveImage(cores.values, width, Vector(side + 2, 1));
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      imposed(y, x) = imposed(y, x) == 0 && y > 0 && x > 0 && y < height - 1 && x < width - 1;
    }
  }
  return imposed.values;
}

void AddTiles(const Pattern& pattern, int index, std::vector<Tile>& tiles) {
  Tile tile = {.pattern = index, .parameters = pattern.parameters};
  int patterned = 0;
  for (int v = 0; v < pattern.values.row_count(); ++v) {
    const Moments moments = ComputeMoments(pattern.values.GetRow(v));
    tile.deviations.push_back(moments.deviation);
    if (tile.wavenumber > 0) continue;
    const Texture texture = MeasureTexture(GetChannel(pattern.values, v));
    if (texture.type == PatternType::kNone) continue;
    tile.wavenumber = 2 * std::numbers::pi / texture.wavelength;
    patterned = v;
  }
  const auto observed = [](double deviation) { return deviation > 0; };
  if (tile.wavenumber == 0 ||
      !(tiles.empty() ||
        std::ranges::equal(tile.deviations, tiles[0].deviations, {}, observed, observed))) {
    return;
  }
  tile.noise = tile.deviations;

  const int height = pattern.values.shape[1];
  const int width = pattern.values.shape[2];
  const Field smooth(
      {1, height, width},
      BlurImage(GetChannel(pattern.values, patterned), 0.5 / tile.wavenumber).values);
  const double deviation = ComputeMoments(smooth.values).deviation;
  const int rows = CountTiles(height);
  const int columns = CountTiles(width);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) {
      const int top = i * height / rows;
      const int left = j * width / columns;
      tile.window = {top, left, (i + 1) * height / rows - top, (j + 1) * width / columns - left};
      tile.data = CropField(pattern.values, tile.window);
      tile.equation_mask = MakeEquationMask(tile.data);
      tile.contrast =
          std::pow(ComputeMoments(CropField(smooth, tile.window).values).deviation / deviation, 2);
      const int64_t visible = ComputeMoments(tile.data.GetRow(patterned)).count;
      if (tile.contrast >= kMinContrast &&
          std::min<double>(visible, ComputeDot(tile.equation_mask, tile.equation_mask)) >=
              kMinPixels) {
        tiles.push_back(tile);
      }
    }
  }
}

}  // namespace

SteadyEquations::SteadyEquations(const ReactionSystem& system, std::vector<int> unknown,
                                 double spacing)
    : system_(&system), unknown_(std::move(unknown)), spacing_(spacing) {
  using formula::Op;
  formula::Graph graph = system.graph();
  const auto diffuses = [&](formula::Expression coefficient) {
    return !graph.IsConstant(coefficient, 0);
  };
  const int first = std::ranges::find_if(system.diffusion(), diffuses) - system.diffusion().begin();
  std::vector<formula::Expression> sources;
  std::vector<int> inputs;
  for (int v = 0; v < variable_count(); ++v) {
    reference_variables_.push_back(diffuses(system.diffusion()[v]) ? v : first);
    const formula::Expression factor =
        graph.AddOp(Op::kDivide, graph.AddConstant(spacing * spacing),
                    system.diffusion()[reference_variables_[v]]);
    sources.push_back(graph.AddOp(Op::kMultiply, system.rates()[v], factor));
    inputs.push_back(v);
  }
  for (const int parameter : unknown_) inputs.push_back(variable_count() + parameter);
  std::vector<formula::Expression> derivatives;
  for (const int input : inputs) {
    for (const formula::Expression source : sources) {
      derivatives.push_back(graph.AddDerivative(source, input));
    }
  }
  sources_ = formula::Tape(graph, sources);
  derivatives_ = formula::Tape(graph, derivatives);
}

Vector SteadyEquations::InsertUnknowns(Vector parameters, std::span<const double> unknowns) const {
  for (int j = 0; j < unknown_count(); ++j) parameters[unknown_[j]] = unknowns[j];
  return parameters;
}

bool SteadyEquations::IsAdmissible(std::span<const double> parameters) const {
  const Vector diffusion = system_->ComputeDiffusion(parameters);
  for (int v = 0; v < variable_count(); ++v) {
    if (HasDiffusion(v) && !(diffusion[v] > 0)) return false;
  }
  return true;
}

Vector SteadyEquations::ComputeSources(std::span<const double> states,
                                       std::span<const double> parameters) const {
  Vector sources(states.size());
  sources_.EvaluateBatch(states.size() / variable_count(), states, parameters, sources);
  return sources;
}

Array<double> SteadyEquations::ComputeDerivatives(std::span<const double> states,
                                                  std::span<const double> parameters) const {
  const int64_t points = std::ssize(states) / variable_count();
  Array<double> derivatives({variable_count() + unknown_count(), variable_count(), points});
  derivatives_.EvaluateBatch(points, states, parameters, derivatives.values);
  return derivatives;
}

int Tile::FindObservedVariable() const {
  return std::ranges::find_if(deviations, [](double deviation) { return deviation > 0; }) -
         deviations.begin();
}

double Tile::ComputeScale(const Field& field, int variable) const {
  return IsObserved(variable)
             ? deviations[variable]
             : ComputeMoments(field.GetRow(variable)).deviation / std::sqrt(contrast);
}

bool HasParameter(const ReactionSystem& system, std::span<const formula::Expression> formulas,
                  int parameter) {
  return std::ranges::any_of(formulas, [&](formula::Expression formula) {
    return system.graph().DependsOn(formula, system.state_size() + parameter);
  });
}

absl::Status ValidateSystem(const ReactionSystem& system, std::span<const int> unknown) {
  if (!system.has_diffusion()) {
    return MakeInvalidArgumentError(
        "system: it has no diffusion, so it makes no pattern; give `diffusion`");
  }
  if (system.state_size() > Problem::kMaxVariables) {
    return MakeInvalidArgumentError("system: has {} variables; expected at most {} for inference",
                                    system.state_size(), Problem::kMaxVariables);
  }
  if (unknown.empty() || unknown.size() > Problem::kMaxUnknowns) {
    return MakeInvalidArgumentError("unknown: names {} parameters; expected 1 to {}",
                                    unknown.size(), Problem::kMaxUnknowns);
  }
  return absl::OkStatus();
}

int64_t CountTiles(int64_t side) { return (side + kMaxTileSide - 1) / kMaxTileSide; }

Problem MakeProblem(SteadyEquations equations, std::span<const Pattern> patterns) {
  Problem problem = {.equations = std::move(equations)};
  for (size_t i = 0; i < patterns.size(); ++i) AddTiles(patterns[i], i, problem.tiles);
  return problem;
}

Problem MakeExcerpt(const Problem& problem) {
  const auto score = [](const Tile* tile) {
    // A contrast far above 1 is more likely an artefact than a pattern.
    return ComputeMoments(tile->data.values).count * std::min(tile->contrast, 1 / tile->contrast);
  };
  std::map<int, const Tile*> best_tiles;
  for (const Tile& tile : problem.tiles) {
    const Tile*& best = best_tiles[tile.pattern];
    if (best == nullptr || score(&tile) > score(best)) best = &tile;
  }
  Problem excerpt = {.equations = problem.equations};
  const int count = std::min<int>(kExcerptTiles, best_tiles.size());
  for (int i = 0; i < count; ++i) {
    excerpt.tiles.push_back(*std::next(best_tiles.begin(), i * best_tiles.size() / count)->second);
  }
  return excerpt;
}

}  // namespace onset::inverse
