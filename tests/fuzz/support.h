// Helpers for the fuzz targets.
#pragma once

#include <cstdint>

#include "workers/formats/stack.h"

namespace onset::files {

// Skips large stacks, so that the fuzzer spends its time in the parsers.
inline void ReadSmallStack(Stack& stack) {
  if (CountElements(stack.header.shape) < 1 << 16) ReadDoubles(stack).IgnoreError();
}

}  // namespace onset::files

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
