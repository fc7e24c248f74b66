#include "workers/numerics/continuation/normal_form.h"

#include <algorithm>

namespace onset::continuation {
namespace {

// The first and second derivatives of df/dx along one direction of the state.
struct JacobianDerivatives {
  Matrix first;
  Matrix second;
};

JacobianDerivatives ComputeJacobianDerivatives(const ContinuationProblem& problem, const Vector& z,
                                               const Vector& direction) {
  const Matrix middle = problem.ComputeJacobian(z);
  JacobianDerivatives derivatives{Matrix(middle.row_count, middle.row_count),
                                  Matrix(middle.row_count, middle.row_count)};
  const double h = 3e-4 / ComputeLength(direction, problem.GetScales(z));
  if (!std::isfinite(h)) return derivatives;
  // Five-point stencils, on differences from the middle so that a linear field gives exactly zero.
  constexpr std::array<std::array<double, 3>, 4> kStencil = {
      {{-2, 1, -1}, {-1, -8, 16}, {1, 8, 16}, {2, -1, -1}}};
  for (const auto& [offset, first, second] : kStencil) {
    Vector moved = z;
    AddScaled(offset * h, direction, moved);
    Vector change = problem.ComputeJacobian(moved).values;
    AddScaled(-1, middle.values, change);
    AddScaled(first / (12 * h), change, derivatives.first.values);
    AddScaled(second / (12 * h * h), change, derivatives.second.values);
  }
  return derivatives;
}

// (a + factor * b) v.
ComplexVector MultiplyPencil(const Matrix& a, Complex factor, const Matrix& b,
                             const ComplexVector& v) {
  ComplexVector product(a.row_count);
  for (int i = 0; i < a.row_count; ++i) {
    for (int j = 0; j < a.row_count; ++j) product[i] += (a(i, j) + factor * b(i, j)) * v[j];
  }
  return product;
}

// The x of (A - i omega) x = b, as a real system of twice the size.
ComplexVector SolveShifted(const Matrix& a, double omega, const ComplexVector& b) {
  const int n = a.row_count;
  Matrix doubled(2 * n, 2 * n);
  Vector parts(doubled.row_count);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) doubled(i, j) = doubled(n + i, n + j) = a(i, j);
    doubled(i, n + i) = omega;
    doubled(n + i, i) = -omega;
    parts[i] = b[i].real();
    parts[n + i] = b[i].imag();
  }
  Lu(std::move(doubled)).Solve(parts);
  ComplexVector x(n);
  for (int i = 0; i < n; ++i) x[i] = {parts[i], parts[n + i]};
  return x;
}

// The field near one point, in units in which z and the rates are of order one.
class ScaledField {
 public:
  ScaledField(const ContinuationProblem& problem, const Vector& z)
      : problem_(problem), scales_(problem.GetScales(z)), rate_scale_(problem.ComputeRateScale(z)) {
    // In one variable the whole Jacobian vanishes at a branch point, and gives no scale.
    Vector displaced = z;
    AddScaled(0.1, scales_, displaced);
    rate_scale_ = std::max(rate_scale_ == 1 ? 0 : rate_scale_, problem.ComputeRateScale(displaced));
  }

  Matrix Linearize(const Vector& z, Vector& rate) const {
    Matrix jacobian = problem_.Linearize(z, rate);
    for (int i = 0; i < jacobian.row_count; ++i) {
      const double unit = scales_[i] * rate_scale_;
      rate[i] /= unit;
      for (int j = 0; j < jacobian.column_count; ++j) jacobian(i, j) *= scales_[j] / unit;
    }
    return jacobian;
  }

  // The derivative of (df/dz)' left along entry `k` of z.
  Vector ComputeCurvature(const Vector& z, const Vector& left, int k) const {
    constexpr double kStep = 1e-5;
    Vector difference(z.size());
    Vector rate;
    for (const double side : {-1.0, 1.0}) {
      Vector moved = z;
      moved[k] += side * kStep * scales_[k];
      AddScaled(side / (2 * kStep), MultiplyMatrix(TransposeMatrix(Linearize(moved, rate)), left),
                difference);
    }
    return difference;
  }

  const Vector& scales() const { return scales_; }

 private:
  const ContinuationProblem& problem_;
  Vector scales_;
  double rate_scale_;
};

}  // namespace

ComplexVector FindEigenvector(const Matrix& matrix, Complex value) {
  const Eigensystem system = ComputeEigensystem(matrix);
  const auto nearest =
      std::ranges::min_element(system.values, {}, [&](Complex v) { return std::abs(v - value); });
  return system.vectors[nearest - system.values.begin()];
}

double ComputeLyapunovCoefficient(const ContinuationProblem& problem, const Vector& z,
                                  double frequency) {
  constexpr Complex kI(0, 1);
  const Matrix a = problem.ComputeJacobian(z);
  // With a zero eigenvalue as well, the expansion does not exist.
  const auto vanishes = [&](Complex value) { return std::abs(value) < 1e-9 * frequency; };
  if (std::ranges::any_of(ComputeEigenvalues(a), vanishes)) return 0;
  const ComplexVector q = FindEigenvector(a, kI * frequency);
  const ComplexVector p = FindEigenvector(TransposeMatrix(a), kI * frequency);
  Vector real;
  Vector imaginary;
  ComplexVector conjugate;
  for (const Complex entry : q) {
    real.push_back(entry.real());
    imaginary.push_back(entry.imag());
    conjugate.push_back(std::conj(entry));
  }
  // With B and C the second and third derivatives, B(q, .) = u.first + i v.first, and
  // C(q, conj q, .) = u.second + v.second.
  const JacobianDerivatives u = ComputeJacobianDerivatives(problem, z, real);
  const JacobianDerivatives v = ComputeJacobianDerivatives(problem, z, imaginary);
  const ComplexVector shift = SolveShifted(a, 0, MultiplyPencil(u.first, kI, v.first, conjugate));
  const ComplexVector harmonic =
      SolveShifted(a, 2 * frequency, MultiplyPencil(u.first, kI, v.first, q));
  const auto project = [&](const ComplexVector& x) {
    return std::inner_product(p.begin(), p.end(), x.begin(), Complex()) /
           std::inner_product(p.begin(), p.end(), q.begin(), Complex());
  };
  const Complex cubic = project(MultiplyPencil(u.second, 1, v.second, q));
  const Complex mean = 2.0 * project(MultiplyPencil(u.first, kI, v.first, shift));
  const Complex second = project(MultiplyPencil(u.first, -kI, v.first, harmonic));
  const double sum = (cubic - mean - second).real();
  const double scale = frequency * std::pow(ComputeLength(real, problem.GetScales(z)) +
                                                ComputeLength(imaginary, problem.GetScales(z)),
                                            2);
  const double error = 1e-8 * (std::abs(cubic) + std::abs(mean) + std::abs(second)) + 1e-13 * scale;
  return std::abs(sum) <= error ? 0 : sum / (2 * frequency);
}

// The unknowns are z, a left null vector w and an imperfection e. The equations are
// f + e w = 0, (df/dz)' w = 0 and |w| = 1.
std::optional<Vector> RefineBranchPoint(const ContinuationProblem& problem, Vector z) {
  const int n = problem.size();
  const ScaledField field(problem, z);
  Vector rate;
  const SingularSystem svd = ComputeSvd(field.Linearize(z, rate));
  Vector left(svd.left.GetRow(n - 1).begin(), svd.left.GetRow(n - 1).end());
  double imperfection = 0;
  constexpr int kMaxIterations = 30;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    const Matrix jacobian = field.Linearize(z, rate);
    Vector residual = rate;
    AddScaled(imperfection, left, residual);
    for (const double entry : MultiplyMatrix(TransposeMatrix(jacobian), left))
      residual.push_back(entry);
    residual.push_back((ComputeDot(left, left) - 1) / 2);

    Matrix system(2 * n + 2, 2 * n + 2);
    for (int k = 0; k <= n; ++k) {
      std::ranges::copy(field.ComputeCurvature(z, left, k), system.GetRow(n + k).begin());
      for (int i = 0; i < n; ++i) system(i, k) = system(n + k, n + 1 + i) = jacobian(i, k);
    }
    for (int i = 0; i < n; ++i) {
      system(i, n + 1 + i) = imperfection;
      system(i, 2 * n + 1) = system(2 * n + 1, n + 1 + i) = left[i];
    }
    // Least squares, since symmetry can make more than two branches cross and the system singular.
    const Vector step = SolveLeastSquares(system, residual);
    if (ComputeNorm(residual) < 1e-15 || !(ComputeNorm(step) < 1)) break;
    for (int k = 0; k <= n; ++k) z[k] -= step[k] * field.scales()[k];
    AddScaled(-1, std::span(step).subspan(n + 1, n), left);
    imperfection -= step.back();
    if (ComputeNorm(step) < 1e-13) break;
  }
  const double defect =
      ComputeNorm(MultiplyMatrix(TransposeMatrix(field.Linearize(z, rate)), left));
  if (ComputeNorm(rate) < 1e-12 && defect < 1e-9) return z;
  return std::nullopt;
}

std::vector<Vector> FindBranchingDirections(const ContinuationProblem& problem, const Vector& z,
                                            const Vector& tangent) {
  const ScaledField field(problem, z);
  Vector rate;
  Matrix bordered = field.Linearize(z, rate);
  const double length = ComputeLength(tangent, field.scales());
  for (int j = 0; j < bordered.column_count; ++j) {
    bordered.values.push_back(tangent[j] / field.scales()[j] / length);
  }
  ++bordered.row_count;
  const SingularSystem svd = ComputeSvd(bordered);
  std::vector<Vector> directions;
  for (int k = bordered.row_count - 1; k >= 0 && (directions.empty() || svd.values[k] < 1e-7);
       --k) {
    Vector& direction = directions.emplace_back(z.size());
    std::ranges::transform(svd.right.GetRow(k), field.scales(), direction.begin(),
                           std::multiplies<>());
  }
  return directions;
}

}  // namespace onset::continuation
