#include "workers/numerics/validation/point_validator.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "workers/numerics/model/equilibria.h"
#include "workers/numerics/statistics/descriptive.h"

namespace onset::validation {
namespace {

// The runs that decide a point are long enough to settle if they hold this many of its periods.
constexpr double kSettlingCycleCount = 6;

struct Rejection {
  PointStatus status;
  std::string reason;
};
using Check = std::optional<Rejection>;

Check MakeRejected(std::string reason) {
  return Rejection{PointStatus::kRejected, std::move(reason)};
}
Check MakeUnconfirmed(std::string reason) {
  return Rejection{PointStatus::kUnconfirmed, std::move(reason)};
}

class PointValidation {
 public:
  PointValidation(const PointValidator& validator, const DetectionCluster& cluster)
      : validator_(validator),
        options_(validator.options),
        ensemble_(validator.ensemble),
        line_(validator.line),
        cluster_(cluster),
        detection_(cluster.detections[0]),
        estimate_{.solution = cluster.solution,
                  .member_count = static_cast<int>(cluster.detections.size()),
                  .prediction_width = cluster.prediction_interval.width(),
                  .side = detection_.side},
        position_(estimate_.solution.parameters[validator.axis.parameter]) {}

  BifurcationEstimate Run() && {
    estimate_.is_in_gap = line_.FindGap(position_) || line_.is_unsampled;
    estimate_.has_mixed_criticality =
        std::ranges::any_of(cluster_.detections, [&](const MemberDetection& detection) {
          return detection.solution.lyapunov * cluster_.solution.lyapunov < 0;
        });
    estimate_.interval = cluster_.prediction_interval.Widen(
        options_.bias_fraction * line_.ComputeDistanceToRuns(position_) +
        options_.min_half_width * line_.extent.width() +
        ensemble_.parameter_error(validator_.axis.parameter, position_));
    Check check = CheckRuns();
    if (!check) check = CheckMembers();
    if (check) {
      estimate_.status = check->status;
      estimate_.rejection_reason = std::move(check->reason);
    }
    return std::move(estimate_);
  }

 private:
  Check CheckMembers() const {
    const auto reason = CheckMemberAgreement(estimate_, static_cast<int>(ensemble_.members.size()),
                                             line_, options_);
    return reason ? MakeUnconfirmed(*reason) : std::nullopt;
  }

  Check CheckRuns() {
    if (const auto reason = CheckDistanceToRuns(line_, position_)) return MakeRejected(*reason);
    if (validator_.observations.p_value > options_.significance_level) {
      return MakeRejected(fmt::format("the runs show no dependence on the parameter (p = {:.2g})",
                                      validator_.observations.p_value));
    }
    if (cluster_.solution.unstable_count > 0)
      return MakeRejected("its branch is unstable on both sides");
    switch (*cluster_.solution.kind) {
      case Kind::kHopf:
        return CheckHopfPoint();
      case Kind::kFold:
        return CheckFold();
      case Kind::kTransition:
        return CheckTransition();
      case Kind::kPeriodDoubling:
        return RequireChange({ChangeType::kPeriodDoubling});
      case Kind::kCycleFold:
        return CheckJump({ChangeType::kOscillation, ChangeType::kAmplitude});
      default:
        if (cluster_.solution.orbit) return RequireChange({ChangeType::kAmplitude});
        return CountRunsNearState() > 0 ? std::nullopt : MakeRejected("no run reaches its branch");
    }
  }

  // The nearest change of one of `types` whose bracket meets `interval`.
  std::optional<size_t> MatchChange(const std::vector<Change>& changes,
                                    std::initializer_list<ChangeType> types, Interval interval,
                                    int direction = 0) const {
    interval = interval.Widen(options_.match_tolerance * line_.extent.width());
    const auto compute_distance = [&](size_t i) {
      return std::abs(changes[i].position - position_);
    };
    std::optional<size_t> nearest;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (std::ranges::count(types, changes[i].type) == 0 || direction * changes[i].direction < 0 ||
          !changes[i].bracket.Overlaps(interval)) {
        continue;
      }
      if (!nearest || compute_distance(i) < compute_distance(*nearest)) nearest = i;
    }
    return nearest;
  }

  Check RequireChange(std::initializer_list<ChangeType> types) {
    estimate_.change_index =
        MatchChange(validator_.observations.changes, types, estimate_.interval);
    return estimate_.change_index ? std::nullopt
                                  : MakeRejected("the runs show no such change there");
  }

  // Runs on two attractors say that the change lies between them, and nothing more.
  Check CheckJump(std::initializer_list<ChangeType> types) {
    Check check = RequireChange(types);
    estimate_.interval = estimate_.interval.ComputeHull(line_.FindBracket(position_));
    if (line_.HasWideGapAt(position_, options_.max_gap_width)) {
      return MakeUnconfirmed("the change lies in an unsampled gap");
    }
    return check;
  }

  // Keeps the estimate and its interval within `limits`, up to the error in the runs' parameter.
  void ClampEstimate(Interval limits) {
    const int parameter = validator_.axis.parameter;
    limits = limits.Widen(2 * ensemble_.parameter_error(parameter, position_));
    for (double* value : {&estimate_.solution.parameters[parameter], &estimate_.interval.low,
                          &estimate_.interval.high}) {
      *value = std::clamp(*value, limits.low, limits.high);
    }
  }

  const Change& GetChange() const {
    return validator_.observations.changes[*estimate_.change_index];
  }

  Check CheckTransition() {
    Check check = CheckJump({ChangeType::kPattern, ChangeType::kLevel});
    if (check) return check;
    if (!GetChange().bracket.ContainsValue(position_))
      return MakeRejected("the runs change elsewhere");
    if (cluster_.prediction_interval.width() > GetChange().bracket.width()) {
      return MakeRejected("the members place it no better than the runs do");
    }
    ClampEstimate(GetChange().bracket);
    return std::nullopt;
  }

  // A fold ends one of two levels.
  Check CheckFold() {
    const Interval interval =
        estimate_.interval.Widen(options_.match_tolerance * line_.extent.width());
    Check check = CheckJump({ChangeType::kPattern, ChangeType::kLevel});
    const std::vector<size_t> inside =
        line_.ListNearest(position_, detection_.side, options_.neighbour_count);
    const auto on_branch =
        std::ranges::find_if(inside, [&](size_t i) { return IsOnBranch(line_.near_runs[i]); });
    if (on_branch == inside.end()) return MakeRejected("no run reaches its branch");
    if (check && check->status == PointStatus::kUnconfirmed) return check;
    // Features cannot show a pattern's phase, so any onset of a pattern can pass for a fold.
    if (!check && GetChange().type == ChangeType::kPattern && !GetChange().has_coexistence) {
      return MakeRejected("the runs show a pattern's onset, but no hysteresis");
    }
    const std::vector<size_t> outside =
        line_.ListNearest(detection_.side > 0 ? interval.low : interval.high, -detection_.side,
                          options_.neighbour_count);
    if (outside.empty()) return MakeUnconfirmed("no run lies clearly beyond it");
    if (!IsLevelEndpoint(line_, position_, inside, outside, options_)) {
      return MakeRejected("the runs show no level that ends there");
    }
    const double last = line_.near_runs[*on_branch].position;
    estimate_.interval = estimate_.interval.ComputeHull({last, last});
    return std::nullopt;
  }

  Check CheckHopfPoint() {
    if (CountRunsOnBranch(-1) + CountRunsOnBranch(1) == 0)
      return MakeRejected("no run reaches its branch");
    // Before a subcritical point perturbed runs oscillate already, and before any other they may
    // decay too slowly to tell. So the point may lie some way into the oscillating runs.
    const int side = detection_.side;
    const double max_offset = options_.max_interval_width * line_.extent.width();
    const double farthest = position_ - side * max_offset;
    estimate_.change_index =
        MatchChange(validator_.observations.changes, {ChangeType::kOscillation},
                    estimate_.interval.ComputeHull({farthest, farthest}), side);
    if (!estimate_.change_index) return CheckUnobservedHopfPoint();
    // The equilibrium is stable wherever runs rest.
    Interval limits = GetChange().bracket;
    (side > 0 ? limits.high : limits.low) += side * max_offset;
    if (!limits.Overlaps(estimate_.interval)) return MakeRejected("the runs change elsewhere");
    ClampEstimate(limits);
    return std::nullopt;
  }

  // Transients and noise show how the damping changes, so a Hopf point alone may be found where no
  // run shows a steady oscillation.
  Check CheckUnobservedHopfPoint() const {
    const double period = 2 * std::numbers::pi / cluster_.solution.frequency;
    if (period < 4 * ensemble_.frame_interval || period > 2 * ensemble_.duration) {
      return MakeRejected("the frames do not resolve its period");
    }
    const Labels& labels = validator_.observations.oscillation;
    const auto list_runs = [&](int side, int count) {
      const double edge = side > 0 ? estimate_.interval.high : estimate_.interval.low;
      return line_.ListNearest(edge, side, count);
    };
    const std::vector<size_t> stable = list_runs(-detection_.side, options_.neighbour_count);
    const std::vector<size_t> unstable = list_runs(detection_.side, options_.neighbour_count);
    const auto is_common = [&](const std::vector<size_t>& runs, bool label) {
      return 4 * std::ranges::count(runs, label, [&](size_t i) { return labels[i]; }) >
             std::ssize(runs);
    };
    if (is_common(unstable, false)) return MakeRejected("the runs past it stay at rest");
    if (is_common(stable, true)) return MakeRejected("the runs before it oscillate already");
    if (!Interval{validator_.axis.low, validator_.axis.high}.ContainsInterval(estimate_.interval)) {
      return MakeUnconfirmed("it may lie outside the searched range");
    }
    if (!line_.extent.ContainsValue(position_)) return std::nullopt;
    if (stable.empty() || unstable.empty()) return MakeUnconfirmed("no run lies clearly beyond it");
    const auto compute_amplitude = [&](int side) {
      return statistics::ComputeMedian(
          list_runs(side, std::max<int>(options_.neighbour_count, std::ssize(labels) / 4)),
          [&](size_t i) { return line_.near_runs[i].run->statistics.amplitude; });
    };
    if (ensemble_.duration > kSettlingCycleCount * period &&
        compute_amplitude(detection_.side) <
            options_.min_effect_ratio * compute_amplitude(-detection_.side)) {
      return MakeUnconfirmed("the runs past it fluctuate little more than those before it");
    }
    return std::nullopt;
  }

  int64_t CountRunsNearState() const {
    int64_t count = 0;
    for (const int side : {-1, 1}) {
      count += std::ranges::count_if(
          line_.ListNearest(position_, side, options_.neighbour_count), [&](size_t i) {
            return ensemble_.ComputeDistance(line_.near_runs[i].run->tail,
                                             cluster_.solution.state) <=
                   options_.max_branch_distance;
          });
    }
    return count;
  }

  // Of the nearest runs on one side.
  int64_t CountRunsOnBranch(int side) const {
    return std::ranges::count_if(line_.ListNearest(position_, side, options_.neighbour_count),
                                 [&](size_t i) { return IsOnBranch(line_.near_runs[i]); });
  }

  // The state that the branch has at `position`, if it gets there from the point without turning.
  const Vector* FindBranchState(double position, int direction) const {
    const std::vector<Solution>& branch =
        validator_.diagrams[detection_.member].branches[detection_.index.branch].solutions;
    const auto compute_remaining = [&](int i) {
      return position - branch[i].parameters[validator_.axis.parameter];
    };
    for (int i = detection_.index.index + direction; i >= 0 && i < std::ssize(branch);
         i += direction) {
      const double remaining = compute_remaining(i);
      const double before = compute_remaining(i - direction);
      if (remaining * before <= 0) return &branch[i].state;
      if (std::abs(remaining) > std::abs(before)) break;
    }
    return nullptr;
  }

  bool IsOnBranch(const Neighbour& neighbour) const {
    return std::ranges::any_of(std::array{-1, 1}, [&](int direction) {
      const Vector* guess = FindBranchState(neighbour.position, direction);
      if (guess == nullptr) return false;
      const std::optional<Vector> state = continuation::SolveEquilibrium(
          *ensemble_.members[detection_.member], neighbour.run->parameters, *guess);
      return state && ensemble_.ComputeDistance(*state, *guess) <= 1 &&
             ensemble_.ComputeDistance(neighbour.run->tail, *state) <= options_.max_branch_distance;
    });
  }

  const PointValidator& validator_;
  const ValidationOptions& options_;
  const Ensemble& ensemble_;
  const LineCoverage& line_;
  const DetectionCluster& cluster_;
  const MemberDetection& detection_;
  BifurcationEstimate estimate_;
  double position_;
};

}  // namespace

std::optional<std::string> CheckDistanceToRuns(const LineCoverage& line, double position) {
  if (line.IsRemote() || line.ComputeDistanceToRuns(position) > line.extent.width()) {
    return "it is far from every training run";
  }
  return std::nullopt;
}

std::optional<std::string> CheckMemberAgreement(const BifurcationEstimate& estimate,
                                                int ensemble_size, const LineCoverage& line,
                                                const ValidationOptions& options) {
  if (ensemble_size == 1) return "a single model has no ensemble to confirm it";
  if (estimate.member_count < options.min_member_fraction * ensemble_size - 1e-9) {
    return fmt::format("only {} of {} members find it", estimate.member_count, ensemble_size);
  }
  if (estimate.prediction_width > options.max_interval_width * line.extent.width()) {
    return "the members disagree on where it is";
  }
  return std::nullopt;
}

BifurcationEstimate PointValidator::Validate(const DetectionCluster& cluster) const {
  return PointValidation(*this, cluster).Run();
}

}  // namespace onset::validation
