// The `system` step. Validation gives its complete result, so it has no tasks.
#include "workers/jobs/job.h"

#include <algorithm>

#include "base/status.h"
#include "workers/results/system.h"

namespace onset {
namespace {

// Each of `changes` replaces the entry of its name, or is appended.
template <typename Entries>
void MergeByName(Entries& entries, const Entries& changes) {
  for (const auto& change : changes) {
    const auto same = std::find_if(entries.begin(), entries.end(), [&](const auto& entry) {
      return entry.name() == change.name();
    });
    *(same == entries.end() ? entries.Add() : &*same) = change;
  }
}

absl::StatusOr<v1::SystemSpec> ExpandBuiltin(const v1::SystemSpec& spec) {
  if (spec.builtin().empty()) return spec;
  absl::StatusOr<v1::SystemSpec> system = GetBuiltinSystem(spec.builtin());
  ONSET_RETURN_IF_ERROR(AddErrorContext("builtin", system.status()));
  system->set_name(spec.name());
  MergeByName(*system->mutable_equations(), spec.equations());
  MergeByName(*system->mutable_parameters(), spec.parameters());
  MergeByName(*system->mutable_diffusion(), spec.diffusion());
  if (spec.has_simulate()) *system->mutable_simulate() = spec.simulate();
  return system;
}

class SystemJob final : public Job<v1::SystemSpec> {
  absl::StatusOr<JobMetadata> ValidateSpec(const v1::SystemSpec& spec,
                                           const Inputs& /*inputs*/) const override {
    ONSET_ASSIGN_OR_RETURN(const v1::SystemSpec expanded, ExpandBuiltin(spec));
    ONSET_ASSIGN_OR_RETURN(v1::Result result, MakeSystemResult(expanded));
    return JobMetadata{.result = std::move(result), .is_complete = true};
  }
};

}  // namespace

const JobKind& GetSystemJob() {
  static const SystemJob kind;
  return kind;
}

}  // namespace onset
