// Dense factorisations by Eigen, whose solvers are slow to compile and so are instantiated once.
#pragma once

#include <complex>
#include <optional>
#include <vector>

#include "workers/numerics/linalg/matrix.h"

namespace onset {

using Complex = std::complex<double>;
using ComplexVector = std::vector<Complex>;

Matrix MultiplyMatrix(const Matrix& a, const Matrix& b);

// The LU factorisation of a square matrix A, with partial pivoting.
class Lu {
 public:
  Lu() = default;
  explicit Lu(Matrix a);

  // Replaces `b` with the solution of A x = b, which is not finite if A is singular.
  void Solve(std::span<double> b) const;
  void Solve(Matrix& b) const;
  // det A = sign * exp(log |det A|), a form that cannot overflow.
  int GetDeterminantSign() const;
  double ComputeLogAbsDeterminant() const;

 private:
  Matrix factors_;
  // Row i of A is row destination_[i] of the factors.
  std::vector<int> permutation_;
  int permutation_sign_ = 1;
};

// Solves A x = b; nullopt if x is not finite.
std::optional<Vector> SolveLinearSystem(Matrix a, Vector b);

// The lower triangular L with L L' = A, from the lower triangle of `a`; nullopt unless A is
// positive definite.
std::optional<Matrix> FactorCholesky(const Matrix& a);
// Solves L L' x = b.
Vector SolveCholesky(const Matrix& lower, Vector b);

// Minimises |A x - b| by QR with column pivoting. The entries of x for linearly dependent columns
// of A are zero. Each column of a matrix `b` is a separate problem.
Vector SolveLeastSquares(const Matrix& a, const Vector& b);
Matrix SolveLeastSquares(const Matrix& a, const Matrix& b);

struct SymmetricEigensystem {
  Vector values;   // ascending
  Matrix vectors;  // row i is the unit eigenvector of values[i]
};
// Reads the lower triangle.
SymmetricEigensystem ComputeSymmetricEigensystem(const Matrix& a);

struct Eigensystem {
  ComplexVector values;                // by falling real part, then falling imaginary part
  std::vector<ComplexVector> vectors;  // unit right eigenvectors, one for each value
};
// For any square matrix. The values are NaN if an entry is not finite.
Eigensystem ComputeEigensystem(const Matrix& a);
ComplexVector ComputeEigenvalues(const Matrix& a);

// A = sum of values[i] * left.Row(i)' * right.Row(i), over the shorter side of A.
struct SingularSystem {
  Vector values;  // descending
  Matrix left;    // (min(rows, columns), rows)
  Matrix right;   // (columns, columns): the rows past the rank span the null space
};
SingularSystem ComputeSvd(const Matrix& a);

}  // namespace onset
