#include "workers/formats/writers.h"

#include <algorithm>

namespace onset::files {

absl::Status ForEachBlock(const OutputArray& array, int64_t size, const Emit& visit) {
  std::string block;
  return array.produce([&](std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t copy_count = std::min(bytes.size(), size - block.size());
      block.append(bytes.substr(0, copy_count));
      bytes.remove_prefix(copy_count);
      if (std::ssize(block) < size) break;
      ONSET_RETURN_IF_ERROR(visit(block));
      block.clear();
    }
    return absl::OkStatus();
  });
}

}  // namespace onset::files
