// With LD_PRELOAD, limits Highway to the x86 targets without fused multiply-add.
#include "hwy/targets.h"

namespace {

[[gnu::constructor]] void DisableFusedTargets() {
  hwy::DisableTargets(~int64_t{HWY_SSE4 | HWY_SSSE3 | HWY_EMU128 | HWY_SCALAR});
}

}  // namespace
