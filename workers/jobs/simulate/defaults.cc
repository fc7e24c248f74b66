#include "workers/jobs/simulate/defaults.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "workers/numerics/simulation/parameter_sweep.h"
#include "workers/numerics/simulation/simulator.h"

namespace onset {
namespace {

using Spec = v1::SimulateSpec;

constexpr int64_t kMaxSide = 100'000;
constexpr int64_t kMaxFrames = 1'000'000;
constexpr int kMaxSquares = 10'000;

// Each key that `overrides` has replaces that of `base`.
void OverrideKeys(const Spec& overrides, Spec& base) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  Spec::GetReflection()->ListFields(overrides, &fields);
  for (const auto* field : fields) Spec::GetReflection()->ClearField(&base, field);
  base.MergeFrom(overrides);
}

Spec MakeGeneralDefaults(bool has_diffusion) {
  Spec spec;
  spec.add_grid(has_diffusion ? 64 : 1);
  spec.set_spacing(1);
  spec.set_boundary(v1::PERIODIC);
  spec.set_duration(100);
  spec.set_frames(101);
  spec.set_steady_tolerance(0.01);
  spec.set_method(Spec::RK4);
  spec.set_keep(Spec::LAST);
  return spec;
}

// The system's own keys, less those that belong with something that `spec` replaces.
Spec GetInheritedKeys(const Spec& spec, Spec inherited) {
  if (!spec.start().empty() || !spec.from().empty()) {
    inherited.clear_start_scale();
    inherited.clear_squares();
    inherited.clear_noise();
    inherited.clear_relative_noise();
    inherited.clear_start();
    if (spec.from().empty()) inherited.clear_start_minimum();
  }
  if (!spec.has_dt() && (spec.method() != Spec::METHOD_UNSPECIFIED || spec.has_tolerance())) {
    inherited.clear_method();
    inherited.clear_dt();
  }
  inherited.clear_from();
  return inherited;
}

bool HasInitialStateKeys(const Spec& spec) {
  return !spec.start().empty() || !spec.from().empty() || !spec.start_scale().empty() ||
         spec.has_squares() || spec.has_noise() || spec.has_relative_noise();
}

absl::Status CheckPositive(const std::string& key, double value) {
  if (value > 0 && std::isfinite(value)) return absl::OkStatus();
  return MakeInvalidArgumentError("{}: the value is {}; it must be a positive number", key, value);
}

absl::Status CheckNonNegative(const std::string& key, double value) {
  if (value >= 0 && std::isfinite(value)) return absl::OkStatus();
  return MakeInvalidArgumentError("{}: the value is {}; it must be 0 or a positive number", key,
                                  value);
}

absl::Status CheckIntegerRange(const std::string& key, int64_t value, int64_t low, int64_t high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return MakeInvalidArgumentError("{}: the value is {}; it must be from {} to {}", key, value, low,
                                  high);
}

absl::Status CheckGridAndTime(const Spec& spec) {
  if (spec.grid_size() != 2)
    return MakeInvalidArgumentError(
        "grid: the value is [{}]; expected [rows, columns], or one number",
        absl::StrJoin(spec.grid(), ", "));
  absl::Status status;
  for (const int64_t side : spec.grid())
    status.Update(CheckIntegerRange("grid", side, 1, kMaxSide));
  status.Update(CheckPositive("spacing", spec.spacing()));
  status.Update(CheckPositive("duration", spec.duration()));
  status.Update(CheckIntegerRange("frames", spec.frames(), 2, kMaxFrames));
  status.Update(CheckPositive("steady_tolerance", spec.steady_tolerance()));
  status.Update(CheckNonNegative("dt", spec.dt()));
  ONSET_RETURN_IF_ERROR(status);
  if (!(spec.tolerance() >= 1e-8 && spec.tolerance() <= 0.1)) {
    return MakeInvalidArgumentError("tolerance: the value is {}; it must be from 1e-8 to 0.1",
                                    spec.tolerance());
  }
  if (spec.dt() > 0 && spec.duration() / spec.dt() > simulation::kMaxSteps) {
    return MakeInvalidArgumentError(
        "dt: {} needs {:.3g} steps for a duration of {}; the limit is {:.3g}", spec.dt(),
        spec.duration() / spec.dt(), spec.duration(), simulation::kMaxSteps);
  }
  return absl::OkStatus();
}

absl::Status CheckInitialState(const Spec& spec) {
  if (!spec.start().empty() && !spec.from().empty()) {
    return MakeInvalidArgumentError("start: the runs start from \"{}\"; give `start` or `from`",
                                    spec.from());
  }
  const auto& scale = spec.start_scale();
  if (!scale.empty() &&
      !(scale.size() == 2 && scale[0] <= scale[1] && std::isfinite(scale[1] - scale[0]))) {
    return MakeInvalidArgumentError(
        "start_scale: the value is [{}]; expected finite [low, high], with low <= high",
        absl::StrJoin(scale, ", "));
  }
  absl::Status status = CheckNonNegative("noise", spec.noise());
  status.Update(CheckNonNegative("relative_noise", spec.relative_noise()));
  status.Update(CheckIntegerRange("squares.count", spec.squares().count(), 0, kMaxSquares));
  if (!status.ok() || spec.squares().count() == 0) return status;
  const auto& side = spec.squares().side();
  if (side.empty() || side.size() > 2 || side[0] < 1 || side[0] > *side.rbegin()) {
    return MakeInvalidArgumentError(
        "squares.side: the value is [{}]; expected one side, or [shortest, longest] with 1 <= "
        "shortest <= longest",
        absl::StrJoin(side, ", "));
  }
  if (spec.squares().values().empty()) {
    return MakeInvalidArgumentError(
        "squares.values: the table is empty; expected at least one variable");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Spec> ApplySimulateDefaults(const Spec& spec, const v1::SystemSpec& system,
                                           bool has_diffusion, const v1::DatasetInfo* source) {
  Spec resolved = MakeGeneralDefaults(has_diffusion);
  OverrideKeys(GetInheritedKeys(spec, system.simulate()), resolved);
  if (source != nullptr) {
    resolved.clear_grid();
    resolved.add_grid(source->height());
    resolved.add_grid(source->width());
    if (source->spacing() > 0) resolved.set_spacing(source->spacing());
    if (source->boundary() != v1::BOUNDARY_UNSPECIFIED) resolved.set_boundary(source->boundary());
  }
  OverrideKeys(spec, resolved);
  if (resolved.grid_size() == 1) resolved.add_grid(int64_t{resolved.grid(0)});
  if (!resolved.has_tolerance())
    resolved.set_tolerance(resolved.method() == Spec::EULER ? 1e-3 : 1e-4);
  if (!HasInitialStateKeys(resolved)) {
    resolved.add_start_scale(0.5);
    resolved.add_start_scale(1.5);
    resolved.set_relative_noise(0.05);
  }
  ONSET_RETURN_IF_ERROR(CheckGridAndTime(resolved));
  ONSET_RETURN_IF_ERROR(CheckInitialState(resolved));
  if (resolved.has_samples()) {
    ONSET_RETURN_IF_ERROR(
        CheckIntegerRange("samples", resolved.samples(), 1, simulation::kMaxRuns));
  }
  if (system.ising() && resolved.until_steady()) {
    return MakeInvalidArgumentError(
        "until_steady: the value is true, but the Ising model has no steady state");
  }
  return resolved;
}

}  // namespace onset
