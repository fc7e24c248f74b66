#pragma once

namespace onset {

// Lets the library use up to `core_count` cores, clamped to [1, the number available]. The default
// is 1. Results do not depend on it. Thread-safe.
void SetCores(int core_count);

}  // namespace onset
