// How well established a bifurcation point is.
#pragma once

namespace onset::validation {

enum class PointStatus {
  // Computed from known equations.
  kExact,
  // Confirmed by direct simulation.
  kVerified,
  // Located by a model, and consistent with the runs.
  kPredicted,
  // Detected in the runs, and not refined by a validated model.
  kObserved,
  // Located by a model; the runs neither confirm nor exclude it.
  kUnconfirmed,
  // Located by a model; the runs contradict it or do not reach it.
  kRejected,
};

inline bool IsSupported(PointStatus status) { return status < PointStatus::kUnconfirmed; }

}  // namespace onset::validation
