#include "workers/numerics/inverse/inference.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "workers/numerics/inverse/design/wavelength_selection.h"

namespace onset::inverse {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A candidate within this chi-square of the best estimate is plausible.
constexpr double kMaxChiSquare = 9;
// Stencils fit different parts of the noise, which widens their cost differences by this factor.
constexpr double kStencilSpread = 4;
// The chi-square by which another stencil must beat the five-point one, which verification uses.
constexpr double kStencilMargin = 4;

// A residual below kMinNoise is discretisation error, and one below kRounding is rounding error.
constexpr double kMinNoise = 1e-4;
constexpr double kRounding = 1e-7;

// A higher penalty weight that needs more iterations than this does not suit the data.
constexpr int kMaxPenaltyIterations = 12;

// Whether `residual` is noise, of which at most `fraction` is structured.
bool IsNoise(const ResidualSummary& residual, double fraction) {
  return residual.total > kMinNoise && residual.structured <= fraction * residual.total;
}

NoiseResponse ScaleResponse(NoiseResponse response, double factor) {
  for (double& value : response.information.values) value *= factor;
  return response;
}

// Expresses the cost of a candidate relative to the best estimate as a chi-square.
class ChiSquareComparator {
 public:
  ChiSquareComparator(const Problem& problem, const Estimate& best)
      : residual_(SummarizeResiduals(problem, best)),
        stencil_(best.stencil),
        cost_(std::max(best.cost, kRounding * kRounding * CountDegreesOfFreedom(problem))) {}

  // Discretisation error has few degrees of freedom, so without noise only cost ratios count.
  double ComputeChiSquare(const Estimate& candidate) const {
    if (residual_.total < kMinNoise) return 2 * std::log(std::max(1.0, candidate.cost / cost_));
    const double inflation = candidate.stencil == stencil_ ? 1 : kStencilSpread;
    return std::max(0.0, candidate.cost - cost_) / (inflation * residual_.variance);
  }
  // The highest cost that can be plausible.
  double GetMaxCost() const {
    return residual_.total < kMinNoise
               ? cost_ * std::exp(kMaxChiSquare / 2)
               : cost_ + kMaxChiSquare * kStencilSpread * residual_.variance;
  }

 private:
  ResidualSummary residual_;
  Stencil stencil_;
  double cost_;
};

// Weights each variable of each pattern by its residual in `estimate`. Returns false, and changes
// nothing, if the residuals are nearly equal or are not noise.
bool ReweightVariables(Problem& problem, const Estimate& estimate) {
  // The sum of squares and their number, by pattern and variable.
  std::map<std::pair<int, int>, std::pair<double, double>> sums;
  for (size_t t = 0; t < problem.tiles.size(); ++t) {
    const Tile& tile = problem.tiles[t];
    for (int v = 0; v < tile.data.row_count(); ++v) {
      if (!tile.IsObserved(v)) continue;
      Vector errors = GetChannel(tile.data, v).values;
      AddScaled(-1, estimate.fields[t].GetRow(v), errors);
      const Moments moments = ComputeMoments(errors);
      auto& [squares, count] = sums[{tile.pattern, v}];
      squares += moments.count * std::pow(moments.deviation / tile.noise[v], 2);
      count += moments.count;
    }
  }
  Vector levels;
  for (const auto& [key, sum] : sums) levels.push_back(std::sqrt(sum.first / sum.second));
  const auto [lowest, highest] = std::ranges::minmax(levels);
  if (highest < 1.3 * lowest || !IsNoise(SummarizeResiduals(problem, estimate), 0.5)) return false;
  for (Tile& tile : problem.tiles) {
    for (int v = 0; v < tile.data.row_count(); ++v) {
      if (!tile.IsObserved(v)) continue;
      const auto [squares, count] = sums[{tile.pattern, v}];
      tile.noise[v] *= std::max(0.1, std::sqrt(squares / count) / highest);
    }
  }
  return true;
}

bool IsDistinct(const Vector& a, const Vector& b, const Vector& errors, int unknown) {
  return std::abs(a[unknown] - b[unknown]) > 4 * errors[unknown] + 1e-3 * std::abs(a[unknown]);
}

bool IsDistinct(const Vector& a, const Vector& b, const Vector& errors) {
  for (size_t j = 0; j < a.size(); ++j) {
    if (IsDistinct(a, b, errors, j)) return true;
  }
  return false;
}

// Keeps the first of each group of estimates that agree to within `errors`.
void DropDuplicates(const Vector& errors, std::vector<Estimate>& estimates) {
  std::vector<Estimate> distinct;
  for (Estimate& estimate : estimates) {
    const auto differs = [&](const Estimate& other) {
      return other.stencil != estimate.stencil ||
             IsDistinct(other.unknowns, estimate.unknowns, errors);
    };
    if (std::ranges::all_of(distinct, differs)) distinct.push_back(std::move(estimate));
  }
  estimates = std::move(distinct);
}

// `estimates` are refined, and the first is the result.
Inference MakeInference(const Problem& problem, std::vector<Estimate> estimates,
                        const NoiseResponse& noise) {
  Inference inference = {.verdict = Verdict::kFitted,
                         .residual = SummarizeResiduals(problem, estimates[0])};
  inference.uncertainty = ComputeUncertainty(estimates[0], inference.residual, noise);
  Vector& errors = inference.uncertainty.standard_errors;
  const Vector local_errors = errors;
  DropDuplicates(local_errors, estimates);
  const Estimate& best = estimates[0];
  const ChiSquareComparator comparator(problem, best);
  for (const Estimate& candidate : estimates) {
    const double chi_square = comparator.ComputeChiSquare(candidate);
    if (chi_square > kMaxChiSquare) continue;
    if (candidate.stencil == best.stencil) {
      inference.solutions.push_back(
          {candidate.unknowns, SummarizeResiduals(problem, candidate).total});
    }
    for (size_t j = 0; j < errors.size(); ++j) {
      if (candidate.stencil != best.stencil) {
        // A stencil that the data cannot rule out widens the error, by its probability.
        const double gap = candidate.unknowns[j] - best.unknowns[j];
        errors[j] = std::hypot(errors[j], gap / std::sqrt(1 + std::exp(chi_square / 2)));
      } else if (IsDistinct(best.unknowns, candidate.unknowns, local_errors, j)) {
        errors[j] = kInfinity;
      }
    }
  }
  // An exact symmetry affects only its own unknowns. A direction masked by noise may affect all.
  const size_t exact = ComputeUncertainty(best, inference.residual).undetermined.size();
  if (noise.is_degenerate || inference.uncertainty.undetermined.size() > exact)
    inference.verdict = Verdict::kUnderdetermined;
  if (inference.residual.unexplained > kMaxResidual) inference.verdict = Verdict::kPoorFit;
  if (inference.verdict != Verdict::kFitted) std::ranges::fill(errors, kInfinity);
  inference.best = std::move(estimates[0]);
  return inference;
}

// Holds the plausible estimates, by ascending cost. All have the same data and penalty weights.
class MultiStartOptimizer {
 public:
  MultiStartOptimizer(Problem problem, std::vector<Estimate> starts, const Random& random,
                      Progress progress)
      : problem_(std::move(problem)),
        starts_(starts),
        estimates_(std::move(starts)),
        random_(random),
        progress_(std::move(progress)) {}

  absl::StatusOr<Inference> Run(Problem whole, bool choose_stencil) {
    ONSET_RETURN_IF_ERROR(FitEstimates());
    if (estimates_.empty()) return Inference{.verdict = Verdict::kNoSolution};
    const NoiseResponse noise = ComputeNoiseResponse(problem_, estimates_[0], random_);
    if (noise.is_degenerate || IsDiverging(estimates_[0])) return ReportInitialEstimate(whole);
    ONSET_RETURN_IF_ERROR(TrySelectionPrior(noise));
    ONSET_RETURN_IF_ERROR(IncreasePenaltyWeight());
    if (!HasSelectionPrior() && estimates_[0].penalty_weight > starts_[0].penalty_weight) {
      // A higher penalty weight amplifies the noise.
      ONSET_RETURN_IF_ERROR(
          TrySelectionPrior(ComputeNoiseResponse(problem_, estimates_[0], random_)));
    }
    // Data that need the selection prior cannot discriminate between stencils.
    if (choose_stencil && !HasSelectionPrior()) ONSET_RETURN_IF_ERROR(TryOtherStencils());
    if (whole.tiles.size() > problem_.tiles.size())
      ONSET_RETURN_IF_ERROR(ExtendEstimates(std::move(whole)));
    return SelectResult();
  }

 private:
  bool HasSelectionPrior() const { return estimates_[0].selection_weight > 0; }

  // Whether the fit is following the noise along an undetermined direction without converging.
  bool IsDiverging(const Estimate& estimate) const {
    const ResidualSummary residual = SummarizeResiduals(problem_, estimate);
    return !estimate.has_converged && IsNoise(residual, 0.5) &&
           !ComputeUncertainty(estimate, residual).undetermined.empty();
  }

  // Reports the first initial estimate, since the diverged one is meaningless.
  Inference ReportInitialEstimate(const Problem& whole) {
    RefineEstimate(problem_, {.fix_unknowns = true}, starts_[0]);
    if (!std::isfinite(starts_[0].cost)) starts_[0] = estimates_[0];
    NoiseResponse noise = ComputeNoiseResponse(problem_, starts_[0], random_);
    noise.is_degenerate = true;
    Inference inference = MakeInference(problem_, {starts_[0]}, noise);
    if (whole.tiles.size() > problem_.tiles.size()) inference.best.fields.clear();
    return inference;
  }

  absl::Status FitEstimates() {
    ONSET_RETURN_IF_ERROR(RefineEstimates(estimates_));
    if (estimates_.empty() || !ReweightVariables(problem_, estimates_[0])) return absl::OkStatus();
    return RefineEstimates(estimates_);
  }

  // A low penalty weight lets the field fit the noise, which biases the unknowns. A high one
  // distorts an unsteady pattern. This selects the highest that leaves the residual white.
  absl::Status IncreasePenaltyWeight() {
    if (estimates_.empty() || !IsWhite(estimates_[0])) return absl::OkStatus();
    for (const double penalty_weight : {100, 20}) {
      if (penalty_weight <= estimates_[0].penalty_weight) break;
      std::vector<Estimate> penalized = estimates_;
      for (Estimate& estimate : penalized) estimate.penalty_weight = penalty_weight;
      ONSET_RETURN_IF_ERROR(RefineEstimates(penalized, {.max_iterations = kMaxPenaltyIterations}));
      if (!penalized.empty() && penalized[0].has_converged && IsWhite(penalized[0]))
        estimates_ = std::move(penalized);
    }
    return absl::OkStatus();
  }

  // Straight stripes determine little more than a wavelength and two amplitudes. If noise masks
  // exactly one direction, this adds the prior that the wavelength is the fastest-growing one,
  // unless that raises the cost by over 3%.
  absl::Status TrySelectionPrior(const NoiseResponse& response_before) {
    // The prior is more accurate than the data before noise masks a direction entirely.
    const NoiseResponse noise = ScaleResponse(response_before, 2.5);
    const Estimate& best = estimates_[0];
    const ResidualSummary residual = SummarizeResiduals(problem_, best);
    if (!IsNoise(residual, 0.5) || !ComputeUncertainty(best, residual).undetermined.empty() ||
        ComputeUncertainty(best, residual, noise).undetermined.size() != 1) {
      return absl::OkStatus();
    }
    std::vector<Estimate> constrained = starts_;
    constrained.insert(constrained.begin(), best);
    // The weight exceeds the prior's precision, or the fitted noise would bias the result.
    for (Estimate& estimate : constrained) {
      estimate.penalty_weight = starts_[0].penalty_weight;
      estimate.selection_weight = std::sqrt(residual.variance) / (kSelectionDeviation / 8);
    }
    ONSET_RETURN_IF_ERROR(RefineEstimates(constrained));
    if (constrained.empty() || constrained[0].cost > 1.03 * best.cost) return absl::OkStatus();
    const NoiseResponse response = ComputeNoiseResponse(problem_, constrained[0], random_);
    if (!ComputeUncertainty(constrained[0], residual, response).undetermined.empty())
      return absl::OkStatus();
    estimates_ = std::move(constrained);
    Estimate unconstrained = estimates_[0];
    unconstrained.selection_weight = 0;
    if (ComputeUncertainty(unconstrained, residual, ScaleResponse(response, 10))
            .undetermined.empty()) {
      // The prior only served to leave a local minimum.
      estimates_ = {std::move(unconstrained)};
      ONSET_RETURN_IF_ERROR(RefineEstimates(estimates_));
    }
    return IncreasePenaltyWeight();
  }

  absl::Status TryOtherStencils() {
    const std::vector<Estimate> first = estimates_;
    for (const Stencil stencil : std::span(kStencils).subspan(1)) {
      for (Estimate estimate : first) {
        estimate.stencil = stencil;
        estimates_.push_back(std::move(estimate));
      }
    }
    ONSET_RETURN_IF_ERROR(RefineEstimates(estimates_, {}, first.size()));
    if (estimates_[0].stencil == kStencils[0]) return absl::OkStatus();
    // The best estimate may only have left a local minimum.
    estimates_.push_back(estimates_[0]);
    estimates_.back().stencil = kStencils[0];
    ONSET_RETURN_IF_ERROR(RefineEstimates(estimates_, {}, estimates_.size() - 1));
    return IncreasePenaltyWeight();
  }

  // Extends the estimates to `whole`, of which `problem_` is an excerpt.
  absl::Status ExtendEstimates(Problem whole) {
    for (Estimate& estimate : estimates_) estimate.fields = ExtendFields(problem_, estimate, whole);
    problem_ = std::move(whole);
    ONSET_RETURN_IF_ERROR(FitEstimates());
    if (estimates_.empty() || IsWhite(estimates_[0]) ||
        estimates_[0].penalty_weight == starts_[0].penalty_weight)
      return absl::OkStatus();
    // Other tiles are less steady than the excerpt.
    for (Estimate& estimate : estimates_) estimate.penalty_weight = starts_[0].penalty_weight;
    return RefineEstimates(estimates_);
  }

  Inference SelectResult() {
    if (estimates_.empty()) return {.verdict = Verdict::kNoSolution};
    const auto five_point = std::ranges::find(estimates_, kStencils[0], &Estimate::stencil);
    if (five_point != estimates_.end() &&
        SummarizeResiduals(problem_, *five_point).total > kMinNoise &&
        ChiSquareComparator(problem_, estimates_[0]).ComputeChiSquare(*five_point) <
            kStencilMargin) {
      std::rotate(estimates_.begin(), five_point, five_point + 1);
    }
    const NoiseResponse noise = ComputeNoiseResponse(problem_, estimates_[0], random_);
    return MakeInference(problem_, std::move(estimates_), noise);
  }

  bool IsWhite(const Estimate& estimate) const {
    return IsNoise(SummarizeResiduals(problem_, estimate), 0.1);
  }

  // Refines `estimates` from index `first`, sorts them by cost, and drops the implausible.
  absl::Status RefineEstimates(std::vector<Estimate>& estimates, GaussNewtonOptions options = {},
                               size_t first = 0) {
    options.progress = [&](double /*done*/) {
      // The number of tiles still to be factored is not known.
      ++factor_count_;
      return progress_(factor_count_ / (factor_count_ + 20.0 * problem_.tiles.size()));
    };
    for (size_t i = 0; i < estimates.size(); ++i) {
      if (i >= first && RefineEstimate(problem_, options, estimates[i]).reason ==
                            solvers::TerminationReason::kCancelled) {
        return absl::CancelledError();
      }
      if (!std::isfinite(estimates[i].cost)) continue;
      options.max_cost =
          std::min(options.max_cost, ChiSquareComparator(problem_, estimates[i]).GetMaxCost());
    }
    std::erase_if(estimates, [&](const Estimate& estimate) {
      return !std::isfinite(estimate.cost) || estimate.cost > options.max_cost;
    });
    if (estimates.empty()) return absl::OkStatus();
    std::ranges::sort(estimates, {}, &Estimate::cost);
    DropDuplicates(ComputeUncertainty(estimates[0], SummarizeResiduals(problem_, estimates[0]))
                       .standard_errors,
                   estimates);
    return absl::OkStatus();
  }

  Problem problem_;
  std::vector<Estimate> starts_;
  std::vector<Estimate> estimates_;
  Random random_;
  Progress progress_;
  int64_t factor_count_ = 0;
};

}  // namespace

absl::StatusOr<Inference> InferParameters(Problem problem, const InferenceOptions& options,
                                          const Random& random) {
  if (problem.tiles.empty()) return Inference();
  Problem excerpt = MakeExcerpt(problem);
  const SearchOptions search = {
      .guesses = options.guesses, .max_starts = options.max_starts, .progress = [&](double done) {
        return options.progress(0.1 * done);
      }};
  ONSET_ASSIGN_OR_RETURN(std::vector<Estimate> starts,
                         FindInitialEstimates(excerpt, search, random));
  for (Estimate& estimate : starts) estimate.stencil = options.stencil.value_or(kStencils[0]);
  double shown = 0;
  MultiStartOptimizer optimizer(std::move(excerpt), std::move(starts), random.Fork("noise"),
                                [&](double done) {
                                  shown = std::max(shown, 0.1 + 0.9 * done);
                                  return options.progress(shown);
                                });
  return optimizer.Run(std::move(problem), !options.stencil);
}

int64_t EstimateInferenceBytes(int64_t pixel_count, int variable_count, int unknown_count) {
  // Copies of the data and of the candidates' fields, the sources' derivatives, and the field's
  // steps.
  const int64_t array_count = 24 + variable_count + 2 * unknown_count;
  return kFactorBudget + pixel_count * variable_count * array_count * int64_t{sizeof(double)};
}

Field AssembleField(const Problem& problem, std::span<const Field> fields, int pattern,
                    const Shape& shape) {
  Field whole(shape, Vector(CountElements(shape), kHidden));
  for (size_t t = 0; t < problem.tiles.size(); ++t) {
    const Tile& tile = problem.tiles[t];
    if (tile.pattern != pattern) continue;
    const Vector coverage =
        ConvolveImage(tile.equation_mask, tile.window.width, Vector(3, 1)).values;
    Field field = fields[t];
    for (size_t i = 0; i < field.values.size(); ++i) {
      if (coverage[i % coverage.size()] == 0) field.values[i] = kHidden;
    }
    PasteField(field, tile.window, whole);
  }
  return whole;
}

}  // namespace onset::inverse
