#include "base/disk_jobs.h"

#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "gradwell/error.h"

namespace gradwell {
namespace {

using enum DiskJobs::Access;

constexpr Seconds kLong{600};

void Nothing(FileSystem& /*files*/) {}

TEST(DiskJobs, PassesAJobsErrorOn) {
  const auto open = [](FileSystem& files) { files.Open("/no/such/file"); };
  EXPECT_THROW(DiskJobs("this test").Run(kRead, kLong, open, [] {}), InvalidArgument);
}

TEST(DiskJobs, AJobThatHangsStopsOnlyItsOwnKindUntilItEnds) {
  const DiskJobs disk("this test");
  std::promise<void> answer;
  const auto hang = [answered = answer.get_future().share()](FileSystem& /*files*/) {
    answered.wait();
  };
  EXPECT_THROW(disk.Run(kWrite, Seconds(0.1), hang, [] {}), Error);
  EXPECT_TRUE(disk.is_stuck());
  EXPECT_THROW(disk.Run(kWrite, kLong, Nothing, [] {}), Error);
  EXPECT_NO_THROW(disk.Run(kRead, kLong, Nothing, [] {}));

  answer.set_value();
  while (disk.is_stuck()) std::this_thread::yield();
  EXPECT_NO_THROW(disk.Run(kWrite, kLong, Nothing, [] {}));
}

}  // namespace
}  // namespace gradwell
