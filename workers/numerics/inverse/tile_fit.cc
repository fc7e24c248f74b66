#include "workers/numerics/inverse/tile_fit.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onset::inverse {
namespace {

// A relative shift that keeps the matrix positive definite if a hidden pixel is undetermined.
constexpr double kDiagonalShift = 1e-13;
constexpr double kGapDamping = 1000;
constexpr int kMaxFieldChordSteps = 5;

Vector MultiplyElements(std::span<const double> a, std::span<const double> b) {
  Vector product(a.size());
  for (size_t i = 0; i < a.size(); ++i) product[i] = a[i] * b[i];
  return product;
}

void AddProduct(std::span<const double> a, std::span<const double> b, std::span<double> sums) {
  for (size_t i = 0; i < a.size(); ++i) sums[i] += a[i] * b[i];
}

// The `index`th run of `size` values.
template <typename Values>
auto GetSlice(Values& values, size_t index, size_t size) {
  return std::span(values).subspan(index * size, size);
}

}  // namespace

void ReducedModel::Add(const ReducedModel& other) {
  cost += other.cost;
  equation_count += other.equation_count;
  AddScaled(1, other.gradient, gradient);
  AddScaled(1, other.curvature.values, curvature.values);
  AddScaled(1, other.information.values, information.values);
  AddScaled(1, other.leverage, leverage);
}

TileFit::TileFit(const SteadyEquations& equations, const Tile& tile, Stencil stencil,
                 double penalty_weight)
    : equations_(&equations),
      tile_(&tile),
      penalty_weight_(penalty_weight),
      variable_count_(equations.variable_count()),
      pixel_count_(tile.pixel_count()),
      size_(variable_count_ * pixel_count_),
      precision_(size_) {
  for (int v = 0; v < variable_count_; ++v) {
    taps_.push_back(MakeTaps(stencil, tile.window.width, equations.HasDiffusion(v)));
    const int radius = taps_[v].back().offset;
    const int coupling = stencil == Stencil::kFivePoint ? 0 : variable_count_ - 1;
    bandwidth_ = std::max(bandwidth_, 2 * radius * variable_count_ + coupling);
    if (!tile.IsObserved(v)) continue;
    for (int i = v * pixel_count_; i < (v + 1) * pixel_count_; ++i) {
      if (!std::isnan(tile.data.values[i])) precision_[i] = 1 / tile.noise[v];
    }
  }
}

Vector TileFit::ComputeWeights(const Field& field) const {
  Vector weights(size_);
  for (int v = 0; v < variable_count_; ++v) {
    const double laplacian = tile_->wavenumber * tile_->wavenumber * tile_->ComputeScale(field, v);
    AddScaled(penalty_weight_ / laplacian, tile_->equation_mask,
              GetSlice(weights, v, pixel_count_));
  }
  return weights;
}

Vector TileFit::EvaluateEquations(std::span<const double> weights, std::span<const double> states,
                                  std::span<const double> sources) const {
  Vector sums(size_);
  for (int v = 0; v < variable_count_; ++v) {
    ApplyTaps(taps_[v], states.empty() ? states : GetSlice(states, v, pixel_count_),
              GetSlice(sources, v, pixel_count_), GetSlice(sums, v, pixel_count_));
  }
  for (int i = 0; i < size_; ++i) sums[i] = weights[i] == 0 ? 0 : sums[i] * weights[i];
  return sums;
}

Vector TileFit::ComputeResidual(const Field& field, std::span<const double> unknowns,
                                std::span<const double> weights) const {
  const Vector parameters = equations_->InsertUnknowns(tile_->parameters, unknowns);
  return EvaluateEquations(weights, field.values,
                           equations_->ComputeSources(field.values, parameters));
}

Vector TileFit::ComputeDataError(const Field& field) const {
  Vector error(size_);
  for (int i = 0; i < size_; ++i) {
    if (precision_[i] > 0) error[i] = precision_[i] * (field.values[i] - tile_->data.values[i]);
  }
  return error;
}

double TileFit::ComputeCost(const Field& field, std::span<const double> unknowns) const {
  const Vector error = ComputeDataError(field);
  const Vector residual = ComputeResidual(field, unknowns, ComputeWeights(field));
  const double cost = ComputeDot(error, error) + ComputeDot(residual, residual);
  const bool is_admissible =
      equations_->IsAdmissible(equations_->InsertUnknowns(tile_->parameters, unknowns));
  return is_admissible && std::isfinite(cost) ? cost : std::numeric_limits<double>::infinity();
}

std::span<const double> TileFit::GetDerivative(int source, int input) const {
  return GetSlice(derivatives_.values, input * variable_count_ + source, pixel_count_);
}

Vector TileFit::ApplyJacobian(std::span<const double> step) const {
  Vector sources(size_);
  for (int s = 0; s < variable_count_; ++s) {
    for (int v = 0; v < variable_count_; ++v) {
      AddProduct(GetDerivative(s, v), GetSlice(step, v, pixel_count_),
                 GetSlice(sources, s, pixel_count_));
    }
  }
  return EvaluateEquations(weights_, step, sources);
}

Vector TileFit::ApplyTranspose(std::span<const double> residual) const {
  const Vector weighted = MultiplyElements(weights_, residual);
  Vector result(size_);
  for (int s = 0; s < variable_count_; ++s) {
    const int margin = taps_[s].back().offset;
    const auto inner =
        GetSlice(weighted, s, pixel_count_).subspan(margin, pixel_count_ - 2 * margin);
    Vector scattered(pixel_count_);
    for (const auto [offset, state, source] : taps_[s]) {
      AddScaled(state, inner, GetSlice(result, s, pixel_count_).subspan(margin + offset));
      if (source != 0) AddScaled(source, inner, std::span(scattered).subspan(margin + offset));
    }
    for (int v = 0; v < variable_count_; ++v)
      AddProduct(GetDerivative(s, v), scattered, GetSlice(result, v, pixel_count_));
  }
  return result;
}

Vector TileFit::ComputeGradient(const Field& field, std::span<const double> residual) const {
  Vector gradient = ApplyTranspose(residual);
  AddProduct(precision_, ComputeDataError(field), gradient);
  return gradient;
}

// The matrix is A'A + precision² + damping, with the variables of each pixel side by side.
bool TileFit::FactorMatrix() {
  factor_.reset();
  BandMatrix& matrix = factor_.emplace(size_, bandwidth_);
  std::vector<std::pair<int, double>> row;
  for (int pixel = 0; pixel < pixel_count_; ++pixel) {
    if (tile_->equation_mask[pixel] == 0) continue;
    for (int s = 0; s < variable_count_; ++s) {
      row.clear();
      for (const auto [offset, state, source] : taps_[s]) {
        for (int v = 0; v < variable_count_; ++v) {
          if (v != s && source == 0) continue;
          const double entry = (v == s ? state : 0) + source * GetDerivative(s, v)[pixel + offset];
          row.emplace_back((pixel + offset) * variable_count_ + v,
                           weights_[s * pixel_count_ + pixel] * entry);
        }
      }
      for (size_t i = 0; i < row.size(); ++i) {
        for (size_t j = 0; j <= i; ++j) {
          matrix(row[i].first, row[j].first) += row[i].second * row[j].second;
        }
      }
    }
  }
  for (int i = 0; i < size_; ++i) {
    const int index = i % pixel_count_ * variable_count_ + i / pixel_count_;
    double& diagonal = matrix(index, index);
    diagonal += kDiagonalShift * diagonal + precision_[i] * precision_[i] + damping_[i];
  }
  return matrix.Factor();
}

void TileFit::SolveSystems(std::span<Vector> vectors) const {
  Matrix packed(vectors.size(), factor_->padded_size());
  const auto for_each_entry = [&](auto visit) {
    for (int k = 0; k < packed.row_count; ++k) {
      for (int v = 0; v < variable_count_; ++v) {
        for (int i = 0; i < pixel_count_; ++i) {
          visit(vectors[k][v * pixel_count_ + i], packed(k, i * variable_count_ + v));
        }
      }
    }
  };
  for_each_entry([](double entry, double& slot) { slot = entry; });
  factor_->Solve(packed.values);
  for_each_entry([](double& entry, double slot) { entry = slot; });
}

std::optional<ReducedModel> TileFit::Linearize(const Field& field, std::span<const double> unknowns,
                                               double damping) {
  field_ = field;
  scale_gradient_.assign(unknowns.size(), 0);
  weights_ = ComputeWeights(field);
  derivatives_ = equations_->ComputeDerivatives(
      field.values, equations_->InsertUnknowns(tile_->parameters, unknowns));
  damping_.assign(size_, 0);
  for (int v = 0; v < variable_count_; ++v) {
    // An unobserved variable must respond to the unknowns, so its damping is lower than a gap's.
    const double pixel_damping = (tile_->IsObserved(v) ? kGapDamping : 1) * damping /
                                 std::pow(tile_->ComputeScale(field, v), 2);
    for (int i = v * pixel_count_; i < (v + 1) * pixel_count_; ++i) {
      if (precision_[i] == 0) damping_[i] = pixel_damping;
    }
  }
  if (!FactorMatrix()) return std::nullopt;

  std::vector<Vector> columns = {ComputeResidual(field, unknowns, weights_)};
  steps_ = {ComputeGradient(field, columns[0])};
  for (size_t j = 0; j < unknowns.size(); ++j) {
    columns.push_back(EvaluateEquations(weights_, {}, derivatives_.GetRow(variable_count_ + j)));
    steps_.push_back(ApplyTranspose(columns.back()));
  }
  SolveSystems(steps_);
  ReducedModel model = EliminateField(std::move(columns));
  if (!std::isfinite(model.cost + ComputeNorm(model.curvature.values))) return std::nullopt;
  return model;
}

// `columns` holds r and then ∂r/∂p for each unknown. The Schur complement is formed from their
// residuals after the field's steps, since the usual difference of large terms would lose the small
// eigenvalues that decide identifiability.
ReducedModel TileFit::EliminateField(std::vector<Vector> columns) {
  const int count = equations_->unknown_count();
  ReducedModel model(count);
  model.equation_count = variable_count_ * ComputeDot(tile_->equation_mask, tile_->equation_mask);
  for (int j = 0; j < count; ++j) {
    model.leverage[j] = std::pow(ComputeNorm(columns[1 + j]) / penalty_weight_, 2);
  }
  std::vector<Vector> errors(1 + count, Vector(size_));
  errors[0] = ComputeDataError(field_);
  const Vector residual = columns[0];
  for (int j = 0; j <= count; ++j) {
    AddScaled(-1, ApplyJacobian(steps_[j]), columns[j]);
    AddScaled(-1, MultiplyElements(precision_, steps_[j]), errors[j]);
  }
  const auto inner = [&](int i, int j) {
    return ComputeDot(errors[i], errors[j]) + ComputeDot(columns[i], columns[j]);
  };
  model.cost = inner(0, 0);
  for (int i = 0; i < count; ++i) {
    const Vector damped = MultiplyElements(damping_, steps_[1 + i]);
    model.gradient[i] = inner(1 + i, 0) + ComputeDot(damped, steps_[0]);
    for (int j = 0; j <= i; ++j) {
      model.information(i, j) = model.information(j, i) = inner(1 + i, 1 + j);
      model.curvature(i, j) = model.curvature(j, i) =
          model.information(i, j) + ComputeDot(damped, steps_[1 + j]);
    }
  }
  for (int v = 0; v < variable_count_; ++v) {
    if (!tile_->IsObserved(v)) EliminateScale(v, residual, columns, errors, model);
  }
  AddScaled(1, scale_gradient_, model.gradient);
  return model;
}

// The equation of an unobserved variable is weighted by that variable's own scale, or shrinking it
// would lower the cost. So the scale's response to the unknowns belongs in the gradient, and the
// norm of the equation's residual carries no information about them.
void TileFit::EliminateScale(int variable, const Vector& residual,
                             const std::vector<Vector>& columns, const std::vector<Vector>& errors,
                             ReducedModel& model) {
  Vector centred(field_.GetRow(variable).begin(), field_.GetRow(variable).end());
  const double mean = ComputeMoments(centred).mean;
  for (double& value : centred) value -= mean;
  const double remainder = std::pow(ComputeNorm(GetSlice(columns[0], variable, pixel_count_)), 2);

  // A change of the weight, treated as one more unknown and eliminated.
  Vector column(size_);
  AddScaled(1, GetSlice(residual, variable, pixel_count_),
            GetSlice(column, variable, pixel_count_));
  Vector step = ApplyTranspose(column);
  SolveSystems({&step, 1});
  AddScaled(-1, ApplyJacobian(step), column);
  const Vector error = MultiplyElements(precision_, step);
  const double diagonal = ComputeDot(column, column) + ComputeDot(error, error);
  Vector coupling;
  for (size_t j = 0; j < scale_gradient_.size(); ++j) {
    coupling.push_back(ComputeDot(column, columns[1 + j]) - ComputeDot(error, errors[1 + j]));
    scale_gradient_[j] += remainder *
                          ComputeDot(centred, GetSlice(steps_[1 + j], variable, pixel_count_)) /
                          ComputeDot(centred, centred);
  }
  for (size_t j = 0; j < coupling.size() && diagonal > 0; ++j) {
    AddScaled(-coupling[j] / diagonal, coupling, model.information.GetRow(j));
  }
}

Field TileFit::StepField(double fraction) const {
  Field field = field_;
  AddScaled(-fraction, steps_[0], field.values);
  return field;
}

Vector TileFit::ComputeReducedGradient(const Field& field, std::span<const double> unknowns) const {
  const Vector residual = ComputeResidual(field, unknowns, weights_);
  const Vector field_gradient = ComputeGradient(field, residual);
  Vector gradient = scale_gradient_;
  for (size_t j = 0; j < gradient.size(); ++j) {
    gradient[j] +=
        ComputeDot(EvaluateEquations(weights_, {}, derivatives_.GetRow(variable_count_ + j)),
                   residual) -
        ComputeDot(steps_[1 + j], field_gradient);
  }
  return gradient;
}

double TileFit::UpdateField(std::span<const double> from, std::span<const double> to,
                            double tolerance, Field& field) {
  for (size_t j = 0; j < to.size(); ++j) AddScaled(from[j] - to[j], steps_[1 + j], field.values);
  double cost = ComputeCost(field, to);
  if (!std::isfinite(cost) || !(factor_ || FactorMatrix())) return cost;
  for (int chord = 0; chord < kMaxFieldChordSteps; ++chord) {
    Vector step = ComputeGradient(field, ComputeResidual(field, to, weights_));
    SolveSystems({&step, 1});
    Field corrected = field;
    AddScaled(-1, step, corrected.values);
    const double corrected_cost = ComputeCost(corrected, to);
    const double decrease = cost - corrected_cost;
    if (!(decrease > 0)) break;
    field = std::move(corrected);
    cost = corrected_cost;
    if (decrease < tolerance) break;
  }
  return cost;
}

}  // namespace onset::inverse
