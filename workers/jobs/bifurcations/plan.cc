#include "workers/jobs/bifurcations/plan.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/spelling.h"
#include "base/status.h"

namespace onset {
namespace {

absl::StatusOr<int> FindName(const std::string& key, const std::string& name,
                             const std::string& category, const std::vector<std::string>& names) {
  if (const std::optional<int> index = FindNameIndex(name, names)) return *index;
  return MakeInvalidArgumentError("{}.{}: there is no such {}; there are {}", key, name, category,
                                  names.empty() ? "none" : absl::StrJoin(names, ", "));
}

absl::Status CheckRange(const std::string& key, const v1::NamedNumbers& range) {
  if (range.values_size() == 2 && range.values(0) < range.values(1)) return absl::OkStatus();
  return MakeInvalidArgumentError("{}.{}: is [{}]; expected [low, high] with low < high", key,
                                  range.name(), absl::StrJoin(range.values(), ", "));
}

// The index of a parameter that is named for the first time, with finite values.
absl::StatusOr<int> FindUnusedParameter(const ScanPlan& plan, const std::string& key,
                                        const v1::NamedNumbers& entry) {
  ONSET_ASSIGN_OR_RETURN(const int index,
                         FindName(key, entry.name(), "parameter", plan.parameters));
  if (plan.HasParameter(index))
    return MakeInvalidArgumentError("{}.{}: is already varied or set", key, entry.name());
  const auto is_finite = [](double value) { return std::abs(value) < 1e150; };
  if (entry.values().empty() || !std::ranges::all_of(entry.values(), is_finite)) {
    return MakeInvalidArgumentError("{}.{}: is [{}]; expected one or more finite values", key,
                                    entry.name(), absl::StrJoin(entry.values(), ", "));
  }
  return index;
}

}  // namespace

absl::StatusOr<ScanPlan> ScanPlan::Create(std::vector<std::string> variables,
                                          std::vector<std::string> parameters,
                                          const MessageList<v1::NamedNumbers>& vary,
                                          const MessageList<v1::NamedNumbers>& at) {
  if (variables.size() > kMaxVariables) {
    return MakeInvalidArgumentError("from: has {} variables; expected <= {}", variables.size(),
                                    kMaxVariables);
  }
  ScanPlan plan{.variables = std::move(variables), .parameters = std::move(parameters)};
  for (const v1::NamedNumbers& range : vary) {
    ONSET_RETURN_IF_ERROR(CheckRange("vary", range));
    ONSET_ASSIGN_OR_RETURN(const int index, FindUnusedParameter(plan, "vary", range));
    plan.axes.push_back({index, range.values(0), range.values(1)});
  }
  for (const v1::NamedNumbers& list : at) {
    ONSET_ASSIGN_OR_RETURN(const int index, FindUnusedParameter(plan, "at", list));
    const int64_t scan_count = int64_t{plan.CountScans()} * list.values_size();
    if (scan_count > kMaxScans) {
      return MakeInvalidArgumentError("at: has at least {} combinations of values; expected <= {}",
                                      scan_count, kMaxScans);
    }
    plan.scanned.push_back(index);
    plan.values.emplace_back(list.values().begin(), list.values().end());
  }
  return plan;
}

int ScanPlan::CountScans() const {
  int count = 1;
  for (const Vector& list : values) count *= static_cast<int>(list.size());
  return count;
}

Vector ScanPlan::GetParameters(int scan, Vector defaults) const {
  for (size_t i = scanned.size(); i-- > 0;) {
    const int count = static_cast<int>(values[i].size());
    defaults[scanned[i]] = values[i][scan % count];
    scan /= count;
  }
  return defaults;
}

bool ScanPlan::HasParameter(int parameter) const {
  return std::ranges::count(scanned, parameter) +
             std::ranges::count(axes, parameter, &continuation::Axis::parameter) >
         0;
}

bool ScanPlan::IsOnScan(int scan, const v1::BifurcationPoint& point) const {
  const Vector expected = GetParameters(scan, Vector(parameters.size()));
  return std::ranges::all_of(scanned,
                             [&](int i) { return point.parameters(i).value() == expected[i]; });
}

absl::StatusOr<continuation::ContinuationProblem> MakeContinuationProblem(
    const ReactionSystem& system, const ScanPlan& plan,
    const MessageList<v1::NamedNumbers>& bounds) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  continuation::ContinuationProblem problem{
      .field = &system, .parameters = system.defaults(), .axes = plan.axes};
  for (const v1::NamedNumbers& range : bounds) {
    ONSET_RETURN_IF_ERROR(CheckRange("bounds", range));
    ONSET_ASSIGN_OR_RETURN(const int i,
                           FindName("bounds", range.name(), "variable", plan.variables));
    problem.lower_bounds.resize(system.state_size(), -kInfinity);
    problem.upper_bounds.resize(system.state_size(), kInfinity);
    problem.lower_bounds[i] = range.values(0);
    problem.upper_bounds[i] = range.values(1);
  }
  if (system.has_diffusion()) {
    problem.diffusion = [&system](const Vector& parameters) {
      return system.ComputeDiffusion(parameters);
    };
  }
  return problem;
}

absl::StatusOr<continuation::ExactOptions> MakeExactOptions(
    const MessageList<v1::NamedNumber>& start, const ScanPlan& plan) {
  continuation::ExactOptions options;
  for (const v1::NamedNumber& entry : start) {
    if (!std::isfinite(entry.value()))
      return MakeInvalidArgumentError("start.{}: is {}; expected a finite value", entry.name(),
                                      entry.value());
    if (!plan.axes.empty() && entry.name() == plan.parameters[plan.axes[0].parameter]) {
      options.initial_parameter = entry.value();
      continue;
    }
    ONSET_ASSIGN_OR_RETURN(const int i,
                           FindName("start", entry.name(), "variable", plan.variables));
    options.initial_state.resize(plan.variables.size());
    options.initial_state[i] = entry.value();
  }
  return options;
}

// The cost of a cycle grows with the cube of the number of variables.
bool ShouldFollowCycles(const v1::BifurcationsSpec& spec, const ScanPlan& plan) {
  return spec.has_cycles() ? spec.cycles() : plan.variables.size() <= 40;
}

}  // namespace onset
