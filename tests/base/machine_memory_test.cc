#include "base/machine_memory.h"

#include <gtest/gtest.h>

#include "support/scratch.h"

namespace gradwell {
namespace {

size_t UsableWith(std::initializer_list<std::pair<std::string, std::string>> files) {
  const Scratch root;
  for (const auto& [path, contents] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.Path(path)).parent_path());
    root.Write(path, contents);
  }
  return UsableMemoryBytes(root.Path(""));
}

TEST(MachineMemoryTest, TheLeastLimitAboveTheProcessCounts) {
  EXPECT_EQ(UsableWith({{"proc/self/cgroup", "0::/slurm/job/step\n"},
                        {"sys/fs/cgroup/slurm/job/step/memory.max", "max\n"},
                        {"sys/fs/cgroup/slurm/job/memory.max", "4096\n"},
                        {"sys/fs/cgroup/slurm/memory.max", "8192\n"}}),
            4096U);
}

TEST(MachineMemoryTest, AContainerSeesItsOwnGroupAtTheTop) {
  EXPECT_EQ(UsableWith({{"proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"}}),
            4096U);
}

TEST(MachineMemoryTest, WithNoLimitItIsTheMachines) {
  EXPECT_EQ(UsableWith({}), PhysicalMemoryBytes());
  EXPECT_EQ(UsableWith({{"proc/self/cgroup", "4:memory:/\n"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
            PhysicalMemoryBytes());
}

}  // namespace
}  // namespace gradwell
