#include "workers/jobs/simulate/sweep.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_join.h"
#include "base/cancellation.h"
#include "base/status.h"
#include "workers/numerics/simulation/parameter_sweep.h"
#include "workers/results/system.h"

namespace onset {
namespace {

using simulation::ParameterSweep;
using ListedRuns = google::protobuf::RepeatedPtrField<v1::ListedRun>;

absl::Status AddGrid(const v1::ParameterSweep& spec, int parameter, ParameterSweep& sweep) {
  const auto& grid = spec.grid();
  if (grid.size() != 3 || grid[2] != std::floor(grid[2]) || grid[2] < 2 ||
      grid[2] > simulation::kMaxRuns) {
    return MakeInvalidArgumentError(
        "grid is [{}]; expected [low, high, count], with an integer count from 2 to {}",
        absl::StrJoin(grid, ", "), simulation::kMaxRuns);
  }
  std::vector<double> values(static_cast<size_t>(grid[2]));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = std::lerp(grid[0], grid[1], i / (grid[2] - 1));
  }
  sweep.lists.push_back({parameter, std::move(values)});
  return absl::OkStatus();
}

absl::Status AddDraw(const v1::ParameterSweep& spec, int parameter, ParameterSweep& sweep) {
  const bool logarithmic = spec.uniform().empty();
  const auto& range = logarithmic ? spec.log_uniform() : spec.uniform();
  if (range.size() != 2 || !(range[0] <= range[1]) || (logarithmic && range[0] <= 0)) {
    return MakeInvalidArgumentError("the range is [{}]; expected [low, high], with {}low <= high",
                                    absl::StrJoin(range, ", "), logarithmic ? "0 < " : "");
  }
  sweep.draws.push_back({parameter, range[0], range[1], logarithmic});
  return absl::OkStatus();
}

absl::Status AddParameter(const v1::ParameterSweep& spec, int parameter, ParameterSweep& sweep) {
  const int form_count = !spec.list().empty() + !spec.formula().empty() + !spec.grid().empty() +
                         !spec.uniform().empty() + !spec.log_uniform().empty();
  if (form_count != 1)
    return MakeInvalidArgumentError(
        "{} keys are set; expected one of list, formula, uniform, log_uniform and grid",
        form_count);
  if (!spec.formula().empty()) return absl::OkStatus();
  if (!spec.grid().empty()) return AddGrid(spec, parameter, sweep);
  if (spec.list().empty()) return AddDraw(spec, parameter, sweep);
  sweep.lists.push_back({parameter, {spec.list().begin(), spec.list().end()}});
  return absl::OkStatus();
}

// A candidate is the system's parameters followed by one more value: the index of its source.
class RunSampler {
 public:
  RunSampler(const Simulation& simulation, const ListedRuns& listed, const v1::Runs& source)
      : simulation_(simulation),
        system_(simulation.system()),
        spec_(simulation.recipe().simulate()),
        listed_(listed),
        source_(source) {}

  absl::StatusOr<ChosenRuns> SampleRuns(Random random) {
    sweep_.defaults = system_.defaults();
    sweep_.defaults.push_back(0);
    ONSET_RETURN_IF_ERROR(ReadParameters());
    ONSET_RETURN_IF_ERROR(AddErrorContext("runs", ReadListedRuns()));
    ReadSource();
    const auto where = Condition::Parse(listed_.empty() ? spec_.where() : "", system_.parameters());
    ONSET_RETURN_IF_ERROR(AddErrorContext("where", where.status()));
    sweep_.complete = [&](std::span<double> candidate) {
      CompleteCandidate(candidate);
      return where->IsSatisfied(candidate.first(system_.parameter_count()));
    };
    std::erase_if(assigned_, [&](int index) { return simulation_.IsSpatiallyVarying(index); });
    ChosenRuns chosen;
    for (const int index : assigned_) chosen.runs.add_parameters(system_.parameters()[index]);
    ONSET_RETURN_IF_ERROR(simulation::SampleParameters(
        sweep_, random, CancellationScope::GetProgress(),
        [&](std::span<const double> candidate) { return AddRun(candidate, chosen); }));
    return chosen;
  }

 private:
  absl::Status ReadParameters() {
    for (const v1::ParameterSweep& parameter : spec_.parameters()) {
      ONSET_ASSIGN_OR_RETURN(const int index, system_.FindParameter(parameter.name()));
      ONSET_RETURN_IF_ERROR(AddErrorContext("parameters." + parameter.name(),
                                            AddParameter(parameter, index, sweep_)));
      assigned_.insert(index);
    }
    if (spec_.has_samples()) sweep_.sample_count = spec_.samples();
    return absl::OkStatus();
  }

  absl::Status ReadListedRuns() {
    if (listed_.empty()) return absl::OkStatus();
    if (listed_.size() > simulation::kMaxRuns) {
      return MakeInvalidArgumentError("the run count is {}; the limit is {}", listed_.size(),
                                      simulation::kMaxRuns);
    }
    std::set<int> first;
    for (int i = 0; i < listed_.size(); ++i) {
      std::set<int> named;
      for (const v1::NamedNumber& parameter : listed_[i].parameters()) {
        ONSET_ASSIGN_OR_RETURN(const int index, system_.FindParameter(parameter.name()));
        named.insert(index);
      }
      if (i == 0) first = named;
      if (named != first)
        return MakeInvalidArgumentError("run {} names other parameters than run 0", i);
      const int64_t source = listed_[i].source();
      if (listed_[i].has_source() && (source < 0 || source >= source_.rows_size())) {
        return MakeInvalidArgumentError("run {} has source {}, but `from` gives {} runs", i, source,
                                        source_.rows_size());
      }
    }
    assigned_.merge(first);
    sweep_.sample_count = listed_.size();
    return absl::OkStatus();
  }

  void ReadSource() {
    for (int column = 0; column < source_.parameters_size(); ++column) {
      const absl::StatusOr<int> index = system_.FindParameter(source_.parameters(column));
      if (index.ok() && assigned_.insert(*index).second) inherited_[*index] = column;
    }
    const auto varies = [](const ParameterSweep::List& list) { return list.values.size() > 1; };
    if (source_.rows().empty() || !sweep_.draws.empty() ||
        std::ranges::any_of(sweep_.lists, varies)) {
      return;
    }
    // Nothing else varies, so there is one candidate for each source.
    sweep_.lists.push_back({system_.parameter_count(), std::vector<double>(source_.rows_size())});
  }

  void CompleteCandidate(std::span<double> candidate) {
    double& source = candidate.back();
    if (!source_.rows().empty())
      source = static_cast<double>(candidate_count_ % source_.rows_size());
    if (!listed_.empty()) {
      const v1::ListedRun& run = listed_[candidate_count_];
      if (run.has_source()) source = static_cast<double>(run.source());
      for (const v1::NamedNumber& parameter : run.parameters()) {
        candidate[*system_.FindParameter(parameter.name())] = parameter.value();
      }
    }
    for (const auto& [index, column] : inherited_) {
      candidate[index] = source_.rows(static_cast<int>(source)).values(column);
    }
    simulation_.DeriveParameters(candidate.first(system_.parameter_count()));
    ++candidate_count_;
  }

  absl::Status AddRun(std::span<const double> candidate, ChosenRuns& chosen) const {
    // The table of runs is held whole by the coordinator, and travels in one message.
    constexpr int64_t kMaxValueCount = 2'000'000;
    if ((chosen.runs.rows_size() + 1) * std::ssize(assigned_) > kMaxValueCount) {
      return MakeInvalidArgumentError(
          "parameters: {} are set for each of over {} runs; runs times parameters may be {} at "
          "most. Give constant values in the system's own `parameters`",
          assigned_.size(), chosen.runs.rows_size(), kMaxValueCount);
    }
    v1::Run& run = *chosen.runs.add_rows();
    run.set_frames(spec_.frames());
    run.mutable_values()->Reserve(static_cast<int>(assigned_.size()));
    for (const int index : assigned_) {
      run.add_values(candidate[index]);
      if (std::isfinite(candidate[index])) continue;
      return MakeInvalidArgumentError(
          "parameters.{}: the value is {} in run {}; expected a finite value",
          system_.parameters()[index], candidate[index], chosen.runs.rows_size() - 1);
    }
    if (simulation_.is_restart()) chosen.sources.push_back(std::llround(candidate.back()));
    return absl::OkStatus();
  }

  const Simulation& simulation_;
  const ReactionSystem& system_;
  const v1::SimulateSpec& spec_;
  const ListedRuns& listed_;
  const v1::Runs& source_;
  ParameterSweep sweep_;
  // The parameters that do not keep their defaults, and the source's column for those it gives.
  std::set<int> assigned_;
  std::map<int, int> inherited_;
  int64_t candidate_count_ = 0;
};

}  // namespace

absl::StatusOr<ChosenRuns> ChooseRuns(const Simulation& simulation, const ListedRuns& listed,
                                      const v1::Runs& source, Random random) {
  return RunSampler(simulation, listed, source).SampleRuns(random);
}

}  // namespace onset
