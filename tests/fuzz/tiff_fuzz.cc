// Pages, tiles and the descriptions of ImageJ, OME and tifffile.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/support.h"
#include "workers/formats/readers.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != size) std::abort();
  if (const auto stacks = onset::files::OpenTiff(fmt::format("/dev/fd/{}", file), {});
      stacks.ok()) {
    for (const auto& stack : *stacks) ReadSmallStack(*stack);
  }
  return 0;
}
