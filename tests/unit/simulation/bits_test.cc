// Stored datasets are replayed, so a run must give the same bits wherever and however it is
// computed.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <future>

#include "tests/unit/simulation/forbid_code.h"
#include "tests/unit/simulation/systems.h"
#include "workers/numerics/simulation/cpu/machine_code.h"

namespace onset::simulation {
namespace {

bool HasFma(int64_t target) {
  return (target & (HWY_SSSE3 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR)) == 0;
}

// Of a run's last frame and means.
uint64_t HashRun(const Variables& variables, int64_t height, int64_t width,
                 const Options& options) {
  const Summary summary = RunSimulation(
      variables, DrawField({std::ssize(variables), height, width}, Random(4)), options);
  uint64_t hash = 0;
  for (const auto* values : {&summary.last_frame.values, &summary.means.values}) {
    for (const float value : *values) hash = hash * 1'000'003 + std::bit_cast<uint32_t>(value);
  }
  return hash;
}

// Each method with fixed steps, and then with adaptive ones.
std::vector<Options> ListMethodOptions() {
  std::vector<Options> all;
  for (const double step : {0.02, 0.0}) {
    for (const Method method : {Method::kEuler, Method::kMidpoint, Method::kRk4}) {
      all.push_back({.boundary = all.size() % 2 == 0 ? Boundary::kPeriodic : Boundary::kReflect,
                     .duration = 0.12,
                     .frame_count = 3,
                     .method = method,
                     .step = step,
                     .tolerance = 0.01});
    }
  }
  return all;
}

TEST(Bits, AreThoseOfTheFirstRelease) {
  if (!HasFma(hwy::SupportedAndGeneratedTargets().front())) GTEST_SKIP() << "no fused multiply-add";
  std::vector<uint64_t> hashes;
  for (const Variables& variables : kReactions) {
    // The other functions are the C library's, whose last bits are not ours to keep.
    if (variables[0].rate.starts_with("sin")) continue;
    uint64_t& hash = hashes.emplace_back();
    for (const Options& options : ListMethodOptions()) hash ^= HashRun(variables, 70, 37, options);
  }
  EXPECT_THAT(hashes,
              testing::ElementsAre(14468768529009952959U, 5379917025161516835U,
                                   2515714454715000193U, 6484600899728612067U, 1734812966062169716U,
                                   17248073947069155621U, 1161360814678831309U));
}

TEST(Bits, AgreeOnTargetsThatAgreeOnFusion) {
  for (const Variables& variables : kReactions) {
    std::map<bool, uint64_t> by_fusion;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      const uint64_t hash = HashRun(variables, 70, 37, {.duration = 0.5, .frame_count = 3});
      EXPECT_EQ(by_fusion.try_emplace(HasFma(target), hash).first->second, hash)
          << variables[0].rate << " on " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Bits, DoNotDependOnTheCores) {
  for (size_t trial = 0; const Options& options : ListMethodOptions()) {
    for (const auto& [height, width] : {std::pair(300, 301), {2100, 40}}) {
      const Variables& variables = kReactions[trial++ % kReactions.size()];
      ExpectSameOnSeveralCores(
          [&, h = height, w = width] { return HashRun(variables, h, w, options); });
    }
  }
}

// The sum needs all its terms again, which is more than any processor has registers for.
Variables MakeSpillingSystem() {
  std::string sum = "0";
  std::string again = "u";
  for (int i = 2; i < 50; ++i) {
    sum += fmt::format(" + u/(v + {})", i);
    again = fmt::format("u/(v + {}) - v*({})", i, again);
  }
  return {{"u", sum, "1"}, {"v", again}};
}

TEST(Bits, AreTheSameWhereCodeMayNotBeGenerated) {
  std::vector<Variables> systems = kReactions;
  systems.push_back(MakeSpillingSystem());
  Random random(6);
  for (int i = 0; i < 60; ++i) {
    systems.push_back({{"u", DrawFormula(random, 5), "1"}, {"v", DrawFormula(random, 3)}});
  }
  const auto hashes = [&] {
    std::vector<uint64_t> all(systems.size());
    for (int i = 0; i < std::ssize(systems); ++i) {
      all[i] = HashRun(systems[i], 1 + i * 7 % 23, 1 + i * 37 % 150, ListMethodOptions()[i % 6]);
    }
    return all;
  };
  const auto interpreted = [&] {
    EXPECT_TRUE(ForbidGeneratedCode());
    EXPECT_FALSE(AssemblePass({Instruction()}, 1));
    return hashes();
  };
  ForEachSimdTarget(
      [&] { EXPECT_EQ(std::async(std::launch::async, interpreted).get(), hashes()); });
}

}  // namespace
}  // namespace onset::simulation
