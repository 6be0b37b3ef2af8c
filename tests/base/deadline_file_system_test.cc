#include "base/deadline_file_system.h"

#include <gtest/gtest.h>

#include "base/temporary_directory.h"
#include "gradwell/error.h"

namespace gradwell {
namespace {

TEST(DeadlineFileSystem, PassesResultsAndErrorsOn) {
  const TemporaryDirectory directory;
  DeadlineFileSystem files(FileSystem::Local(), {"this test", Seconds(600)});
  files.Create(directory.path() + "/a")->Append(AsBytes("text"));
  files.Rename(directory.path() + "/a", directory.path() + "/b");
  EXPECT_EQ(files.List(directory.path()), std::vector<std::string>{"b"});
  EXPECT_EQ(files.ReadAll(directory.path() + "/b"), "text");
  EXPECT_THROW(files.Open(directory.path() + "/a"), InvalidArgument);
}

}  // namespace
}  // namespace gradwell
