#pragma once

#include <functional>

namespace onset {

// Receives the fraction `done`, in [0, 1], up to once a millisecond. If it returns false, the
// caller stops with absl::CancelledError.
using Progress = std::function<bool(double done)>;

inline bool IgnoreProgress(double /*done*/) { return true; }

}  // namespace onset
