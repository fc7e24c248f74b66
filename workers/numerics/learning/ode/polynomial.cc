#include "workers/numerics/learning/ode/polynomial.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/numerics/learning/ode/windows.h"
#include "workers/numerics/linalg/decompositions.h"
#include "workers/numerics/solvers/backward_elimination.h"

namespace onset::learning {
namespace {

constexpr int kMaxTerms = 500;

// A parameter that takes n values determines powers up to n - 1 only.
std::vector<int> FindMaxPowers(const Trajectories& runs, const Coordinates& coordinates,
                               int degree) {
  std::vector<int> max_powers(coordinates.input_count(), degree);
  for (int i = std::ranges::count(coordinates.decay, 0); i < coordinates.input_count(); ++i) {
    std::set<double> levels;
    for (const Trajectory& run : runs) levels.insert(coordinates.EncodeFrame(run, 0)[i]);
    max_powers[i] = static_cast<int>(levels.size()) - 1;
  }
  return max_powers;
}

// (window, term): each term's weighted mean over each window.
Matrix BuildLibrary(const Windows& windows, const std::vector<Monomial>& monomials) {
  Matrix library(windows.count(), static_cast<int>(monomials.size()));
  const int64_t size = windows.inputs.shape[2];
  for (int w = 0; w < windows.count(); ++w) {
    for (int node = 0; node < windows.node_count(); ++node) {
      const std::span<const float> stored = windows.inputs.GetRow(w).subspan(node * size, size);
      const Vector inputs(stored.begin(), stored.end());
      const double weight = windows.weights[w] * windows.quadrature.GetRow(w)[node];
      for (int term = 0; term < library.column_count; ++term)
        library(w, term) += weight * EvaluateMonomial(monomials[term], inputs);
    }
  }
  return library;
}

// Iteratively reweighted least squares.
class Regression {
 public:
  Regression(const Windows& windows, const std::vector<Monomial>& monomials)
      : windows_(windows),
        library_(BuildLibrary(windows, monomials)),
        robust_weights_(windows.repeats) {}

  // (state, term), after one more round. Returns the median residual.
  double Solve(double threshold, Matrix& coefficients) {
    Matrix rows = library_;
    Matrix targets = windows_.derivatives;
    for (int w = 0; w < rows.row_count; ++w) {
      const double root = std::sqrt(robust_weights_[w]);
      for (double& entry : rows.GetRow(w)) entry *= root;
      for (double& entry : targets.GetRow(w)) entry *= root * windows_.weights[w];
    }
    const Matrix columns = TransposeMatrix(rows);
    Matrix gram = MultiplyMatrix(columns, rows);
    for (int i = 0; i < gram.row_count; ++i) gram(i, i) += 1e-11 * gram(i, i) + 1e-30;
    const Lu factors(gram);
    Matrix inverse = Matrix::MakeIdentity(gram.row_count);
    factors.Solve(inverse);
    Matrix solution = MultiplyMatrix(columns, targets);
    factors.Solve(solution);
    coefficients = TransposeMatrix(solution);

    targets = TransposeMatrix(targets);
    for (int i = 0; threshold > 0 && i < targets.row_count; ++i) {
      Vector residuals = MultiplyMatrix(rows, coefficients.GetRow(i));
      AddScaled(-1, targets.GetRow(i), residuals);
      // A term that only fits noise removes about 1 / row_count of the squared residual.
      const double noise = 10 * ComputeDot(residuals, residuals) / rows.row_count;
      EliminateTerms(inverse,
                     std::max(noise, std::pow(threshold * ComputeNorm(targets.GetRow(i)), 2)),
                     coefficients.GetRow(i));
    }
    return UpdateWeights(coefficients);
  }

 private:
  double UpdateWeights(const Matrix& coefficients) {
    Matrix residuals = MultiplyMatrix(library_, TransposeMatrix(coefficients));
    for (int w = 0; w < residuals.row_count; ++w) {
      for (int i = 0; i < residuals.column_count; ++i) {
        residuals(w, i) = windows_.state_weights[i] *
                          (residuals(w, i) - windows_.weights[w] * windows_.derivatives(w, i));
      }
    }
    const CauchyLoss loss(windows_, residuals);
    robust_weights_ = loss.ComputeWeights(residuals);
    return loss.median();
  }

  const Windows& windows_;
  Matrix library_;
  Vector robust_weights_;
};

// The weights of outliers with high leverage fall slowly, over several rounds.
bool HasConverged(const std::vector<LossPoint>& losses) {
  constexpr size_t kStallRounds = 3;
  constexpr size_t kMaxRounds = 60;
  return losses.size() == kMaxRounds ||
         (losses.size() > kStallRounds &&
          !(losses.back().loss < 0.98 * losses[losses.size() - 1 - kStallRounds].loss));
}

// Appends "coefficient*factor" to a sum. An empty factor is 1.
void AddTerm(double coefficient, const std::string& factor, std::string& sum) {
  if (coefficient == 0) return;
  if (!sum.empty()) sum += coefficient < 0 ? " - " : " + ";
  if (sum.empty() && coefficient < 0) sum = "-";
  const std::string size = fmt::format("{:.6g}", std::abs(coefficient));
  sum += factor.empty() ? size : size == "1" ? factor : size + "*" + factor;
}

void AddAffineTerms(const Matrix& map, int output, double unit,
                    const std::vector<std::string>& names, std::string& sum) {
  for (int i = 0; i < std::ssize(names); ++i) AddTerm(map(1 + i, output) / unit, names[i], sum);
  AddTerm(map(0, output) / unit, "", sum);
}

}  // namespace

absl::StatusOr<Fit> FitPolynomial(const Trajectories& runs, const PolynomialOptions& options,
                                  Random random) {
  const DataSummary summary = SummarizeData(runs);
  ONSET_ASSIGN_OR_RETURN(const Coordinates coordinates,
                         FitCoordinates(runs, summary, Scaling::kSeparate));
  const std::vector<Monomial> monomials =
      ListMonomials(FindMaxPowers(runs, coordinates, options.degree), options.degree, kMaxTerms);
  const int term_count = static_cast<int>(monomials.size());
  const int frame_count = options.window > 0 ? options.window : ChooseWindowLength(summary);
  const int count = std::clamp(50'000'000 / (term_count * term_count), 4 * term_count, 20000);
  const Windows windows = DrawWindows(runs, summary, coordinates, frame_count, count, random);

  Fit fit;
  Regression regression(windows, monomials);
  Matrix coefficients;
  for (int round = 0; !HasConverged(fit.losses); ++round) {
    fit.losses.push_back({round, regression.Solve(options.threshold, coefficients)});
  }

  // The constant is the last layer's offset. Terms that no equation kept are left out.
  const Matrix by_term = TransposeMatrix(coefficients);
  Matrix last(0, by_term.column_count);
  std::vector<Monomial> kept;
  for (int term = 0; term < term_count; ++term) {
    if (term > 1 && ComputeNorm(by_term.GetRow(term)) == 0) continue;
    if (term > 0) kept.push_back(monomials[term]);
    last.values.insert(last.values.end(), by_term.GetRow(term).begin(), by_term.GetRow(term).end());
    ++last.row_count;
  }
  Matrix identity(1 + coordinates.input_count(), coordinates.input_count());
  for (int i = 0; i < identity.column_count; ++i) identity(1 + i, i) = 1;
  fit.field = coordinates.MakeField({identity, last}, windows.rate_unit);
  fit.field.monomials = kept;
  return fit;
}

std::vector<std::string> FormatEquations(const LearnedField& field,
                                         const std::vector<std::string>& names) {
  constexpr int kMaxFeatures = 32;
  if (field.state_size() > kMaxFeatures) return {};
  // Each variable of the monomials is a unit times a feature or parameter, less its centre.
  const Matrix by_variable = TransposeMatrix(field.layers.front());
  Vector units;
  std::vector<std::string> variables(by_variable.row_count);
  for (int i = 0; i < by_variable.row_count; ++i) {
    const std::span<const double> factors = by_variable.GetRow(i).subspan(1);
    if (std::ranges::count(factors, 0) + 1 < std::ssize(factors)) return {};
    units.push_back(ComputeNorm(factors));
    AddAffineTerms(field.layers.front(), i, units[i], names, variables[i]);
    if (variables[i].find(' ') != std::string::npos) variables[i] = "(" + variables[i] + ")";
  }
  std::vector<std::string> equations(field.state_size());
  for (int output = 0; output < field.state_size(); ++output) {
    const Matrix& last = field.layers.back();
    // Decoding leaves rounding errors where a coefficient is zero.
    const auto add = [&](int row, double unit, const std::string& factor) {
      const double largest = ComputeNorm(last.GetRow(row));
      if (std::abs(last(row, output)) > 1e-10 * largest)
        AddTerm(last(row, output) * unit, factor, equations[output]);
    };
    add(0, 1, "");
    for (int term = 0; term < std::ssize(field.monomials); ++term) {
      std::vector<std::string> factors;
      for (int i = 0; i < std::ssize(variables); ++i) {
        const int power = field.monomials[term][i];
        if (power > 0)
          factors.push_back(power == 1 ? variables[i] : fmt::format("{}^{}", variables[i], power));
      }
      add(1 + term, EvaluateMonomial(field.monomials[term], units), absl::StrJoin(factors, "*"));
    }
    AddAffineTerms(field.bypass, output, 1, names, equations[output]);
    if (equations[output].empty()) equations[output] = "0";
  }
  return equations;
}

}  // namespace onset::learning
