#include "workers/numerics/linalg/decompositions.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <limits>

namespace onset {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<const RowMajor> MapMatrix(const Matrix& a) {
  return {a.values.data(), a.row_count, a.column_count};
}
Eigen::Map<RowMajor> MapMatrix(Matrix& a) { return {a.values.data(), a.row_count, a.column_count}; }

Matrix CopyToMatrix(const Eigen::MatrixXd& a) {
  Matrix copy(static_cast<int>(a.rows()), static_cast<int>(a.cols()));
  MapMatrix(copy) = a;
  return copy;
}

Vector CopyToVector(const Eigen::VectorXd& a) { return {a.begin(), a.end()}; }

bool IsGreater(Complex a, Complex b) {
  return std::pair(a.real(), a.imag()) > std::pair(b.real(), b.imag());
}

// Rescales the variables by powers of two until each row and its column have similar norms (Parlett
// and Reinsch, 1969), so that eigenvalues are accurate in any units. Returns the scales.
Eigen::VectorXd BalanceMatrix(Eigen::MatrixXd& a) {
  Eigen::VectorXd scales = Eigen::VectorXd::Ones(a.rows());
  constexpr int kMaxSweeps = 20;
  bool changed = true;
  for (int sweep = 0; changed && sweep < kMaxSweeps; ++sweep) {
    changed = false;
    for (int i = 0; i < a.rows(); ++i) {
      const double column = a.col(i).lpNorm<1>();
      const double row = a.row(i).lpNorm<1>();
      if (column == 0 || row == 0) continue;
      const int exponent = (std::ilogb(row) - std::ilogb(column)) / 2;
      if (std::abs(exponent) < 2) continue;
      const double factor = std::ldexp(1.0, exponent);
      a.col(i) *= factor;
      a.row(i) /= factor;
      scales[i] *= factor;
      changed = true;
    }
  }
  return scales;
}

// The quadratic formula, arranged so that the smaller root suffers no cancellation.
ComplexVector ComputeEigenvalues2x2(const Matrix& a) {
  const double mean = (a(0, 0) + a(1, 1)) / 2;
  const double discriminant = std::pow((a(0, 0) - a(1, 1)) / 2, 2) + a(0, 1) * a(1, 0);
  const double root = std::sqrt(std::abs(discriminant));
  if (discriminant < 0) return {{mean, root}, {mean, -root}};
  const double larger = mean + std::copysign(root, mean);
  const double smaller = larger == 0 ? 0 : (a(0, 0) * a(1, 1) - a(0, 1) * a(1, 0)) / larger;
  return {std::max(larger, smaller), std::min(larger, smaller)};
}

Eigensystem DecomposeMatrix(const Matrix& a, bool with_vectors) {
  const ComplexVector unknown(a.row_count, std::numeric_limits<double>::quiet_NaN());
  const auto failed = [&] { return Eigensystem{unknown, std::vector(a.row_count, unknown)}; };
  if (a.row_count == 0 || !MapMatrix(a).allFinite()) return failed();
  Eigen::MatrixXd balanced = MapMatrix(a);
  const Eigen::VectorXd scales = BalanceMatrix(balanced);
  const Eigen::EigenSolver<Eigen::MatrixXd> solver(balanced, with_vectors);
  if (solver.info() != Eigen::Success) return failed();

  const Eigen::VectorXcd& values = solver.eigenvalues();
  std::vector<int> order(a.row_count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int i, int j) { return IsGreater(values[i], values[j]); });
  Eigensystem system;
  for (const int i : order) system.values.push_back(values[i]);
  if (!with_vectors) return system;
  const Eigen::MatrixXcd vectors = solver.eigenvectors();
  for (const int i : order) {
    const Eigen::VectorXcd vector = vectors.col(i).cwiseProduct(scales).normalized();
    system.vectors.emplace_back(vector.begin(), vector.end());
  }
  return system;
}

}  // namespace

Matrix MultiplyMatrix(const Matrix& a, const Matrix& b) {
  Matrix product(a.row_count, b.column_count);
  MapMatrix(product).noalias() = MapMatrix(a) * MapMatrix(b);
  return product;
}

Lu::Lu(Matrix a) : factors_(std::move(a)) {
  Eigen::Ref<RowMajor> storage = MapMatrix(factors_);
  const Eigen::PartialPivLU<Eigen::Ref<RowMajor>> in_place(storage);
  const auto& indices = in_place.permutationP().indices();
  permutation_.assign(indices.begin(), indices.end());
  permutation_sign_ = static_cast<int>(in_place.permutationP().determinant());
}

void Lu::Solve(std::span<double> b) const {
  const int size = factors_.row_count;
  Vector y(size);
  for (int i = 0; i < size; ++i) y[permutation_[i]] = b[i];
  for (int i = 0; i < size; ++i) y[i] -= ComputeDot(factors_.GetRow(i).first(i), y);
  for (int i = size - 1; i >= 0; --i) {
    b[i] =
        (y[i] - ComputeDot(factors_.GetRow(i).subspan(i + 1), b.subspan(i + 1))) / factors_(i, i);
  }
}

void Lu::Solve(Matrix& b) const {
  Matrix y(b.row_count, b.column_count);
  for (int i = 0; i < b.row_count; ++i)
    std::ranges::copy(b.GetRow(i), y.GetRow(permutation_[i]).begin());
  Eigen::Map<RowMajor> solution = MapMatrix(y);
  MapMatrix(factors_).triangularView<Eigen::UnitLower>().solveInPlace(solution);
  MapMatrix(factors_).triangularView<Eigen::Upper>().solveInPlace(solution);
  b = std::move(y);
}

int Lu::GetDeterminantSign() const {
  int sign = permutation_sign_;
  for (int i = 0; i < factors_.row_count; ++i) sign *= (factors_(i, i) > 0) - (factors_(i, i) < 0);
  return sign;
}

double Lu::ComputeLogAbsDeterminant() const {
  double sum = 0;
  for (int i = 0; i < factors_.row_count; ++i) sum += std::log(std::abs(factors_(i, i)));
  return sum;
}

std::optional<Vector> SolveLinearSystem(Matrix a, Vector b) {
  Lu(std::move(a)).Solve(b);
  if (!std::ranges::all_of(b, [](double x) { return std::isfinite(x); })) return std::nullopt;
  return b;
}

std::optional<Matrix> FactorCholesky(const Matrix& a) {
  const Eigen::LLT<Eigen::MatrixXd> factors(MapMatrix(a));
  const Eigen::MatrixXd lower = factors.matrixL();
  if (factors.info() != Eigen::Success || !lower.allFinite()) return std::nullopt;
  return CopyToMatrix(lower);
}

Vector SolveCholesky(const Matrix& lower, Vector b) {
  for (int i = 0; i < lower.row_count; ++i)
    b[i] = (b[i] - ComputeDot(lower.GetRow(i).first(i), b)) / lower(i, i);
  for (int i = lower.row_count - 1; i >= 0; --i) {
    b[i] /= lower(i, i);
    AddScaled(-b[i], lower.GetRow(i).first(i), b);
  }
  return b;
}

Matrix SolveLeastSquares(const Matrix& a, const Matrix& b) {
  const Eigen::MatrixXd targets = MapMatrix(b);
  return CopyToMatrix(Eigen::ColPivHouseholderQR<Eigen::MatrixXd>(MapMatrix(a)).solve(targets));
}

Vector SolveLeastSquares(const Matrix& a, const Vector& b) {
  return SolveLeastSquares(a, Matrix(a.row_count, 1, b)).values;
}

SymmetricEigensystem ComputeSymmetricEigensystem(const Matrix& a) {
  const Eigen::MatrixXd copy = MapMatrix(a);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(copy);
  return {CopyToVector(solver.eigenvalues()), TransposeMatrix(CopyToMatrix(solver.eigenvectors()))};
}

Eigensystem ComputeEigensystem(const Matrix& a) { return DecomposeMatrix(a, true); }

ComplexVector ComputeEigenvalues(const Matrix& a) {
  if (a.row_count == 2 && MapMatrix(a).allFinite()) return ComputeEigenvalues2x2(a);
  return DecomposeMatrix(a, false).values;
}

SingularSystem ComputeSvd(const Matrix& a) {
  const Eigen::MatrixXd copy = MapMatrix(a);
  const Eigen::JacobiSVD<Eigen::MatrixXd> svd(copy, Eigen::ComputeThinU | Eigen::ComputeFullV);
  return {CopyToVector(svd.singularValues()), TransposeMatrix(CopyToMatrix(svd.matrixU())),
          TransposeMatrix(CopyToMatrix(svd.matrixV()))};
}

}  // namespace onset
