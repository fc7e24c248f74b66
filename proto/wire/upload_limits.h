// The limits of one upload, which a client checks before it sends anything.
#pragma once

#include <cstdint>

namespace onset {

inline constexpr int64_t kMaxUploadArrays = 1'000'000;
// Bounds the serialized result, which is mostly its runs. The rest of kMaxMessageBytes is reserved
// for the last chunks and the provenance.
inline constexpr int64_t kMaxUploadResultBytes = 60 << 20;

}  // namespace onset
