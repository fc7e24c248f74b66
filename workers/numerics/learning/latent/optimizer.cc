#include "workers/numerics/learning/latent/optimizer.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "workers/numerics/learning/latent/likelihood.h"
#include "workers/numerics/solvers/levenberg_marquardt.h"

namespace onset::learning {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr solvers::LevenbergMarquardtOptions kSolverOptions = {.max_iterations = 1,
                                                               .decrease_factor = 0.25,
                                                               .min_damping = 1e-9,
                                                               .increase_factor = 6,
                                                               .max_damping = 1e4,
                                                               .max_rejections = 8};

Eigen::Map<const VectorXd> MapVector(std::span<const double> values) {
  return {values.data(), std::ssize(values)};
}

MatrixXd AddDamping(MatrixXd matrix, double damping) {
  matrix.diagonal() *= 1 + damping;
  return matrix;
}

}  // namespace

// An arrowhead system: the shared coefficients, and a small block for each run.
struct LatentOptimizer::NormalEquations {
  struct RunBlock {
    // (effect, effect), (effect, shared) and (effect).
    MatrixXd information, coupling;
    VectorXd gradient;
  };

  MatrixXd information;
  VectorXd gradient;
  std::vector<RunBlock> runs;
};

LatentOptimizer::LatentOptimizer(LatentModel model, const std::vector<Recording>& recordings)
    : recordings_(recordings) {
  estimate_.effects =
      Matrix(static_cast<int>(recordings.size()), static_cast<int>(model.effect_deviations.size()));
  for (int run = 0; model.dimension > 1 && run < estimate_.effects.row_count; ++run) {
    const Recording& recording = recordings[run];
    const Vector local = ComputeRunCoefficients(model, recording, estimate_.effects.GetRow(run));
    estimate_.effects(run, kOffset) = recording.trend.intercept - local[kCentre];
    estimate_.effects(run, kOffsetSlope) =
        recording.trend.slope * recording.duration - local[kOffsetSlope];
  }
  estimate_.model = std::move(model);
  UpdateDataCost(estimate_);
}

void LatentOptimizer::UpdateDataCost(Estimate& estimate) const {
  estimate.data_cost = 0;
  for (size_t run = 0; run < recordings_.size(); ++run) {
    const Recording& recording = recordings_[run];
    const Vector local =
        ComputeRunCoefficients(estimate.model, recording, estimate.effects.GetRow(run));
    estimate.data_cost +=
        recording.weight * ComputeNegativeLogLikelihood(estimate.model, recording, local);
  }
}

double LatentOptimizer::ComputeObjective(const Estimate& estimate) const {
  double sum = 0;
  for (const auto& [row, column, mean, deviation] : free_coefficients_) {
    sum += std::pow((estimate.model.coefficients(row, column) - mean) / deviation, 2);
  }
  const auto deviations = MapVector(estimate.model.effect_deviations);
  for (size_t run = 0; run < recordings_.size(); ++run) {
    sum += recordings_[run].weight *
           MapVector(estimate.effects.GetRow(run)).cwiseQuotient(deviations).squaredNorm();
  }
  return estimate.data_cost + sum / 2;
}

LatentOptimizer::NormalEquations LatentOptimizer::BuildNormalEquations() const {
  const LatentModel& model = estimate_.model;
  const int shared_count = static_cast<int>(free_coefficients_.size());
  const int local_count = model.coefficients.row_count;
  const VectorXd precisions = MapVector(model.effect_deviations).array().square().inverse();
  NormalEquations equations{MatrixXd::Zero(shared_count, shared_count), VectorXd(shared_count)};
  for (int i = 0; i < shared_count; ++i) {
    const auto& [row, column, mean, deviation] = free_coefficients_[i];
    equations.information(i, i) = 1 / (deviation * deviation);
    equations.gradient[i] = (model.coefficients(row, column) - mean) / (deviation * deviation);
  }
  for (size_t run = 0; run < recordings_.size(); ++run) {
    const Recording& recording = recordings_[run];
    const std::span<const double> effects = estimate_.effects.GetRow(run);
    const LikelihoodDerivatives local = DifferentiateLikelihood(
        model, recording, ComputeRunCoefficients(model, recording, effects));
    const Eigen::Map<const MatrixXd> information(local.information.values.data(), local_count,
                                                 local_count);
    Vector parameters = recording.parameters;
    AddScaled(1, effects.subspan(kInstrumentEffectCount), parameters);
    // The derivatives of the run's coefficients by its effects: (effect, CoefficientIndex).
    MatrixXd chain = MatrixXd::Identity(std::ssize(effects), local_count);
    for (int j = 0; j < model.parameter_count(); ++j) {
      chain.row(kInstrumentEffectCount + j) =
          MapVector(MultiplyMatrix(model.coefficients, model.DifferentiateBasis(parameters, j)));
    }
    const double weight = recording.weight;
    const MatrixXd weighted = weight * chain.lazyProduct(information);
    NormalEquations::RunBlock& block = equations.runs.emplace_back();
    block.information = weighted.lazyProduct(chain.transpose());
    block.information.diagonal() += weight * precisions;
    block.gradient =
        weight * (chain * MapVector(local.gradient) + precisions.cwiseProduct(MapVector(effects)));
    block.coupling.resize(std::ssize(effects), shared_count);
    const Vector basis = model.EvaluateBasis(parameters);
    for (int i = 0; i < shared_count; ++i) {
      const FreeCoefficient& a = free_coefficients_[i];
      block.coupling.col(i) = basis[a.column] * weighted.col(a.row);
      equations.gradient[i] += weight * basis[a.column] * local.gradient[a.row];
      for (int j = 0; j < shared_count; ++j) {
        const FreeCoefficient& b = free_coefficients_[j];
        equations.information(j, i) +=
            weight * basis[a.column] * basis[b.column] * information(b.row, a.row);
      }
    }
  }
  return equations;
}

LatentOptimizer::Estimate LatentOptimizer::TakeStep(const NormalEquations& equations,
                                                    double damping) const {
  MatrixXd reduced = AddDamping(equations.information, damping);
  VectorXd gradient = equations.gradient;
  // A variance that hardly matters has almost no information, and its logarithm would overshoot.
  for (int i = 0; i < gradient.size(); ++i) {
    if (IsLogVariance(free_coefficients_[i].row)) reduced(i, i) += std::abs(gradient[i]);
  }
  std::vector<Eigen::LLT<MatrixXd>> factors;
  for (const NormalEquations::RunBlock& block : equations.runs) {
    const auto& factor = factors.emplace_back(AddDamping(block.information, damping));
    const MatrixXd solved = factor.solve(block.coupling);
    reduced.noalias() -= block.coupling.transpose() * solved;
    gradient.noalias() -= solved.transpose() * block.gradient;
  }
  const VectorXd step = reduced.llt().solve(gradient);
  Estimate next = estimate_;
  for (int i = 0; i < step.size(); ++i) {
    next.model.coefficients(free_coefficients_[i].row, free_coefficients_[i].column) -= step[i];
  }
  for (int run = 0; run < next.effects.row_count; ++run) {
    const NormalEquations::RunBlock& block = equations.runs[run];
    Eigen::Map<VectorXd>(next.effects.GetRow(run).data(), next.effects.column_count) -=
        factors[run].solve(block.gradient - block.coupling * step);
  }
  UpdateDataCost(next);
  return next;
}

double LatentOptimizer::Iterate() {
  const NormalEquations equations = BuildNormalEquations();
  const int effect_count = estimate_.effects.column_count;
  determined_fractions_.assign(effect_count, 0);
  for (size_t run = 0; run < recordings_.size(); ++run) {
    const double weight = recordings_[run].weight;
    const MatrixXd covariance =
        equations.runs[run].information.llt().solve(MatrixXd::Identity(effect_count, effect_count));
    for (int i = 0; i < effect_count; ++i) {
      const double prior_variance = std::pow(estimate_.model.effect_deviations[i], 2);
      determined_fractions_[i] +=
          (1 - weight * covariance(i, i) / prior_variance) / estimate_.effects.row_count;
    }
  }
  const double objective = ComputeObjective();
  const auto try_step = [&](const NormalEquations* linearization, double damping) {
    Estimate next = TakeStep(*linearization, damping);
    if (!(objective - ComputeObjective(next) > 0)) return solvers::StepResult::kRejected;
    estimate_ = std::move(next);
    return solvers::StepResult::kAccepted;
  };
  const solvers::Summary summary = solvers::MinimizeByLevenbergMarquardt(
      kSolverOptions, [&] { return &equations; }, try_step, damping_);
  return summary.iteration_count > 0 ? objective - ComputeObjective() : 0;
}

// The polynomial's own error resembles a gain or a parameter error, but it is similar in runs with
// similar parameters. So those variances come from differences between successive runs, and from
// replicates alone if there are enough.
double LatentOptimizer::ComputeMeanSquare(int effect) const {
  const Matrix& effects = estimate_.effects;
  Vector all, neighbours, replicates;
  for (int run = 0; run < effects.row_count; ++run) {
    all.push_back(std::pow(effects(run, effect), 2));
    if (run == 0) continue;
    neighbours.push_back(std::pow(effects(run, effect) - effects(run - 1, effect), 2) / 2);
    if (recordings_[run].parameters == recordings_[run - 1].parameters) {
      replicates.push_back(neighbours.back());
    }
  }
  if (effect < kLogGain || neighbours.empty()) return statistics::ComputeMean(all);
  return statistics::ComputeMean(4 * replicates.size() >= all.size() ? replicates : neighbours);
}

void LatentOptimizer::UpdateEffectDeviations(const Vector& minima, const Vector& maxima) {
  for (int i = 0; i < estimate_.effects.column_count; ++i) {
    if (!(determined_fractions_[i] > 1e-7)) continue;
    estimate_.model.effect_deviations[i] = std::clamp(
        std::sqrt(ComputeMeanSquare(i) / determined_fractions_[i]), minima[i], maxima[i]);
  }
}

Vector LatentOptimizer::Serialize() const {
  Vector values = {damping_};
  for (const Vector* part : {&estimate_.model.coefficients.values,
                             &estimate_.model.effect_deviations, &estimate_.effects.values}) {
    values.insert(values.end(), part->begin(), part->end());
  }
  return values;
}

bool LatentOptimizer::Restore(const Vector& values) {
  if (values.size() != Serialize().size()) return false;
  damping_ = values[0];
  auto next = values.begin() + 1;
  for (Vector* part : {&estimate_.model.coefficients.values, &estimate_.model.effect_deviations,
                       &estimate_.effects.values}) {
    next = std::ranges::copy_n(next, std::ssize(*part), part->begin()).in;
  }
  UpdateDataCost(estimate_);
  return true;
}

}  // namespace onset::learning
