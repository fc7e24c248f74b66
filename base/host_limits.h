// The cores and memory that this process may use, which may be less than its machine has.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace onset {

struct CgroupLimits {
  // CPU quota divided by period.
  double cores = std::numeric_limits<double>::infinity();
  double memory_bytes = std::numeric_limits<double>::infinity();
};

// The tightest limits of the process's control groups, v1 or v2, and of their ancestors. `root`
// replaces "/" in every path.
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root = "/");

// The cores of the affinity mask, or the control groups' quota rounded up if that is less.
int GetCoreLimit();

// In bytes: the machine's memory, or the control groups' limit if that is less.
int64_t GetMemoryLimit();

}  // namespace onset
