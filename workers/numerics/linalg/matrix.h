// A dense matrix of doubles, and arithmetic on it that needs no factorisation. It does not include
// Eigen, which is slow to compile.
#pragma once

#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace onset {

using Vector = std::vector<double>;

// Row-major and zero-initialised.
struct Matrix {
  Matrix() = default;
  Matrix(int m, int n)
      : row_count(m), column_count(n), values(static_cast<size_t>(row_count) * column_count) {}
  Matrix(int m, int n, Vector data) : row_count(m), column_count(n), values(std::move(data)) {}

  static Matrix MakeIdentity(int size) {
    Matrix identity(size, size);
    for (int i = 0; i < size; ++i) identity(i, i) = 1;
    return identity;
  }

  double& operator()(int row, int column) { return GetRow(row)[column]; }
  double operator()(int row, int column) const { return GetRow(row)[column]; }
  std::span<double> GetRow(size_t row) {
    return std::span(values).subspan(row * column_count, column_count);
  }
  std::span<const double> GetRow(size_t row) const {
    return std::span(values).subspan(row * column_count, column_count);
  }

  int row_count = 0;
  int column_count = 0;
  Vector values;
};

// Over the length of `a`.
inline double ComputeDot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline double ComputeNorm(std::span<const double> a) { return std::sqrt(ComputeDot(a, a)); }

// y += factor * x, over the length of `x`.
inline void AddScaled(double factor, std::span<const double> x, std::span<double> y) {
  for (size_t i = 0; i < x.size(); ++i) y[i] += factor * x[i];
}

inline Vector MultiplyMatrix(const Matrix& a, std::span<const double> x) {
  Vector product(a.row_count);
  for (int i = 0; i < a.row_count; ++i) product[i] = ComputeDot(a.GetRow(i), x);
  return product;
}

inline Matrix GetLeftColumns(const Matrix& a, int count) {
  Matrix left(a.row_count, count);
  for (int i = 0; i < a.row_count; ++i) {
    for (int j = 0; j < count; ++j) left(i, j) = a(i, j);
  }
  return left;
}

inline Matrix TransposeMatrix(const Matrix& a) {
  Matrix transposed(a.column_count, a.row_count);
  for (int i = 0; i < a.row_count; ++i) {
    for (int j = 0; j < a.column_count; ++j) transposed(j, i) = a(i, j);
  }
  return transposed;
}

}  // namespace onset
