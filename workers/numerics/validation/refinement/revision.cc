#include "workers/numerics/validation/refinement/revision.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace onset::refinement {
namespace {

double GetMidpoint(const VerificationSweep& sweep) {
  return std::midpoint(sweep.bracket.interval.low, sweep.bracket.interval.high);
}

bool IsAbrupt(Kind kind) { return kind == Kind::kFold || kind == Kind::kTransition; }

bool IsDetectable(Kind kind) {
  return IsAbrupt(kind) || kind == Kind::kHopf || kind == Kind::kBranchPoint ||
         kind == Kind::kCycleFold;
}

class Reviser {
 public:
  Reviser(std::vector<ScanPoint> points, int scan, std::span<const VerificationSweep> sweeps,
          double resolution)
      : revision_{.points = std::move(points)}, resolution_(resolution) {
    revision_.sweeps.resize(revision_.points.size());
    for (const VerificationSweep& sweep : sweeps) {
      if (sweep.scan != scan) continue;
      sweeps_.push_back(&sweep);
      if (sweep.has_bracket()) bracketed_.push_back(&sweep);
    }
    // Of the sweeps that detect the same change, the first in this order is used.
    std::ranges::sort(bracketed_, {}, [](const VerificationSweep* sweep) {
      return std::tuple(sweep->is_fresh(), !sweep->bracket.is_unstable,
                        sweep->bracket.interval.width(), sweep->window.low, sweep->origin);
    });
  }

  Revision Run() && {
    for (const VerificationSweep* sweep : bracketed_) ApplyBracket(*sweep);
    for (ScanPoint& point : revision_.points) {
      if (IsContradicted(point)) point.status = PointStatus::kRejected;
    }
    for (const VerificationSweep* sweep : verified_) {
      const VerificationSweep* partner = FindLoopPartner(*sweep);
      if (sweep->origin == SweepOrigin::kBelow && std::ranges::count(verified_, partner) > 0) {
        revision_.hysteresis_loops.push_back({GetMidpoint(*partner), GetMidpoint(*sweep)});
      }
    }
    return std::move(revision_);
  }

 private:
  void ApplyBracket(const VerificationSweep& sweep) {
    const auto is_overlapping = [&](const VerificationSweep* other) {
      return sweep.bracket.interval.Overlaps(other->bracket.interval);
    };
    // Fresh runs may change where restarts do, and still verify a point of their own.
    const auto is_same_change = [&](const VerificationSweep* other) {
      return sweep.is_fresh() == other->is_fresh() && is_overlapping(other);
    };
    if (std::ranges::any_of(verified_, is_same_change)) return;
    if (const std::optional<size_t> index = MatchPoint(sweep)) return VerifyPoint(sweep, *index);
    // A change that the model lacks must be distinct, and detected in two passes.
    if (sweep.bracket.detection_count < 2 || std::ranges::any_of(verified_, is_overlapping)) return;
    revision_.points.push_back({.kind = InferKind(sweep), .position = GetMidpoint(sweep)});
    revision_.sweeps.push_back(nullptr);
    VerifyPoint(sweep, revision_.points.size() - 1);
  }

  // The opposite sweep of the same window, if the two brackets enclose a bistable interval.
  const VerificationSweep* FindLoopPartner(const VerificationSweep& sweep) const {
    const bool is_ascending = sweep.origin == SweepOrigin::kBelow;
    for (const VerificationSweep* other : bracketed_) {
      if (other->window.low != sweep.window.low || sweep.is_fresh() || other->is_fresh()) continue;
      const Interval lower = (is_ascending ? *other : sweep).bracket.interval;
      const Interval upper = (is_ascending ? sweep : *other).bracket.interval;
      if (lower.high < upper.low) return other;
    }
    return nullptr;
  }

  Kind InferKind(const VerificationSweep& sweep) const {
    const bool has_loop = FindLoopPartner(sweep) != nullptr;
    const int oscillation = sweep.is_fresh() ? 0 : sweep.bracket.oscillation;
    if (oscillation == 0) return has_loop ? Kind::kFold : Kind::kTransition;
    if (sweep.bracket.is_unstable && oscillation > 0) return Kind::kHopf;
    return has_loop && oscillation < 0 ? Kind::kCycleFold : Kind::kTransition;
  }

  bool CanMatch(const VerificationSweep& sweep, const ScanPoint& point) const {
    if (point.status == PointStatus::kVerified || !IsDetectable(point.kind)) return false;
    const bool is_transition = point.kind == Kind::kTransition;
    if (sweep.is_fresh() ? !is_transition : is_transition && FindLoopPartner(sweep) != nullptr) {
      return false;
    }
    // Only the sweep confirms an unsupported point, so the kinds must agree.
    if (!IsSupported(point.status) && point.kind != InferKind(sweep)) return false;
    return sweep.bracket.interval.Overlaps(point.interval.Widen(sweep.window.width() / 4));
  }

  // Skips points that are nearer to the other end of a hysteresis loop.
  std::optional<size_t> MatchPoint(const VerificationSweep& sweep) const {
    const std::vector<ScanPoint>& points = revision_.points;
    const VerificationSweep* partner = FindLoopPartner(sweep);
    const auto compute_distance = [&](size_t i, const VerificationSweep& to) {
      return std::abs(points[i].position - GetMidpoint(to));
    };
    const auto compute_rank = [&](size_t i) {
      return std::tuple(!IsSupported(points[i].status), points[i].kind == Kind::kTransition,
                        compute_distance(i, sweep));
    };
    std::optional<size_t> best;
    for (size_t i = 0; i < points.size(); ++i) {
      if (!CanMatch(sweep, points[i])) continue;
      if (partner && compute_distance(i, *partner) < compute_distance(i, sweep)) continue;
      if (!best || compute_rank(i) < compute_rank(*best)) best = i;
    }
    return best;
  }

  // The model's position is kept if it lies in the bracket and its interval is no wider.
  void VerifyPoint(const VerificationSweep& sweep, size_t index) {
    ScanPoint& point = revision_.points[index];
    const Interval bracket = sweep.bracket.interval;
    if (!bracket.ContainsValue(point.position) || point.interval.width() > bracket.width()) {
      point.position = GetMidpoint(sweep);
    }
    // Near an instability, growth is too slow to detect. A restart's perturbation may also end a
    // weakly stable state early, so the interval extends further in the sweep's direction.
    const double margin = sweep.bracket.is_unstable ? 1.5 * resolution_ : 0;
    const double forward_margin = std::max(margin, resolution_);
    point.interval = {
        bracket.low - (sweep.origin == SweepOrigin::kAbove ? forward_margin : margin),
        bracket.high + (sweep.origin == SweepOrigin::kBelow ? forward_margin : margin)};
    point.status = PointStatus::kVerified;
    revision_.sweeps[index] = &sweep;
    verified_.push_back(&sweep);
  }

  // A sweep always detects an abrupt change. It may miss a continuous one in noisy features, so
  // that is rejected only if another point of its window was verified.
  bool IsContradicted(const ScanPoint& point) const {
    if (point.status != PointStatus::kPredicted && point.status != PointStatus::kObserved) {
      return false;
    }
    return IsDetectable(point.kind) &&
           std::ranges::any_of(IsAbrupt(point.kind) ? sweeps_ : verified_,
                               [&](const VerificationSweep* sweep) {
                                 return sweep->window.ContainsValue(point.position);
                               });
  }

  Revision revision_;
  double resolution_;
  // The scan's sweeps, those with a bracket, and those that verified a point.
  std::vector<const VerificationSweep*> sweeps_;
  std::vector<const VerificationSweep*> bracketed_;
  std::vector<const VerificationSweep*> verified_;
};

}  // namespace

Revision RevisePoints(std::vector<ScanPoint> points, int scan,
                      std::span<const VerificationSweep> sweeps, const ScanRanges& ranges) {
  return Reviser(std::move(points), scan, sweeps, ranges.GetResolution()).Run();
}

}  // namespace onset::refinement
