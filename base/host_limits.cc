#include "base/host_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace onset {
namespace {

namespace fs = std::filesystem;

// The positive numbers that a file starts with. "max" and -1 mean no limit, and give none.
std::vector<double> ReadNumbers(const fs::path& path) {
  std::vector<double> numbers;
  std::ifstream file(path);
  for (double number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void ApplyGroupLimits(const fs::path& group, CgroupLimits& limits) {
  if (const auto quota = ReadNumbers(group / "cpu.max"); quota.size() == 2) {
    limits.cores = std::min(limits.cores, quota[0] / quota[1]);
  }
  for (const double quota : ReadNumbers(group / "cpu.cfs_quota_us")) {
    for (const double period : ReadNumbers(group / "cpu.cfs_period_us")) {
      limits.cores = std::min(limits.cores, quota / period);
    }
  }
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const double bytes : ReadNumbers(group / name)) {
      limits.memory_bytes = std::min(limits.memory_bytes, bytes);
    }
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "ID:CONTROLLERS:PATH". v2 has no controllers; those of v1 name their mount point.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // In a container the mount point is itself the process's group, and PATH is not under it.
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    ApplyGroupLimits(group, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      ApplyGroupLimits(group /= part, limits);
    }
  }
  return limits;
}

int GetCoreLimit() {
  // A cpu_set_t holds 1,024 cores, and the kernel refuses a mask that is shorter than its own.
  std::vector<cpu_set_t> mask(64);
  const size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  const double cores = sched_getaffinity(0, mask_bytes, mask.data()) == 0
                           ? CPU_COUNT_S(mask_bytes, mask.data())
                           : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max(1.0, std::min(cores, std::ceil(ReadCgroupLimits().cores))));
}

int64_t GetMemoryLimit() {
  const double physical_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return static_cast<int64_t>(std::min(physical_bytes, ReadCgroupLimits().memory_bytes));
}

}  // namespace onset
