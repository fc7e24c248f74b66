#include "base/host_limits.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

namespace onset {
namespace {

namespace fs = std::filesystem;

class CgroupTest : public testing::Test {
 protected:
  ~CgroupTest() override { fs::remove_all(root_); }

  void WriteFile(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }

  const fs::path root_ = fs::path(testing::TempDir()) / ("cgroup-" + std::to_string(getpid()));
};

TEST_F(CgroupTest, Version2TakesTheTightestAncestor) {
  WriteFile("proc/self/cgroup", "0::/slurm/job_7/step_0");
  WriteFile("sys/fs/cgroup/slurm/cpu.max", "800000 100000");
  WriteFile("sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000");
  WriteFile("sys/fs/cgroup/slurm/job_7/memory.max", "2000000000");
  WriteFile("sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000");
  WriteFile("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max");
  WriteFile("sys/fs/cgroup/slurm/job_8/memory.max", "1000");
  EXPECT_EQ(ReadCgroupLimits(root_).cores, 2.5);
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 2e9);
}

TEST_F(CgroupTest, Version1InAContainerReadsTheMountPoints) {
  WriteFile("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc");
  WriteFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000");
  WriteFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  WriteFile("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912");
  EXPECT_EQ(ReadCgroupLimits(root_).cores, 0.5);
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 536870912);
}

TEST_F(CgroupTest, UnsetLimitsAreInfinite) {
  WriteFile("proc/self/cgroup", "1:cpu:/\n0::/");
  WriteFile("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  WriteFile("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_TRUE(std::isinf(ReadCgroupLimits(root_).cores));
  EXPECT_TRUE(std::isinf(ReadCgroupLimits(root_).memory_bytes));
}

}  // namespace
}  // namespace onset
