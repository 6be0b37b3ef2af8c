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

TEST(SlurmTest, TaskCountsAreExpandedInOrder) {
  EXPECT_EQ(ExpandTaskCounts("6,1(x2),3"), (std::vector<uint32_t>{6, 1, 1, 3}));
  for (const char* list : {"", "1,", "2(x)", "2(x3", "(x3)", "1(x4294967295)"})
    EXPECT_TRUE(FailsWith({"--no-slurm"}, [&] { ExpandTaskCounts(list); })) << list;
}

TEST(SlurmTest, ServersGoByNodeHoweverManyTasksEachHas) {
  const std::vector<uint32_t> tasks = {6, 1, 2};
  for (uint32_t total = 1; total < 30; ++total) {
    uint32_t all = 0;
    for (SlurmStep step = {.nodes = {"a", "b", "c"}}; step.node < tasks.size(); ++step.node) {
      step.tasks_on_node = tasks[step.node];
      uint32_t on_node = 0;
      for (step.rank_on_node = 0; step.rank_on_node < step.tasks_on_node; ++step.rank_on_node)
        on_node += step.ServersOfTask(total);
      ASSERT_EQ(on_node, step.ServersOnNode(total));
      ASSERT_LE(on_node - total / 3, 1U);
      all += on_node;
    }
    ASSERT_EQ(all, total);
  }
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
