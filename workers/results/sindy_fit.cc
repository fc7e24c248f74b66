#include "workers/results/sindy_fit.h"

#include <algorithm>
#include <utility>

#include "proto/wire/tables.h"
#include "workers/numerics/learning/sindy/ensemble.h"
#include "workers/results/result_type.h"
#include "workers/results/system.h"

namespace onset {
namespace {

// Results of release 0.2.1 have no `sindy_fit`. They hold its values only in the tables "members"
// (member, variable, rate, diffusion) and "misfits" (runs, variable, misfit).
v1::SindyFit ConvertLegacySindyTables(const v1::Result& result) {
  v1::SindyFit fit;
  for (const v1::Row& row : FindTable(result, "members").rows()) {
    if (fit.members().empty() || row.cells(0).number() >= fit.members_size()) fit.add_members();
    v1::SindyFit::Member& member = *fit.mutable_members()->rbegin();
    member.add_rates(row.cells(2).text());
    member.add_diffusion(row.cells(3).text());
  }
  for (const v1::Row& row : FindTable(result, "misfits").rows()) {
    fit.set_max_residual(std::max(fit.max_residual(), row.cells(2).number()));
  }
  return fit;
}

v1::SindyFit ReadSindyFit(const v1::Result& result) {
  return result.has_sindy_fit() ? result.sindy_fit() : ConvertLegacySindyTables(result);
}

}  // namespace

bool IsSindyResult(const v1::Result& result) {
  return GetResultType(result) == ResultType::kSystem && !ReadSindyFit(result).members().empty();
}

bool HasLargeSindyResidual(const v1::Result& result) {
  return ReadSindyFit(result).max_residual() > sindy::kMaxRelativeResidual;
}

absl::StatusOr<std::vector<ReactionSystem>> LoadSindyMembers(const v1::Result& result) {
  ONSET_ASSIGN_OR_RETURN(v1::SystemSpec system, UnpackDetail<v1::SystemSpec>(result, "system"));
  const v1::SindyFit fit = ReadSindyFit(result);
  std::vector<ReactionSystem> members;
  for (const v1::SindyFit::Member& member : fit.members()) {
    if (member.rates_size() != system.equations_size() ||
        member.diffusion_size() != system.diffusion_size()) {
      return MakeError(
          absl::StatusCode::kDataLoss,
          "member {} of result {} has {} rates and {} diffusion coefficients; expected {} and {}",
          members.size(), result.id(), member.rates_size(), member.diffusion_size(),
          system.equations_size(), system.diffusion_size());
    }
    for (int i = 0; i < member.rates_size(); ++i) {
      system.mutable_equations(i)->set_formula(member.rates(i));
    }
    for (int i = 0; i < member.diffusion_size(); ++i) {
      system.mutable_diffusion(i)->set_formula(member.diffusion(i));
    }
    ONSET_ASSIGN_OR_RETURN(ReactionSystem equations, MakeReactionSystem(system));
    members.push_back(std::move(equations));
  }
  return members;
}

}  // namespace onset
