#pragma once

namespace onset {

// Incremented by any change that alters a computed value. It is part of every result's key, and the
// coordinator rejects workers with another version.
inline constexpr int kNumericsVersion = 4;

}  // namespace onset
