#include "workers/numerics/linalg/decompositions.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/random.h"

namespace onset {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

Matrix DrawMatrix(int row_count, int column_count) {
  Random random(row_count * 100 + column_count);
  Matrix a(row_count, column_count);
  for (double& value : a.values) value = random.DrawNormal();
  return a;
}

auto IsNear(const Vector& expected) { return Pointwise(DoubleNear(1e-9), expected); }

TEST(Linear, SolversRecoverAKnownSolution) {
  for (const int size : {1, 2, 7, 40}) {
    const Matrix x = DrawMatrix(size, 3);
    const Vector first = DrawMatrix(size, 1).values;
    const Matrix square = DrawMatrix(size, size);
    EXPECT_THAT(*SolveLinearSystem(square, MultiplyMatrix(square, first)), IsNear(first));
    Matrix b = MultiplyMatrix(square, x);
    Lu(square).Solve(b);
    EXPECT_THAT(b.values, IsNear(x.values));
    const Matrix tall = DrawMatrix(2 * size, size);
    EXPECT_THAT(SolveLeastSquares(tall, MultiplyMatrix(tall, x)).values, IsNear(x.values));
    const Matrix gram = MultiplyMatrix(TransposeMatrix(tall), tall);
    EXPECT_THAT(SolveCholesky(*FactorCholesky(gram), MultiplyMatrix(gram, first)), IsNear(first));
  }
}

TEST(Linear, SingularAndIndefiniteMatricesGiveNothing) {
  EXPECT_FALSE(SolveLinearSystem(Matrix(2, 2, {1, 2, 2, 4}), {1, 1}));
  EXPECT_FALSE(FactorCholesky(Matrix(2, 2, {1, 2, 2, 1})));
}

TEST(Linear, DeterminantCountsRowExchanges) {
  const Lu factors(Matrix(2, 2, {1, 2, 3, 4}));
  EXPECT_EQ(factors.GetDeterminantSign(), -1);
  EXPECT_NEAR(factors.ComputeLogAbsDeterminant(), std::log(2), 1e-14);
}

TEST(Linear, EigenvaluesAreOrderedAndFreeOfUnits) {
  const Matrix a(3, 3, {1, -2e12, 0, 2e-12, 1, 0, 1, 1, 3});
  const Eigensystem system = ComputeEigensystem(a);
  const ComplexVector expected = {{3, 0}, {1, 2}, {1, -2}};
  for (int i = 0; i < 3; ++i) EXPECT_LT(std::abs(system.values[i] - expected[i]), 1e-12);
  const ComplexVector& vector = system.vectors[1];
  EXPECT_LT(std::abs(vector[0] / vector[1] - Complex(0, 1e12)), 1);
}

TEST(Linear, SingularValuesAreRootsOfTheGramEigenvalues) {
  const Matrix wide = DrawMatrix(3, 4);
  const SingularSystem svd = ComputeSvd(wide);
  const SymmetricEigensystem gram =
      ComputeSymmetricEigensystem(MultiplyMatrix(TransposeMatrix(wide), wide));
  for (int i = 0; i < 3; ++i) {
    EXPECT_NEAR(svd.values[i] * svd.values[i], gram.values[3 - i], 1e-12);
    EXPECT_NEAR(ComputeDot(svd.left.GetRow(i), MultiplyMatrix(wide, svd.right.GetRow(i))),
                svd.values[i], 1e-12);
  }
  EXPECT_NEAR(std::abs(ComputeDot(svd.right.GetRow(3), gram.vectors.GetRow(0))), 1, 1e-12);
}

}  // namespace
}  // namespace onset
