#include "tests/fuzz/support.h"
#include "workers/formats/readers.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto sheet = onset::files::ParseSheet({data, data + size}, {});
  if (!sheet.ok()) return 0;
  if (const auto stacks = ExtractTimeSeries(*sheet, ""); stacks.ok()) {
    for (const auto& stack : *stacks) ReadSmallStack(*stack);
  }
  return 0;
}
