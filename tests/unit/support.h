// Helpers for the unit tests.
#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <utility>

#include "absl/status/statusor.h"
#include "hwy/targets.h"
#include "workers/numerics/execution/parallel.h"

namespace onset {

// Throws on an error, which fails the test.
template <typename T>
T GetOrThrow(absl::StatusOr<T> value) {
  if (!value.ok()) throw std::runtime_error(value.status().ToString());
  return *std::move(value);
}

// Runs `test` once on each SIMD target that this machine has.
template <typename Test>
void ForEachSimdTarget(Test test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Expects `work` to return bit-identical results on one core and on up to three.
template <typename Work>
void ExpectSameOnSeveralCores(Work work) {
  const auto expected = work();
  SetCores(3);
  EXPECT_TRUE(work() == expected);
  SetCores(1);
}

}  // namespace onset
