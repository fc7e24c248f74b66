#include "workers/numerics/inverse/pinn/restarts.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace onset::inverse {
namespace {

TEST(PinnRestartsTest, DuplicatesAndLargeLossesAreNotSolutions) {
  const std::vector<PinnRestart> restarts = {{0, 1, {.unknowns = {1, 2}}},
                                             {1, 2, {.unknowns = {1.04, 2}}},
                                             {2, 9, {.unknowns = {1, 2.2}}},
                                             {3, 11, {.unknowns = {5, 5}}}};
  EXPECT_THAT(SelectDistinctRestarts(restarts),
              testing::ElementsAre(restarts.data(), &restarts[2]));
}

TEST(PinnRestartsTest, TheLargestDisagreementInflatesEveryError) {
  Vector errors = {4, 8, 0};
  InflateStandardErrors({3, 1, 9}, {0, 1, 0}, errors);
  EXPECT_THAT(errors, testing::Pointwise(testing::DoubleEq(), Vector{5, 10, 0}));
}

}  // namespace
}  // namespace onset::inverse
