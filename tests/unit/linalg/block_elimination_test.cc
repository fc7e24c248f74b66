#include "workers/numerics/linalg/block_elimination.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "tests/unit/support.h"
#include "workers/numerics/linalg/decompositions.h"

namespace onset::continuation {
namespace {

// A square system with its right-hand sides, then the padding.
Matrix MakeRandomBlock(int size, int side_count, int lane = 0) {
  Random random(size + 100 * lane);
  Matrix block(size, size + side_count + kPaddingColumns);
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size + side_count; ++j) block(i, j) = random.DrawNormal();
  }
  return block;
}

Vector SolveColumn(const Matrix& block, int column) {
  Vector b;
  for (int i = 0; i < block.row_count; ++i) b.push_back(block(i, column));
  return *SolveLinearSystem(GetLeftColumns(block, block.row_count), b);
}

// Each lane has a system of its own. Those of odd sizes are banded.
TEST(Elimination, AugmentedSolvesMatchTheLibrary) {
  ForEachSimdTarget([] {
    for (int size = 1; size <= 20; ++size) {
      const int columns = size + 3;
      std::vector<Matrix> originals;
      Matrix blocks(size * columns, kLaneCount);
      for (int lane = 0; lane < kLaneCount; ++lane) {
        Matrix& original = originals.emplace_back(MakeRandomBlock(size, 3, lane));
        for (int entry = 0; entry < blocks.row_count; ++entry) {
          const auto [i, j] = std::div(entry, columns);
          if (size % 2 == 1 && j < size && std::abs(i - j) > 2) original(i, j) = 0;
          blocks(entry, lane) = original(i, j);
        }
      }
      SolveAugmented(size, columns, blocks.values.data());
      for (int lane = 0; lane < kLaneCount; ++lane) {
        for (int column = size; column < columns; ++column) {
          const Vector expected = SolveColumn(originals[lane], column);
          for (int i = 0; i < size; ++i) {
            EXPECT_NEAR(blocks(i * columns + column, lane), expected[i], 1e-9);
          }
        }
      }
    }
  });
}

TEST(Elimination, TriangularizingKeepsTheSolution) {
  ForEachSimdTarget([] {
    for (int columns = 1; columns <= 10; ++columns) {
      const int size = 2 * columns + 2;
      Matrix block = MakeRandomBlock(size, 1);
      const Vector expected = SolveColumn(block, size);
      TriangularizeBlock(block, 2 * columns, columns);
      for (int k = 0; k < columns; ++k) {
        for (int i = k + 1; i < size; ++i) block(i, k) = 0;
      }
      const Vector solution = SolveColumn(block, size);
      for (int i = 0; i < size; ++i) EXPECT_NEAR(solution[i], expected[i], 1e-9);
    }
  });
}

}  // namespace
}  // namespace onset::continuation
