#include "workers/numerics/learning/sindy/ensemble.h"

#include <span>

#include "base/status.h"

namespace onset::sindy {

absl::StatusOr<std::vector<Equations>> FitEnsemble(std::vector<Domain> domains,
                                                   const FitOptions& options, Random random) {
  constexpr int kMemberCount = 5;
  std::vector<Equations> members(kMemberCount);
  for (Equations& member : members) {
    random.ShuffleItems(domains);
    ONSET_ASSIGN_OR_RETURN(member,
                           FitEquations(std::span(domains).first(domains.size() / 2), options));
  }
  return members;
}

}  // namespace onset::sindy
