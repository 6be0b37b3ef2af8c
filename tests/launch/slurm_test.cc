#include "launch/slurm.h"

#include <gtest/gtest.h>

#include "support/expect_error.h"

namespace gradwell {
namespace {

TEST(SlurmTest, AHostListIsExpandedInOrder) {
  using Hosts = std::vector<std::string>;
  EXPECT_EQ(ExpandHostList("login"), Hosts{"login"});
  EXPECT_EQ(ExpandHostList("gpu[08-10,7],cpu-1"),
            (Hosts{"gpu08", "gpu09", "gpu10", "gpu7", "cpu-1"}));
  EXPECT_EQ(ExpandHostList("r[1-2]n[9-10].x"), (Hosts{"r1n9.x", "r1n10.x", "r2n9.x", "r2n10.x"}));
  for (const char* list :
       {"", "a,", "a[", "a[]", "a[2-1]", "a[x]", "a[0-4294967295]", "a[1-999][1-999]"})
    EXPECT_TRUE(FailsWith({"not a list"}, [&] { ExpandHostList(list); })) << list;
}

TEST(SlurmTest, TasksShareEveryProcessOutOnceAndEvenly) {
  for (uint32_t size = 1; size < 20; ++size) {
    for (uint32_t total = 1; total < 40; ++total) {
      uint32_t next = 0;
      for (TeamOptions task = {"", 0, size}; task.rank < size; ++task.rank) {
        ASSERT_EQ(task.FirstOf(total), next);
        ASSERT_LE(task.ShareOf(total) - total / size, 1U);
        next += task.ShareOf(total);
      }
      ASSERT_EQ(next, total);
    }
  }
}

}  // namespace
}  // namespace gradwell
