#pragma once

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace onset {

// Makes the calling thread treat denormal numbers as 0 within a scope. Decaying values pass through
// them, and x86 computes on them very slowly.
class ScopedDenormalFlush {
#ifdef __SSE__
 public:
  ScopedDenormalFlush() { _mm_setcsr(saved_ | kFlushToZero | kDenormalsAreZero); }
  ~ScopedDenormalFlush() { _mm_setcsr(saved_); }
  ScopedDenormalFlush(const ScopedDenormalFlush&) = delete;
  ScopedDenormalFlush& operator=(const ScopedDenormalFlush&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace onset
