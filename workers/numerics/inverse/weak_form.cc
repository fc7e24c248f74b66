#include "workers/numerics/inverse/weak_form.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/solvers/levenberg_marquardt.h"

namespace onset::inverse {
namespace {

constexpr int kMaxAttempts = 160;

// The data without gaps, and 0 for unobserved variables.
Field FillData(const Tile& tile) {
  Field field(tile.data.shape);
  for (int v = 0; v < field.row_count(); ++v) {
    std::ranges::copy(FillHiddenPixels(GetChannel(tile.data, v)).values, field.GetRow(v).begin());
  }
  return field;
}

// The basis for an unobserved variable, (image, pixel): a constant, each observed variable, that
// variable blurred at two scales, and its blurred square.
Matrix MakePredictors(const Tile& tile, const Field& filled) {
  Vector values(tile.pixel_count(), 1);
  const auto add = [&](const Matrix& image) {
    values.insert(values.end(), image.values.begin(), image.values.end());
  };
  for (int v = 0; v < filled.row_count(); ++v) {
    if (!tile.IsObserved(v)) continue;
    Matrix sharp = BlurImage(GetChannel(filled, v), 0.25 / tile.wavenumber);
    const double mean = ComputeMoments(sharp.values).mean;
    for (double& value : sharp.values) value = (value - mean) / tile.deviations[v];
    Matrix square = sharp;
    for (double& value : square.values) value *= value;
    add(sharp);
    add(BlurImage(sharp, 0.5 / tile.wavenumber));
    add(BlurImage(sharp, 1.1 / tile.wavenumber));
    add(BlurImage(square, 0.5 / tile.wavenumber));
  }
  return Matrix(values.size() / tile.pixel_count(), tile.pixel_count(), values);
}

// One tile's averaged equations, as a function of the unknowns followed by the coefficients of the
// predictors for each unobserved variable.
class WeakForm {
 public:
  WeakForm(const SteadyEquations& equations, const Tile& tile)
      : equations_(&equations),
        tile_(&tile),
        filled_(FillData(tile)),
        predictors_(MakePredictors(tile, filled_)),
        kernel_(MakeGaussianKernel(std::min(0.7 / tile.wavenumber, 6.0))),
        stride_(std::max<int>(1, kernel_.size() / 3)),
        weights_(AverageImage(tile.equation_mask)) {
    // An average that overlaps the edge of the equation mask does not cancel the noise.
    for (double& weight : weights_) weight = std::pow(weight, 8);
    const double norm = ComputeNorm(weights_) * std::pow(tile.wavenumber, 2);
    for (double& weight : weights_) weight /= norm;
  }

  int predictor_count() const { return predictors_.row_count; }

  Field MakeField(std::span<const double> point) const {
    Field field = filled_;
    size_t next = equations_->unknown_count();
    for (int v = 0; v < field.row_count(); ++v) {
      for (int i = 0; i < predictors_.row_count && !tile_->IsObserved(v) && next < point.size();
           ++i) {
        AddScaled(point[next++], predictors_.GetRow(i), field.GetRow(v));
      }
    }
    return field;
  }

  // Each variable's residuals have a length of about 1 if its source is zero.
  bool AppendResiduals(std::span<const double> point, Vector& residuals) const {
    const Vector parameters = equations_->InsertUnknowns(tile_->parameters, point);
    if (!equations_->IsAdmissible(parameters)) return false;
    const Field field = MakeField(point);
    const Field sources(field.shape, equations_->ComputeSources(field.values, parameters));
    for (int v = 0; v < field.row_count(); ++v) {
      Vector sums(tile_->pixel_count());
      ApplyTaps(MakeTaps(Stencil::kFivePoint, tile_->window.width, equations_->HasDiffusion(v)),
                field.GetRow(v), sources.GetRow(v), sums);
      // Noise can put a value outside a formula's domain, such as below 0 under a root.
      int undefined = 0;
      for (size_t i = 0; i < sums.size(); ++i) {
        undefined += std::isnan(sums[i]);
        sums[i] = std::isnan(sums[i]) ? 0 : sums[i] * tile_->equation_mask[i];
      }
      if (undefined > tile_->pixel_count() / 3) return false;
      const Vector averages = AverageImage(sums);
      const double scale = tile_->ComputeScale(field, v);
      for (size_t i = 0; i < averages.size(); ++i) {
        residuals.push_back(averages[i] * weights_[i] / scale);
      }
    }
    return true;
  }

 private:
  Vector AverageImage(std::span<const double> image) const {
    return ConvolveImage(image, tile_->window.width, kernel_, stride_).values;
  }

  const SteadyEquations* equations_;
  const Tile* tile_;
  Field filled_;
  Matrix predictors_;
  Vector kernel_;
  int stride_;
  Vector weights_;
};

struct Minimum {
  Vector point;
  Vector residuals;
  // The unexplained fraction of the squared Laplacian, averaged over tiles and variables.
  double cost = 0;
  // The norm of each column of the Jacobian.
  Vector sensitivities;
};

class Search {
 public:
  explicit Search(const Problem& problem) : problem_(problem) {
    for (const Tile& tile : problem.tiles) forms_.emplace_back(problem.equations, tile);
  }

  int hidden_count() const { return std::ranges::count(problem_.tiles[0].deviations, 0.0); }

  // The magnitudes are near 1, near products of the data's own scales, or anywhere, in turn.
  Vector DrawPoint(int attempt, Random& random) const {
    const Tile& tile = problem_.tiles[0];
    const Moments moments = ComputeMoments(tile.data.values);
    const double amplitude = std::hypot(moments.mean, moments.deviation);
    const double area = std::pow(problem_.equations.spacing() / tile.wavenumber, 2);
    const auto sign = [&](double positive) { return random.DrawUniform() < positive ? 1 : -1; };
    Vector point;
    for (const int parameter : problem_.equations.unknown()) {
      const double decades = attempt % 4 == 3 ? 5 : 1;
      double value = std::pow(10, random.DrawUniform(-decades, decades));
      const bool diffusive = IsInDiffusion(parameter);
      if (attempt % 4 == 1 || attempt % 4 == 2) {
        value *= diffusive ? std::pow(area, random.DrawIndex(2))
                           : std::pow(amplitude, random.DrawIndex(5) - 2) /
                                 std::pow(area, random.DrawIndex(2));
      }
      point.push_back(value * sign(diffusive ? 0.95 : 0.75));
    }
    for (int i = 0; i < hidden_count(); ++i) {
      const double level =
          (attempt % 3 == 2 ? 1 : amplitude) * std::pow(10, random.DrawUniform(-1, 1));
      point.push_back(attempt % 2 * level);
      point.push_back(sign(0.5) * level * random.DrawUniform(0.05, 0.4));
      point.resize(point.size() + forms_[0].predictor_count() - 2, 0.01 * point.back());
    }
    return point;
  }

  // Levenberg-Marquardt, in coordinates scaled by their sensitivities.
  std::optional<Minimum> MinimizeCost(const Vector& initial) const {
    using enum solvers::StepResult;
    std::optional<Minimum> current = EvaluatePoint(initial);
    if (!current) return current;
    int iteration_count = 0;
    const auto linearize = [&] {
      ++iteration_count;
      const Matrix jacobian = ComputeUnitJacobian(*current, initial);
      return std::pair(MultiplyMatrix(jacobian, TransposeMatrix(jacobian)),
                       MultiplyMatrix(jacobian, current->residuals));
    };
    const auto try_step = [&](const std::pair<Matrix, Vector>& equations, double damping) {
      auto [normal, gradient] = equations;
      for (int j = 0; j < normal.row_count; ++j) normal(j, j) += damping + 1e-10;
      const std::optional<Vector> step = SolveLinearSystem(std::move(normal), std::move(gradient));
      std::optional<Minimum> next = step ? TryStep(*current, *step) : std::nullopt;
      if (!next) return kRejected;
      // Near a cost of 1 the sources are negligible, and a small decrease is not convergence.
      const bool has_converged = current->cost - next->cost < 2e-3 * current->cost &&
                                 iteration_count > (next->cost < 0.1 ? 3 : 12);
      next->sensitivities = current->sensitivities;
      current = std::move(next);
      return has_converged ? kConverged : kAccepted;
    };
    double damping = 1e-2;
    solvers::MinimizeByLevenbergMarquardt({.max_iterations = 40, .termination_damping = 1e4},
                                          linearize, try_step, damping);
    return current;
  }

  Estimate MakeEstimate(const Vector& point) const {
    Estimate estimate;
    estimate.unknowns.assign(point.begin(), point.begin() + problem_.equations.unknown_count());
    for (size_t t = 0; t < forms_.size(); ++t) {
      estimate.fields.push_back(SmoothField(problem_.tiles[t], forms_[t].MakeField(point)));
    }
    return estimate;
  }

  static Field SmoothField(const Tile& tile, Field field) {
    for (int v = 0; v < field.row_count(); ++v) {
      if (!tile.IsObserved(v)) continue;
      const Matrix smooth = BlurImage(GetChannel(field, v), 0.25 / tile.wavenumber);
      std::ranges::copy(smooth.values, field.GetRow(v).begin());
    }
    return field;
  }

 private:
  bool IsInDiffusion(int parameter) const {
    const ReactionSystem& system = problem_.equations.system();
    return HasParameter(system, system.diffusion(), parameter);
  }

  std::optional<Minimum> EvaluatePoint(Vector point) const {
    Minimum current = {.point = std::move(point)};
    for (const WeakForm& form : forms_) {
      if (!form.AppendResiduals(current.point, current.residuals)) return std::nullopt;
    }
    current.cost = ComputeDot(current.residuals, current.residuals) /
                   (forms_.size() * problem_.equations.variable_count());
    if (!std::isfinite(current.cost)) return std::nullopt;
    return current;
  }

  // The residuals' derivatives by finite differences, (coordinate, residual), with rows of
  // length 1.
  Matrix ComputeUnitJacobian(Minimum& current, const Vector& initial) const {
    Matrix jacobian(current.point.size(), current.residuals.size());
    current.sensitivities.assign(jacobian.row_count, 0);
    for (int j = 0; j < jacobian.row_count; ++j) {
      Vector point = current.point;
      double step = 1e-6 * std::max(std::abs(point[j]), 1e-4 * std::abs(initial[j]));
      if (j >= problem_.equations.unknown_count() && step == 0) step = 1e-6 * initial[j + 1];
      if (step == 0) step = 1e-9;
      point[j] += step;
      std::optional<Minimum> perturbed = EvaluatePoint(point);
      if (!perturbed) continue;
      AddScaled(-1, current.residuals, perturbed->residuals);
      current.sensitivities[j] = ComputeNorm(perturbed->residuals) / step;
      if (current.sensitivities[j] != 0) {
        AddScaled(1 / ComputeNorm(perturbed->residuals), perturbed->residuals, jacobian.GetRow(j));
      }
    }
    return jacobian;
  }

  // Tries `step` linearly, which suits a coefficient, and in the logarithms of the unknowns, which
  // suits a divisor or a factor of a product. Returns nullopt if neither lowers the cost.
  std::optional<Minimum> TryStep(const Minimum& current, const Vector& step) const {
    std::optional<Minimum> best;
    for (const bool logarithmic : {false, true}) {
      Vector point = current.point;
      for (int j = 0; j < std::ssize(point); ++j) {
        if (current.sensitivities[j] == 0) continue;
        const double change = -step[j] / current.sensitivities[j];
        const bool unknown = j < problem_.equations.unknown_count() && point[j] != 0;
        if (unknown && (logarithmic || IsInDiffusion(problem_.equations.unknown()[j]))) {
          point[j] *= std::exp(std::clamp(change / point[j], -3.0, 3.0));
        } else {
          point[j] += change;
        }
      }
      std::optional<Minimum> trial = EvaluatePoint(point);
      if (trial && trial->cost < (best ? best->cost : current.cost)) best = std::move(trial);
    }
    return best;
  }

  const Problem& problem_;
  std::vector<WeakForm> forms_;
};

bool IsSameMinimum(const Minimum& a, const Minimum& b, int coordinate_count) {
  for (int j = 0; j < coordinate_count; ++j) {
    const double gap = std::abs(a.point[j] - b.point[j]);
    if (gap > 0.2 * std::abs(a.point[j]) && gap * std::abs(a.sensitivities[j]) > 0.02) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<std::vector<Estimate>> FindInitialEstimates(const Problem& problem,
                                                           const SearchOptions& options,
                                                           const Random& random) {
  const Search search(problem);
  const int unknowns = problem.equations.unknown_count();
  const int min_attempts = search.hidden_count() > 0 ? 48 : 4 + 2 * unknowns;
  std::vector<Minimum> minima;
  // Three attempts must agree on a low cost.
  const auto has_converged = [&] {
    return minima.size() >= 3 && minima[0].cost < 0.05 &&
           minima[2].cost < 1.1 * minima[0].cost + 1e-9;
  };
  for (int attempt = 0; attempt < kMaxAttempts && (attempt < min_attempts || !has_converged());
       ++attempt) {
    if (!options.progress(1.0 * attempt / kMaxAttempts)) return absl::CancelledError();
    Random stream = random.Fork(attempt);
    Vector initial = search.DrawPoint(attempt, stream);
    if (attempt / 2 % 2 == 0) {
      for (const auto& [index, value] : options.guesses) initial[index] = value;
    }
    if (std::optional<Minimum> minimum = search.MinimizeCost(initial)) minima.push_back(*minimum);
    std::ranges::sort(minima, {}, &Minimum::cost);
  }

  std::vector<Estimate> starts;
  std::vector<const Minimum*> chosen;
  const double slack = search.hidden_count() > 0 ? 10 : 2;
  for (const Minimum& minimum : minima) {
    if (minimum.cost > slack * minima[0].cost + 1e-3 || std::ssize(chosen) == options.max_starts)
      break;
    const auto same = [&](const Minimum* other) {
      return IsSameMinimum(*other, minimum, unknowns);
    };
    if (std::ranges::any_of(chosen, same)) continue;
    chosen.push_back(&minimum);
    starts.push_back(search.MakeEstimate(minimum.point));
  }
  return starts;
}

std::vector<Field> ExtendFields(const Problem& excerpt, const Estimate& estimate,
                                const Problem& problem) {
  std::vector<Field> fields;
  for (const Tile& tile : problem.tiles) {
    const auto sibling = std::ranges::find(excerpt.tiles, tile.pattern, &Tile::pattern);
    const int model = sibling == excerpt.tiles.end() ? 0 : sibling - excerpt.tiles.begin();
    Vector point = estimate.unknowns;
    for (int v = 0; v < tile.data.row_count(); ++v) {
      if (tile.IsObserved(v)) continue;
      const Tile& known = excerpt.tiles[model];
      const Vector coefficients =
          SolveLeastSquares(TransposeMatrix(MakePredictors(known, FillData(known))),
                            GetChannel(estimate.fields[model], v).values);
      point.insert(point.end(), coefficients.begin(), coefficients.end());
    }
    fields.push_back(Search::SmoothField(tile, WeakForm(problem.equations, tile).MakeField(point)));
  }
  return fields;
}

}  // namespace onset::inverse
