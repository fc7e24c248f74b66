#include "workers/results/sindy_fit.h"

#include <gtest/gtest.h>

#include "proto/wire/tables.h"
#include "tests/unit/support.h"
#include "workers/results/system.h"

namespace onset {
namespace {

v1::Result MakeTwoVariableResult() {
  return GetOrThrow(MakeSystemResult(GetOrThrow(GetBuiltinSystem("brusselator"))));
}

// The layout of release 0.2.1. The diffusion coefficients of member i are i + 1 and i + 3.
v1::Result MakeLegacyResult(double residual) {
  v1::Result result = MakeTwoVariableResult();
  v1::Table& members = AddTable(result, "members", {"member", "variable", "rate", "diffusion"});
  AddRow(members, 0, "u", "-u", "1");
  AddRow(members, 0, "v", "-v", "3");
  AddRow(members, 1, "u", "-u", "2");
  AddRow(members, 1, "v", "-v", "4");
  v1::Table& residuals = AddTable(result, "misfits", {"runs", "variable", "misfit"});
  AddRow(residuals, "training", "u", residual);
  AddRow(residuals, "training", "v", 0.01);
  return result;
}

TEST(SindyFitTest, LegacyTablesGiveMembersAndResidual) {
  EXPECT_FALSE(IsSindyResult(MakeTwoVariableResult()));
  EXPECT_TRUE(IsSindyResult(MakeLegacyResult(0.09)));
  EXPECT_FALSE(HasLargeSindyResidual(MakeLegacyResult(0.09)));
  EXPECT_TRUE(HasLargeSindyResidual(MakeLegacyResult(0.11)));
  const auto members = GetOrThrow(LoadSindyMembers(MakeLegacyResult(0.09)));
  ASSERT_EQ(members.size(), 2);
  EXPECT_EQ(members[0].ComputeDiffusion(members[0].defaults()), (std::vector<double>{1, 3}));
  EXPECT_EQ(members[1].ComputeDiffusion(members[1].defaults()), (std::vector<double>{2, 4}));
}

TEST(SindyFitTest, TypedFieldsOverrideTables) {
  v1::Result result = MakeLegacyResult(0.5);
  v1::SindyFit::Member& member = *result.mutable_sindy_fit()->add_members();
  member.add_rates("-u");
  member.add_diffusion("5");
  EXPECT_TRUE(absl::IsDataLoss(LoadSindyMembers(result).status()));
  member.add_rates("-v");
  member.add_diffusion("6");
  const auto members = GetOrThrow(LoadSindyMembers(result));
  ASSERT_EQ(members.size(), 1);
  EXPECT_EQ(members[0].ComputeDiffusion(members[0].defaults()), (std::vector<double>{5, 6}));
  EXPECT_FALSE(HasLargeSindyResidual(result));
}

}  // namespace
}  // namespace onset
