#include "workers/numerics/execution/parallel.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cfenv>
#include <latch>

namespace onset {
namespace {

using testing::Each;

class Parallel : public testing::Test {
 protected:
  void SetUp() override { SetCores(4); }
  void TearDown() override { SetCores(1); }
};

TEST_F(Parallel, CallsEachItemOnce) {
  for (const int count : {0, 1, 2, 3, 1000}) {
    std::vector<std::atomic<int>> calls(count);
    ParallelFor(count, [&](int64_t i) { ++calls[i]; });
    for (const std::atomic<int>& call_count : calls) EXPECT_EQ(call_count, 1);
  }
}

TEST_F(Parallel, NestedWorkHasOneCore) {
  EXPECT_THAT(ParallelMap(8, [](int64_t) { return GetCoreCount(); }), Each(1));
}

TEST_F(Parallel, EveryCoreWorksAtOnceWithTheCallersRounding) {
  ParallelFor(GetCoreCount(), [](int64_t) {});
  std::fesetround(FE_UPWARD);
  std::latch all_started(GetCoreCount());
  const std::vector<int> roundings = ParallelMap(GetCoreCount(), [&](int64_t) {
    all_started.arrive_and_wait();
    return std::fegetround();
  });
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(roundings, Each(FE_UPWARD));
}

TEST_F(Parallel, StartsNothingOnceProgressSaysStop) {
  std::atomic<int> calls = 0;
  EXPECT_FALSE(
      ParallelFor(100, [](double done) { return done < 0.095; }, [&](int64_t) { ++calls; }));
  EXPECT_EQ(calls, 10);
}

}  // namespace
}  // namespace onset
