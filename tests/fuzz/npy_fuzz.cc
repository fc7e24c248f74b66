#include <algorithm>

#include "tests/fuzz/support.h"
#include "workers/formats/readers.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // No check of its own, so that a read past the end is caught by the sanitizer.
  const auto read = [data](int64_t offset, int64_t count, char* out) {
    std::copy_n(data + offset, count, out);
    return absl::OkStatus();
  };
  if (const auto stack = onset::files::OpenNpy(read, size); stack.ok()) ReadSmallStack(**stack);
  return 0;
}
