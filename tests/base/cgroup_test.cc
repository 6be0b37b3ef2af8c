#include "base/cgroup.h"

#include <gtest/gtest.h>

#include "support/scratch.h"

namespace gradwell {
namespace {

std::optional<uint64_t> CoresWith(
    std::initializer_list<std::pair<std::string, std::string>> files) {
  const Scratch root;
  for (const auto& [path, contents] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.Path(path)).parent_path());
    root.Write(path, contents);
  }
  return CgroupCores(root.Path(""));
}

TEST(CgroupTest, TheLeastQuotaAboveTheProcessCountsAndIsRoundedUp) {
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "0::/pods/pod/main\n"},
                       {"sys/fs/cgroup/pods/pod/main/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/pods/pod/cpu.max", "250000 100000\n"},
                       {"sys/fs/cgroup/pods/cpu.max", "400000 50000\n"}}),
            3U);
}

TEST(CgroupTest, VersionOneMayMountSeveralControllersTogether) {
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/docker/a\n0::/\n"},
                       {"sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "10000\n"},
                       {"sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            2U);
}

TEST(CgroupTest, ThereMayBeNoQuota) {
  EXPECT_EQ(CoresWith({}), std::nullopt);
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "1:cpu:/\n0::/\n"},
                       {"sys/fs/cgroup/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace gradwell
