#include "agent/archive.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "base/random.h"
#include "support/expect_error.h"
#include "support/scratch.h"

namespace gradwell {
namespace {

namespace fs = std::filesystem;

std::string RandomPath(Random& random, std::initializer_list<const char*> parts) {
  fs::path path;
  for (uint64_t length = 1 + random.Below(3); length > 0; --length)
    path /= *(parts.begin() + random.Below(parts.size()));
  return path;
}

TEST(ArchiveTest, WhateverIsPackedComesBackTheSameAndNoLinkLeadsOutside) {
  size_t links = 0;
  size_t refusals = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Scratch scratch;
    fs::create_directories(scratch.Path("in/a/b"));
    scratch.Write("in/a/" + std::string(150, 'n'), std::string(random.Below(100'000), 'x'));
    for (const char* link : {"in/l", "in/a/l", "in/a/b/l"}) {
      if (random.Below(3) != 0)
        fs::create_symlink(RandomPath(random, {"a", "b", "l", ".", ".."}), scratch.Path(link));
    }
    std::string tar;
    if (FailsWith({"may lead outside"}, [&] { tar = Pack(scratch.Path("in"), {}); })) {
      ++refusals;
      continue;
    }
    Unpack(tar, scratch.Path("out"));
    EXPECT_EQ(Pack(scratch.Path("out"), {}), tar);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(scratch.Path("out"))) {
      std::error_code dangling;
      const fs::path target = fs::canonical(entry, dangling);
      if (dangling || !entry.is_symlink()) continue;
      ++links;
      EXPECT_TRUE(target.native().starts_with(fs::canonical(scratch.Path("out")).native()))
          << target;
    }
  }
  EXPECT_GT(links, 20U);
  EXPECT_GT(refusals, 20U);
}

TEST(ArchiveTest, OneThatIsCutShortOrTooLargeIsRefused) {
  const Scratch scratch;
  scratch.Write("file", std::string(5000, 'x'));
  const std::string tar = Pack(scratch.Path(""), {});
  CheckArchive(tar, 5000);
  EXPECT_TRUE(FailsWith({"file", "past 4999 bytes"}, [&] { CheckArchive(tar, 4999); }));
  for (const size_t size : {100, 512, 3000}) {
    EXPECT_TRUE(FailsWith({"not a whole"}, [&] { CheckArchive(tar.substr(0, size), 5000); }))
        << size;
  }
}

}  // namespace
}  // namespace gradwell
